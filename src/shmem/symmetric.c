/* The symmetric areas, which are the heap and the static segments, and the tables made of them. */
#include "shmem/symmetric.h"
#include "base/word.h"
#include "core/region.h"
#include "memory/adopt/statics.h"
#include "memory/alloc.h"
#include "memory/cuda/device.h"
#include "memory/huge.h"
#include "memory/pages.h"
#include "memory/pool.h"
#include "rma/origin/lane.h"
#include "rma/target/grant.h"
#include "shmem/device.h"
#include "shmem/inline_table.h"
#include "shmem/interposer.h"

struct area {
    uintptr_t start;
    size_t capacity;
    _Atomic size_t size; /* relaxed, as a span's is */
    far_region *region;
};

enum { HEAP, FIRST_STATIC, MAX_AREAS = FIRST_STATIC + MAX_STATIC_SEGMENTS };

struct far_shmem_table far_shmem_inline_table;
static struct area areas[MAX_AREAS];
static int area_count;
/* Constants that the loader relocated, and that so differ between PEs. Their pages cannot be
 * adopted, so the region holds a copy. */
static struct area relocated;
static void *relocated_copy;

static int expose(char *base, size_t capacity, size_t size)
{
    struct area *area = &areas[area_count++];
    area->start = (uintptr_t)base;
    area->capacity = capacity;
    area->size = size;
    return far_region_expose(face.world.core, base, capacity, NULL, &area->region);
}

static int expose_relocated(void)
{
    struct static_segment segment = statics_relocated();
    TRY(alloc_essential(segment.size, &relocated_copy));
    statics_copy_relocated(relocated_copy);
    relocated.start = (uintptr_t)segment.base;
    relocated.size = relocated.capacity = segment.size;
    return far_region_expose(face.world.core, relocated_copy, segment.size, NULL,
                             &relocated.region);
}

/* Statics that were not adopted when the library was loaded may still be mapped, as by XPMEM. Their
 * addresses cannot be reserved, so their spans are filled before any thread reads them. */
static int map_other_statics(const far_job *job, const struct area *area)
{
    if (pool_holds(pointer_to(area->start), area->capacity) ||
        (!job->peers.segment && area->region->share.size == 0))
        return FAR_OK;
    for (int i = 0; i < job->peers.neighbour_count; i++) {
        int pe = job->peers.neighbours[i].process;
        struct far_shmem_span *span = &face.table.targets[pe].statics;
        far_region_info info;
        TRY(far_region_query(area->region, pe, &info));
        if (!span->mapped && range_fits(info.direct_offset, info.direct_size, area->capacity))
            *span = span_of(area->start + info.direct_offset, info.direct_size, info.pointer);
    }
    return FAR_OK;
}

static void publish_tables(const far_job *job)
{
    if (job_allows_direct(job, UNLESS_OBSERVED | UNLESS_DEVICES) &&
        !region_has_exclusive_atomics(areas[HEAP].region))
        face.table.pes = (unsigned)job->size;
    /* In the library, a PE that spins can give way to the one that it waits for. */
    face.table.polled_pes = job->peers.oversubscribed ? 0 : face.table.pes;
    if (job->settings.inline_calls && !interposer_is_present())
        far_shmem_inline_table = face.table;
}

/* Sends every call to the core from now on, since any buffer may be a device's. */
static void expect_devices(void)
{
    /* Relaxed: whoever has a device's address was ordered after its allocation. */
    __atomic_store_n(&face.table.pes, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&face.table.polled_pes, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&far_shmem_inline_table.pes, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&far_shmem_inline_table.polled_pes, 0, __ATOMIC_RELAXED);
}

int symmetric_open(char *heap, size_t capacity, int segment_count)
{
    struct static_segment segments[MAX_STATIC_SEGMENTS] = {0};
    statics_segments(segments);
    /* The table has room for one static span. Any others are reached through the core. */
    int largest = 0;
    for (int i = 1; i < segment_count; i++)
        largest = segments[i].size > segments[largest].size ? i : largest;
    TRY(inline_table_open(heap, capacity, segments[largest]));
    TRY(expose(heap, capacity, 0));
    for (int i = 0; i < segment_count; i++) {
        TRY(expose(segments[i].base, segments[i].size, segments[i].size));
        if (segments[i].size >= HUGE_GRAIN && pool_holds(segments[i].base, segments[i].size))
            huge_expect();
    }
    TRY(expose_relocated());
    face.job->face.on_devices = expect_devices;
    if (segment_count > 0)
        TRY(map_other_statics(face.job, &areas[FIRST_STATIC + largest]));
    publish_tables(face.job);
    return FAR_OK;
}

