/* Calls in stream order. A copy to or from mapped memory is an ordinary copy in the stream. Nearly
 * every other call launches the library's kernel, which makes the call as a program's kernel would,
 * so a CUDA graph can capture it. */
#include "nvshmem/call.h"

#include "memory/cuda/kernels.h"
#include "nvshmem/teams.h"

/* Up to this many bytes, one launch of one block is quicker than several launches. */
#define ONE_BLOCK (32 * KIB)
enum { BYTES_PER_THREAD = 16, WARP = 32 };

static int launch(const struct far_nvshmem_call *call, size_t blocks, size_t threads,
                  bool only_moves, cuda_stream stream)
{
    struct nvshmem_launch argument = {nvshmem.on_device, *call, only_moves};
    return device_launch(nvshmem.device, NVSHMEM_KERNEL, blocks, threads, stream, &argument,
                         sizeof argument);
}

static size_t threads_for(size_t bytes)
{
    return round_up(bytes / BYTES_PER_THREAD + 1, WARP);
}

static int enqueue_collective(const struct far_nvshmem_call *call, cuda_stream stream)
{
    const struct far_nvshmem_team *team = device_team_of(call->name, call->team);
    size_t bytes = call->count * call->size;
    if (bytes <= ONE_BLOCK || team->scratch)
        return launch(call, 1, threads_for(bytes), false, stream);
    struct far_nvshmem_call barrier = {.kind = FAR_NVSHMEM_BARRIER, .team = call->team};
    TRY(launch(&barrier, 1, WARP, false, stream));
    TRY(launch(call, bytes / (ONE_BLOCK / 4), SIZE_MAX, true, stream));
    return launch(&barrier, 1, WARP, false, stream);
}

static int enqueue_transfer(const struct far_nvshmem_call *call, struct offsets offsets,
                            cuda_stream stream)
{
    size_t bytes = call->count * call->size;
    void *buffer = call_buffer(call);
    bool is_mapped = nvshmem.on_host.targets[call->pe].pointer != NULL;
    bool kernel_is_quicker = !is_mapped || (call->signal && bytes <= ONE_BLOCK);
    if (bytes == 0 || (kernel_is_quicker && device_ask_range(buffer, bytes).kind != PAGEABLE))
        return launch(call, 1, is_mapped ? threads_for(bytes) : 1, false, stream);
    if (!call_writes(call))
        return far_stream_get(stream, nvshmem.region, call->pe, offsets.data, buffer, bytes);
    TRY(far_stream_put(stream, nvshmem.region, call->pe, offsets.data, buffer, bytes, NULL));
    /* The stream goes on when the put is complete, so the signal needs no fence. */
    struct far_nvshmem_call signal = *call;
    signal.kind = FAR_NVSHMEM_SIGNAL;
    return call->signal ? launch(&signal, 1, 1, false, stream) : FAR_OK;
}

static int require_reachable(const void *buffer)
{
    if (buffer && device_ask(buffer).kind == PAGEABLE)
        return fail(FAR_ERR_ARGUMENT,
                    "a kernel makes this call, so the memory at address %p has to be the device's, "
                    "or pinned",
                    buffer);
    return FAR_OK;
}

static int enqueue(const struct far_nvshmem_call *call, struct offsets offsets, cuda_stream stream)
{
    if (call->kind >= FAR_NVSHMEM_SYNC)
        return enqueue_collective(call, stream);
    if (call->kind <= FAR_NVSHMEM_GET)
        return enqueue_transfer(call, offsets, stream);
    if (call->kind <= FAR_NVSHMEM_GET_STRIDED) {
        TRY(require_reachable(call->count > 0 ? call_buffer(call) : NULL));
        return launch(call, 1, call->count, false, stream);
    }
    /* If all peers are direct, no request is in the ring, and stream order already completes the
     * earlier work. */
    if (call->kind == FAR_NVSHMEM_QUIET && nvshmem.on_host.is_direct)
        return FAR_OK;
    TRY(require_reachable(call->status));
    TRY(require_reachable(call->source));
    return launch(call, 1, 1, false, stream);
}

void stream_submit(const struct far_nvshmem_call *call, struct offsets offsets, cuda_stream stream)
{
    must(call->name, IN_CONTEXT(nvshmem.device->context, enqueue(call, offsets, stream)));
}
