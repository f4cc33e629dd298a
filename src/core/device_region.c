/* Taking device memory into a region, and mapping the neighbours'. */
#include "core/device_region.h"

#include "base/allocate.h"
#include "core/courier.h"
#include "core/note.h"
#include "memory/device_copy.h"

static int copy_anywhere(void *to, const void *from, size_t size)
{
    return size > 0 ? device_copy(NULL, copy_of(to, from, size)) : FAR_OK;
}

static void leave_quick_paths(far_job *job)
{
    pthread_mutex_lock(&job->lock);
    bool is_news = !job->copy_anywhere;
    LIST_EACH (item, &job->region_list)
        region_leave_quick_path(CONTAINER_OF(item, far_region, in_job));
    job->copy_anywhere = copy_anywhere;
    pthread_mutex_unlock(&job->lock);
    void (*tell_face)(void) = job->on_devices;
    if (is_news && tell_face)
        tell_face();
}

void region_leave_quick_path(far_region *region)
{
    for (unsigned rank = 0; rank < region->members; rank++)
        atomic_store(&region->targets[rank].quick_size, 0);
}

int jobs_require_devices(void)
{
    TRY(devices_require());
    jobs_each(leave_quick_paths);
    return FAR_OK;
}

int regions_notice_devices(far_job *job, bool is_wanted, const void *base)
{
    if (is_wanted || job->settings.cuda == USE_CUDA_ON)
        TRY(devices_require());
    else if (job->settings.cuda == USE_CUDA_AUTO)
        devices_notice(base);
    if (!devices_in_use())
        return FAR_OK;
    if (!job->copy_anywhere)
        jobs_each(leave_quick_paths);
    /* Opens it now, and not in an operation that a kernel may be waiting for. */
    struct device *device;
    (void)device_current(false, &device);
    return FAR_OK;
}

int region_allocate_on_device(far_region *region, size_t size)
{
    struct device *device;
    void *base;
    TRY(device_current(true, &device));
    TRY(device_allocate(device, size, &base));
    region->device = device;
    region->is_allocated = true;
    region->base = base;
    region->size = size;
    return FAR_OK;
}

int region_expose_on_device(far_region *region, void *base, size_t size)
{
    struct pointer_facts facts = device_ask(base);
    if (!range_fits((uintptr_t)base - facts.start, size, facts.size))
        return fail(FAR_ERR_ARGUMENT,
                    "the %zu bytes at address %p run past the end of their device allocation", size,
                    base);
    TRY(device_of(&facts, &region->device));
    region->base = base;
    region->size = size;
    return FAR_OK;
}

struct offer {
    struct device_key key;
    uint64_t is_exported;
};

static void map_offers(far_region *region, struct device *device, const struct offer *offers)
{
    struct device_views *views = calloc(1, sizeof *views + region->members * sizeof views->of[0]);
    if (!views)
        return;
    views->device = device;
    for (int rank = 0; rank < region->team->size; rank++) {
        if (rank == region->team->rank)
            views->of[rank].pointer = region->device ? region->base : NULL;
        else if (offers[rank].is_exported && region->targets[rank].header)
            views->of[rank].mapping =
                device_map(device, &offers[rank].key, &views->of[rank].pointer);
    }
    region->device_views = views;
}

int region_map_devices(far_region *region)
{
    bool has_any = false;
    for (unsigned rank = 0; rank < region->members; rank++)
        has_any = has_any || region->targets[rank].is_device;
    if (!has_any)
        return FAR_OK;
    struct offer mine = {0};
    struct offer *offers = allocate_or_wait(region->members * sizeof *offers);
    mine.is_exported = region->device && device_export(region->device, region->base, &mine.key);
    int status = note_allgather(region->team, &mine, offers, sizeof mine);
    struct device *device = region->device;
    if (!device && devices_in_use())
        (void)device_current(false, &device);
    if (status == FAR_OK && device && region->job->settings.way != WAY_AGENT)
        map_offers(region, device, offers);
    free(offers);
    return status;
}

int region_leave_devices(far_region *region)
{
    int status = errands_close(region);
    struct device_views *views = region->device_views;
    region->device_views = NULL;
    for (unsigned rank = 0; views && rank < region->members; rank++)
        if (views->of[rank].mapping)
            device_unmap(views->of[rank].mapping);
    free(views);
    return status;
}