void symmetric_close(void)
{
    device_blocks_forget();
    inline_table_close();
    area_count = 0;
    relocated.size = 0;
    (void)far_free(relocated_copy);
}

void symmetric_notice_block(size_t offset, size_t size)
{
    NOTICE(face.job, EVENT_BLOCK, .region = areas[HEAP].region, .offset = offset, .size = size);
}

/* A card would go on using the old pages. */
void symmetric_on_trim(bool begins)
{
    if (begins)
        grants_suspend(areas[HEAP].region, (struct range){0, SIZE_MAX});
    else
        grants_resume(areas[HEAP].region);
}

void symmetric_set_heap_mark(size_t size)
{
    if (size == atomic_load_explicit(&areas[HEAP].size, memory_order_relaxed))
        return;
    atomic_store_explicit(&areas[HEAP].size, size, memory_order_relaxed);
    inline_table_set_heap_mark(size);
}

static size_t area_size(const struct area *area)
{
    return atomic_load_explicit(&area->size, memory_order_relaxed);
}

static bool area_holds(const struct area *area, const void *address, size_t size)
{
    return range_fits((uintptr_t)address - area->start, size, area_size(area));
}

static bool is_constant(const void *address)
{
    return statics_are_constant(address, 1) || area_holds(&relocated, address, 1);
}

static const struct area *area_holding(const void *address, size_t size)
{
    for (const struct area *area = areas; area < areas + area_count; area++) {
        if (area_holds(area, address, size))
            return area;
    }
    return NULL;
}

bool stream_word(shmem_ctx_t ctx, const void *address, int pe, struct command command,
                 uint64_t value)
{
    /* The table is empty while there are observers, devices or exclusive atomics, and outside the
     * job. */
    unsigned index = (unsigned)far_shmem_world_pe(ctx, pe);
    const struct area *area = area_holding(address, command.size);
    if (UNLIKELY(index >= face.table.pes || !area ||
                 ((uintptr_t)address & (command.size - 1U)) != 0))
        return false;
    const struct context *context = ctx == SHMEM_CTX_DEFAULT
                                        ? &face.default_context
                                        : CONTAINER_OF(ctx, struct context, handle);
    uint64_t payload = 0;
    word_to(&payload, command.size, value);
    command.offset = (uintptr_t)address - area->start;
    return region_aim(area->region, (int)index, &command) >= 0 &&
           lane_join_stream(context->core, area->region, (int)index, command, &payload,
                            sizeof payload);
}

static _Noreturn COLD void refuse(const char *call, const void *address, size_t size)
{
    far_job *job = require_job(call);
    size_t offset = (uintptr_t)address - areas[HEAP].start;
    if (offset < areas[HEAP].capacity)
        NOTICE(job, EVENT_MISTAKE, .region = areas[HEAP].region, .offset = offset, .size = size);
    const struct area *area = area_holding(address, 1);
    if (area && size == SIZE_MAX)
        die(call, "the size of the data at %p overflows", address);
    if (area)
        die(call, "%zu bytes at %p run past the end of the %s", size, address,
            area == &areas[HEAP] ? "symmetric heap" : "symmetric static data");
    if (offset < areas[HEAP].capacity)
        die(call, "address %p is past the end of the symmetric heap, which has %zu bytes in use",
            address, area_size(&areas[HEAP]));
    if (device_place_of(address, 1, &(struct place){0}))
        die(call, "%zu bytes at %p run past the end of their block of device memory", size,
            address);
    if (is_constant(address))
        die(call, "address %p is in read-only memory", address);
    die(call,
        "address %p is not symmetric: it is neither in the symmetric heap nor a static "
        "variable of the executable",
        address);
}

static COLD struct place place_on_device(const char *call, const void *address, size_t size)
{
    struct place place;
    if (!device_place_of(address, size, &place))
        refuse(call, address, size);
    observed_thread.call = call;
    return place;
}

struct place require_host(const char *call, struct place place)
{
    if (UNLIKELY(place.region && place.region->device))
        die(call, "address %p is device memory, which this call does not take",
            (void *)(place.region->base + place.offset));
    return place;
}

