/* Taking device memory into a region, and mapping the neighbours'. */
#include "gpu/region.h"

#include "base/allocate.h"
#include "gpu/chunks.h"
#include "gpu/proxy.h"
#include "memory/cuda/kernels.h"
#include "progress/tagged.h"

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
    return device_make_synchronous(device, base);
}

/* For memory from cuMemMap the driver gives the whole reservation as the allocation. */
static int check_mapped(const struct device *device, char *base, size_t size)
{
    struct chunk chunk = chunk_at(device, base);
    while (chunk.size > 0 && chunk.start + chunk.size < base + size) {
        char *end = chunk.start + chunk.size;
        chunk = chunk_at(device, end);
        if (chunk.size == 0)
            return fail(
                FAR_ERR_ARGUMENT,
                "of the %zu bytes at address %p, only the first %td are mapped device memory", size,
                (void *)base, end - base);
    }
    return FAR_OK;
}

int region_expose_on_device(far_region *region, void *base, size_t size, bool may_have_holes)
{
    struct pointer_facts facts = device_ask(base);
    if (!range_fits((uintptr_t)base - facts.start, size, facts.size))
        return fail(FAR_ERR_ARGUMENT,
                    "the %zu bytes at address %p run past the end of their device allocation", size,
                    base);
    TRY(device_of(&facts, &region->device));
    if (!may_have_holes)
        TRY(check_mapped(region->device, base, size));
    region->base = base;
    region->size = size;
    return device_make_synchronous(region->device, base);
}

struct offer {
    struct device_key key; /* for chunks, only its offset: from the start of the first */
    struct cuda_uuid gpu;
    uint64_t chunks_size; /* up to the end of the last, or zero for memory of any other kind */
    uint32_t has_handle, wants_gpu_atomics;
};

static struct offer make_offer(const far_region *region, bool wants_gpu_atomics)
{
    struct offer offer = {.wants_gpu_atomics = wants_gpu_atomics};
    if (!region->device || region->job->settings.way == WAY_AGENT)
        return offer;
    offer.gpu = device_identify(region->device);
    struct chunk first = chunk_at(region->device, region->base);
    if (first.size == 0) {
        offer.has_handle = device_export(region->device, region->base, &offer.key);
        return offer;
    }
    struct chunk last = chunk_at(region->device, region->base + region->size - 1);
    char *end = last.size > 0 ? last.start + last.size : region->base + region->size;
    offer.key.offset = (uint64_t)(region->base - first.start);
    offer.chunks_size = (uint64_t)(end - first.start);
    return offer;
}

static void open_view(const struct device *device, const struct offer *offer,
                      struct device_view *view)
{
    struct cuda_uuid own = device_identify(device);
    view->is_on_other_gpu = memcmp(&own, &offer->gpu, sizeof own) != 0;
    if (offer->has_handle)
        view->mapping = device_map(device, &offer->key, &view->pointer);
    else if (offer->chunks_size > 0 && reservation_open(&view->reservation, device,
                                                        offer->chunks_size, CHUNK_GRAIN) == FAR_OK)
        view->pointer = view->reservation.base + offer->key.offset;
}

static void close_view(struct device_view *view)
{
    if (view->mapping)
        device_unmap(view->mapping);
    reservation_close(&view->reservation);
    *view = (struct device_view){0};
}

static void open_views(far_region *region, const struct offer *offers)
{
    struct device *device = region->device;
    if (!device && devices_in_use())
        (void)device_current(false, &device);
    if (!device || region->job->settings.way == WAY_AGENT)
        return;
    struct device_views *views = calloc(1, sizeof *views + region->members * sizeof views->of[0]);
    if (!views)
        return;
    views->device = device;
    for (int rank = 0; rank < region->team->size; rank++) {
        if (rank == region->team->rank)
            views->of[rank].pointer = region->device ? region->base : NULL;
        else if (is_neighbour(&region->job->peers, region_process(region, rank)))
            open_view(device, &offers[rank], &views->of[rank]);
    }
    region->device_views = views;
}

/* An ordered job cannot use GPU atomics, because its atomics must follow its other commands.
 * Nor can a region with a read-only part, to which kernels have no pointer. */
static int prepare_gpu_atomics(far_region *region, const struct offer *offers)
{
    struct device_views *views = region->device_views;
    bool is_possible = views && !region->job->ordered;
    for (int rank = 0; is_possible && rank < region->team->size; rank++)
        is_possible = region_part(region, rank)->size == 0 ||
                      (views->of[rank].pointer && !region_part(region, rank)->is_read_only &&
                       device_has_atomics_on(views->device, offers[rank].gpu));
    if (!is_possible || device_load_kernels(views->device) != FAR_OK)
        return fail(FAR_ERR_UNSUPPORTED, "the GPUs cannot do the region's atomics");
    return FAR_OK;
}

static int map_offers(far_region *region, const struct offer *offers)
{
    bool has_chunks = false;
    bool all_want_gpu_atomics = true;
    for (unsigned rank = 0; rank < region->members; rank++) {
        has_chunks = has_chunks || offers[rank].chunks_size > 0;
        all_want_gpu_atomics = all_want_gpu_atomics && offers[rank].wants_gpu_atomics;
    }
    open_views(region, offers);
    if (has_chunks)
        TRY(region_import_chunks(region, 0, region->size));
    for (unsigned rank = 0; region->device_views && rank < region->members; rank++)
        if (region->device_views->of[rank].lacks_chunk)
            close_view(&region->device_views->of[rank]);
    if (!all_want_gpu_atomics)
        return FAR_OK;
    int status = tagged_agree(region->team, prepare_gpu_atomics(region, offers));
    if (status != FAR_OK)
        return status == FAR_ERR_UNSUPPORTED ? FAR_OK : status;
    /* Agree again, so that no command reaches an agent that still does atomics by copying. */
    region->has_gpu_atomics = true;
    return tagged_agree(region->team, FAR_OK);
}

int region_map_devices(far_region *region, bool wants_gpu_atomics)
{
    if (!region->has_devices)
        return FAR_OK;
    struct offer mine = make_offer(region, wants_gpu_atomics);
    struct offer *offers = allocate_or_wait(region->members * sizeof *offers);
    int status = tagged_allgather(region->team, &mine, offers, sizeof mine);
    if (status == FAR_OK)
        status = map_offers(region, offers);
    free(offers);
    return status;
}

int region_map_range(far_region *region, size_t offset, size_t size)
{
    TRY(region_import_chunks(region, offset, size));
    int status = FAR_OK;
    for (unsigned rank = 0; region->device_views && rank < region->members; rank++) {
        struct device_view *view = &region->device_views->of[rank];
        if (view->lacks_chunk)
            status = fail(FAR_ERR_MEMORY, "the device memory of member %u cannot be mapped", rank);
        view->lacks_chunk = false;
    }
    return tagged_agree(region->team, status);
}

void region_unmap_range(far_region *region, size_t offset, size_t size)
{
    for (unsigned rank = 0; region->device_views && rank < region->members; rank++) {
        struct device_view *view = &region->device_views->of[rank];
        if (view->reservation.base)
            reservation_unmap(&view->reservation,
                              (size_t)(view->pointer - view->reservation.base) + offset, size);
    }
}

int region_leave_devices(far_region *region)
{
    int status = proxy_close(region);
    struct device_views *views = region->device_views;
    region->device_views = NULL;
    for (unsigned rank = 0; views && rank < region->members; rank++)
        close_view(&views->of[rank]);
    free(views);
    return status;
}
