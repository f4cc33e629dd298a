/* Finding the mistakes in a call before any of it is carried out. */
#include "nvshmem/call.h"

#include "core/strides.h"
#include "nvshmem/heap.h"
#include "nvshmem/teams.h"

static size_t check_strided(const struct far_nvshmem_call *call, const void *remote)
{
    ptrdiff_t stride = call_writes(call) ? call->dest_stride : call->source_stride;
    size_t lowest;
    size_t extent;
    if (__builtin_mul_overflow(stride, (ptrdiff_t)call->size, &stride) ||
        !strides_extent((uintptr_t)remote, stride, call->size, call->count, &lowest, &extent))
        nvshmem_refuse(call->name, FAR_ERR_RANGE, 0, remote);
    return device_heap_offset(call->name, (void *)lowest, extent) + ((uintptr_t)remote - lowest);
}

static size_t check_word(const char *name, const void *address, size_t count, size_t size)
{
    if ((uintptr_t)address % size != 0)
        nvshmem_refuse(name, FAR_ERR_ALIGNMENT, 0, address);
    return device_heap_offset(name, address, bytes_of(count, size));
}

static void check_collective(const struct far_nvshmem_call *call)
{
    const struct far_nvshmem_team *team = device_team_of(call->name, call->team);
    size_t bytes = bytes_of(call->count, call->size);
    if (call->kind == FAR_NVSHMEM_BROADCAST && (unsigned)call->pe >= (unsigned)team->size)
        nvshmem_refuse(call->name, FAR_ERR_RANK, call->pe, NULL);
    if (bytes == 0)
        return;
    device_heap_offset(call->name, call->dest, bytes);
    if (call->kind == FAR_NVSHMEM_FCOLLECT || call->kind == FAR_NVSHMEM_ALLTOALL)
        device_heap_offset(call->name, call->dest, bytes * (size_t)team->size);
    if (call->kind == FAR_NVSHMEM_REDUCE)
        device_heap_offset(call->name, call->source, bytes);
    else if ((call->kind != FAR_NVSHMEM_BROADCAST || call->pe == team->rank) &&
             device_ask(call->source).kind == PAGEABLE)
        nvshmem_refuse(call->name, FAR_ERR_RANGE, 0, call->source);
}

struct offsets call_check(const struct far_nvshmem_call *call)
{
    struct offsets offsets = {0};
    const char *name = call->name;
    const void *remote = call_writes(call) ? call->dest : call->source;
    if (call->kind >= FAR_NVSHMEM_SYNC) {
        far_nvshmem_require_device(name);
        check_collective(call);
        return offsets;
    }
    far_job *job = nvshmem_enter(name);
    if ((unsigned)call->pe >= (unsigned)job->size)
        nvshmem_refuse(name, FAR_ERR_RANK, call->pe, NULL);
    if (call->kind == FAR_NVSHMEM_ALL
            ? (unsigned)call->op > FAR_GE
            : call->signal && call->op != FAR_REPLACE && call->op != FAR_SUM)
        nvshmem_refuse(name, FAR_ERR_ARGUMENT, call->op, NULL);
    if (call->signal || call->kind == FAR_NVSHMEM_SIGNAL)
        offsets.signal = check_word(name, call->signal, 1, sizeof *call->signal);
    if (call->count == 0)
        return offsets;
    if (call->kind <= FAR_NVSHMEM_GET)
        offsets.data = device_heap_offset(name, remote, bytes_of(call->count, call->size));
    else if (call->kind <= FAR_NVSHMEM_GET_STRIDED)
        offsets.data = check_strided(call, remote);
    else
        offsets.data = check_word(name, remote, call->count, call->size);
    return offsets;
}