struct place place_of(const char *call, const void *address, size_t size)
{
    const struct area *area = area_holding(address, size);
    if (UNLIKELY(!area))
        return place_on_device(call, address, size);
    observed_thread.call = call;
    return (struct place){area->region, (uintptr_t)address - area->start};
}

void require_aligned(const char *call, const void *address, size_t size)
{
    if (UNLIKELY((uintptr_t)address & (size - 1)))
        die(call, "address %p is misaligned: it must be a multiple of %zu", address, size);
}

struct place place_of_elements(const char *call, const void *address, size_t count, size_t size)
{
    struct place place = place_of(call, address, bytes_of(count, size));
    require_aligned(call, address, size);
    return place;
}

struct place place_to_read(const char *call, const void *address, size_t size)
{
    const struct area *area = area_holding(address, size);
    if (UNLIKELY(!area)) {
        if (statics_are_constant(address, size))
            return (struct place){0};
        area = &relocated;
        if (!area_holds(area, address, size))
            return place_on_device(call, address, size);
    }
    return (struct place){area->region, (uintptr_t)address - area->start};
}

void require_readable(const char *call, const void *address, size_t size)
{
    if (size == 0 || LIKELY(area_holding(address, size)))
        return;
    bool is_private = address && size != SIZE_MAX && !area_holding(address, 1) &&
                      (uintptr_t)address - areas[HEAP].start >= areas[HEAP].capacity &&
                      !is_constant(address) && !device_place_of(address, 1, &(struct place){0}) &&
                      !is_on_device(address);
    if (is_private)
        slip(call, "the source at %p is not symmetric", address);
    else
        require_host(call, place_to_read(call, address, size));
}

uint64_t symmetric_name(const char *call, const void *address)
{
    size_t offset = require_host(call, place_of(call, address, 1)).offset;
    return offset * MAX_AREAS + (size_t)(area_holding(address, 1) - areas);
}

struct route route_of(const char *call, shmem_ctx_t ctx, int pe)
{
    const struct context *context = context_of(call, ctx);
    return (struct route){context->core, world_pe(call, context->team->core, pe)};
}

void transfer_nothing(const char *call, shmem_ctx_t ctx, int pe)
{
    if (pe < 0 || pe >= context_of(call, ctx)->team->core->size)
        slip(call, "PE %d is out of range", pe);
}

static bool runs_same_program(int pe)
{
    return !face.programs || face.programs[pe] == face.programs[face.job->rank];
}

static void *pointer_on(const char *call, shmem_team_t handle, const void *address, int pe)
{
    const far_team *team = team_of(call, handle)->core;
    const struct area *area = area_holding(address, 1);
    if (pe == team->rank && (area || is_constant(address)))
        return (void *)address;
    if (!area || pe < 0 || pe >= team->size)
        return NULL;
    int process = team_process(team, pe);
    void *mapped;
    NOTICE(face.job, EVENT_POINTER);
    must(call, inline_table_map(process));
    if (area == &areas[HEAP])
        return span_holds(&face.table.targets[process].heap, address, 1, &mapped) ? mapped : NULL;
    if (!runs_same_program(process))
        return NULL;
    /* The object may be of any size, so all that follows it has to be mapped too. */
    far_region_info info;
    size_t offset = (uintptr_t)address - area->start;
    must(call, far_region_query(area->region, process, &info));
    if (!info.pointer || offset < info.direct_offset || offset >= info.size ||
        info.direct_offset + info.direct_size < info.size)
        return NULL;
    return (char *)info.pointer + (offset - info.direct_offset);
}

DEFINE(void *, _ptr, const void *dest, int pe)
{
    return pointer_on(CALL, SHMEM_TEAM_WORLD, dest, pe);
}

DEFINE(void *, _team_ptr, shmem_team_t team, const void *dest, int pe)
{
    return team == SHMEM_TEAM_INVALID ? NULL : pointer_on(CALL, team, dest, pe);
}

DEFINE(int, _pe_accessible, int pe)
{
    return pe < require_job(CALL)->size && pe >= 0 && runs_same_program(pe);
}

DEFINE(int, _addr_accessible, const void *addr, int pe)
{
    if (pe >= require_job(CALL)->size || pe < 0)
        return 0;
    if (area_holds(&areas[HEAP], addr, 1) || device_place_of(addr, 1, &(struct place){0}))
        return 1;
    return runs_same_program(pe) && (area_holding(addr, 1) || is_constant(addr));
}
