/* Attaching memory to a dynamic region, and detaching it. */
#include "core/attachment.h"
#include "core/cma.h"
#include "core/completion.h"
#include "gpu/notice.h"
#include "net/card.h"
#include "net/rendezvous.h"
#include "progress/wait.h"
#include "rma/target/grant.h"

static int check_dynamic(const far_region *region, const char *call)
{
    if (!region || !region->is_dynamic)
        return fail(FAR_ERR_ARGUMENT, "%s needs a dynamic region", call);
    return completion_forbid_in_callback(call);
}

static int check_memory(far_region *region, void *base, size_t size)
{
    if (!base || size > UINTPTR_MAX - (uintptr_t)base)
        return fail(FAR_ERR_ARGUMENT, "there are no %zu bytes at address %p to attach", size, base);
    TRY(regions_notice_devices(region->job, false));
    if (is_on_device(base))
        return fail(FAR_ERR_UNSUPPORTED, "device memory cannot be attached to a dynamic region");
    return FAR_OK;
}

int far_region_attach(far_region *region, void *base, size_t size)
{
    TRY(check_dynamic(region, "far_region_attach"));
    if (size > 0)
        TRY(check_memory(region, base, size));
    return attachments_add(region, base, size);
}

/* The program cannot know when a transfer has ended whose origin counts as dead. */
static void await_transfers(far_region *region, struct range bytes)
{
    int status;
    cma_drain(region->job);
    WAIT_UNTIL(status, region->transfers == 0 || !rendezvous_touches(region->job, bytes),
               .job = region->job, .what = "transfers to end");
    (void)status;
}

int far_region_detach(far_region *region, void *base)
{
    TRY(check_dynamic(region, "far_region_detach"));
    struct attachment_record record = {0};
    if (card_is_present(region->job)) { /* without one there are no grants */
        attachments_lock(region);
        (void)attachments_describe(region, (uintptr_t)base, &record);
        attachments_unlock(region);
    }
    grants_suspend(region, range_at(base, record.base == (uintptr_t)base ? record.size : 0));
    int status = attachments_remove(region, base, await_transfers);
    grants_resume(region);
    return status;
}
