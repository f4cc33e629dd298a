/* Copies on a channel. Staging is double-buffered: the processor works on one half of the pinned
 * memory while the copy engine works on the other. */
#include "memory/cuda/copy.h"

#include "base/error.h"
#include "base/kernels.h"
#include "memory/cuda/isolation.h"
#include <stdlib.h>

#define HALF (CHANNEL_SIZE / 2)
#define LARGEST_STAGED_WITHIN_GPU MIB

static bool is_pitch(ptrdiff_t stride, size_t block)
{
    return stride > 0 && (size_t)stride >= block && stride <= INT32_MAX;
}

static struct cuda_side side(const char *address, ptrdiff_t stride)
{
    return (struct cuda_side){
        .type = CUDA_TYPE_UNIFIED, .address = (uintptr_t)address, .pitch = (size_t)stride};
}

/* Neither side is pageable. */
static int enqueue(struct channel *channel, struct copy copy)
{
    /* The driver may refuse a pitch that it did not choose. The blocks are then copied one by
     * one. */
    if (copy.count > 1 && is_pitch(copy.to_stride, copy.block) &&
        is_pitch(copy.from_stride, copy.block) &&
        cuda.copy_2d(&(struct cuda_copy_2d){side(copy.from, copy.from_stride),
                                            side(copy.to, copy.to_stride), copy.block, copy.count},
                     channel->stream) == CUDA_OK)
        return FAR_OK;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)copy.count; i++)
        TRY(cuda_check(cuda.copy((uintptr_t)(copy.to + i * copy.to_stride),
                                 (uintptr_t)(copy.from + i * copy.from_stride), copy.block,
                                 channel->stream),
                       "copy"));
    return FAR_OK;
}

static int drain(struct channel *channel)
{
    channel->in_flight = 0;
    return cuda_check(cuda.synchronize(channel->stream), "finish a copy");
}

static void copy_on_host(struct copy copy)
{
    copy_strided(copy.to, copy.to_stride, copy.from, copy.from_stride, copy.block, copy.count);
}

/* The two legs of a staged copy, with the blocks packed in between. */
static struct copy into(char *pinned, struct copy copy)
{
    copy.to = pinned;
    copy.to_stride = (ptrdiff_t)copy.block;
    return copy;
}

static struct copy out_of(const char *pinned, struct copy copy)
{
    copy.from = pinned;
    copy.from_stride = (ptrdiff_t)copy.block;
    return copy;
}

struct copy copy_next_piece(struct copy whole, size_t limit, size_t *done)
{
    size_t index = *done / whole.block;
    size_t within = *done % whole.block;
    struct copy piece = whole;
    piece.block = min_size(whole.block - within, limit);
    piece.count = min_size(whole.count - index, whole.block > limit ? 1 : limit / whole.block);
    if (piece.count > 0) {
        piece.to = (char *)((uintptr_t)whole.to + index * (size_t)whole.to_stride + within);
        piece.from = (char *)((uintptr_t)whole.from + index * (size_t)whole.from_stride + within);
    }
    *done += piece.block * piece.count;
    return piece;
}

static int stage_to_device(struct channel *channel, struct copy whole)
{
    size_t done = 0;
    for (size_t turn = 0;; turn++) {
        char *half = channel->pinned + turn % 2 * HALF;
        struct copy piece = copy_next_piece(whole, HALF, &done);
        if (piece.count == 0)
            return FAR_OK;
        copy_on_host(into(half, piece));
        if (turn > 0)
            TRY(drain(channel)); /* the other half is free for the next turn */
        TRY(enqueue(channel, out_of(half, piece)));
    }
}

static int stage_to_host(struct channel *channel, struct copy whole)
{
    size_t done = 0;
    struct copy piece = copy_next_piece(whole, HALF, &done);
    TRY(enqueue(channel, into(channel->pinned, piece)));
    for (size_t turn = 0; piece.count > 0; turn++) {
        struct copy next = copy_next_piece(whole, HALF, &done);
        TRY(drain(channel));
        TRY(enqueue(channel, into(channel->pinned + (turn + 1) % 2 * HALF, next)));
        copy_on_host(out_of(channel->pinned + turn % 2 * HALF, piece));
        piece = next;
    }
    return FAR_OK;
}

/* The stream runs the copies in order, so the buffer can be reused without the host waiting. */
static int stage_within_gpu(struct channel *channel, struct copy whole)
{
    size_t done = 0;
    for (struct copy piece; (piece = copy_next_piece(whole, CHANNEL_SIZE, &done)).count > 0;) {
        TRY(enqueue(channel, into(channel->pinned, piece)));
        TRY(enqueue(channel, out_of(channel->pinned, piece)));
    }
    return FAR_OK;
}

typedef int method(struct channel *channel, struct copy copy);

static int run(struct channel *channel, struct copy copy, method *start)
{
    if (channel->in_flight > 0)
        TRY(drain(channel));
    int status = start(channel, copy);
    if (status != FAR_OK) {
        cuda.synchronize(channel->stream); /* nothing may touch the buffers afterwards */
        return status;
    }
    return start == stage_to_host ? FAR_OK : drain(channel);
}

/* A caller that finds the first of the callers' channels busy takes the other. */
static struct channel *take_channel(struct device *device, int index)
{
    if (index == FIRST_CALLER_CHANNEL && pthread_mutex_trylock(&device->channels[index].lock) == 0)
        return &device->channels[index];
    struct channel *channel =
        &device->channels[index == FIRST_CALLER_CHANNEL ? LAST_CALLER_CHANNEL : index];
    pthread_mutex_lock(&channel->lock);
    return channel;
}

static struct pointer_facts ask_side(const char *first, ptrdiff_t stride, struct copy copy)
{
    ptrdiff_t last = (ptrdiff_t)(copy.count - 1) * stride;
    return device_ask_range(last < 0 ? first + last : first, (size_t)labs(last) + copy.block);
}

/* CUDA may use the GPU's cores for a copy within one GPU, and a kernel that waits for the copy may
 * occupy them all. So a small copy is staged through pinned memory, which needs only the copy
 * engine. A large one runs in a second context, which gets its own time slices. */
static method *choose(struct device *device, struct copy copy, struct pointer_facts to,
                      struct pointer_facts from, int index)
{
    if (from.kind == PAGEABLE || to.kind == PAGEABLE)
        return from.kind == PAGEABLE ? stage_to_device : stage_to_host;
    if (from.kind == PINNED || to.kind == PINNED || from.ordinal != to.ordinal ||
        index == PROGRAM_CHANNEL)
        return enqueue;
    bool is_small = copy.block * copy.count <= LARGEST_STAGED_WITHIN_GPU;
    return is_small || !device_isolate_copies(device) ? stage_within_gpu : enqueue;
}

static int copy_any(struct device *device, struct copy copy, int index)
{
    struct pointer_facts to = ask_side(copy.to, copy.to_stride, copy);
    struct pointer_facts from = ask_side(copy.from, copy.from_stride, copy);
    if (to.kind < ON_DEVICE && from.kind < ON_DEVICE) {
        if (device) /* one side was device memory, so the driver has lost it */
            return fail(FAR_ERR_SYSTEM, "CUDA no longer knows the device memory: it was freed, or "
                                        "its context has failed");
        copy_on_host(copy);
        return FAR_OK;
    }
    if (!device)
        TRY(device_of(to.kind >= ON_DEVICE ? &to : &from, &device));
    method *start = choose(device, copy, to, from, index);
    struct channel *channel = take_channel(device, index);
    int status = IN_CONTEXT(channel->context, run(channel, copy, start));
    pthread_mutex_unlock(&channel->lock);
    return status;
}

int device_copy(struct device *device, struct copy copy)
{
    return copy_any(device, copy, FIRST_CALLER_CHANNEL);
}

int device_copy_across_gpus(struct device *device, struct copy copy)
{
    return copy_any(device, copy, PROGRAM_CHANNEL);
}

int device_copy_for_agent(struct device *device, struct copy copy)
{
    return copy_any(device, copy, AGENT_CHANNEL);
}

static int write_behind(struct channel *channel, struct copy copy)
{
    size_t size = round_up(copy.block * copy.count, CACHE_PAIR);
    if (size > CHANNEL_SIZE - channel->in_flight)
        TRY(drain(channel));
    char *pinned = channel->pinned + channel->in_flight;
    channel->in_flight += size;
    copy_on_host(into(pinned, copy));
    return enqueue(channel, out_of(pinned, copy));
}

int device_write_behind(struct device *device, struct copy copy)
{
    struct channel *channel = take_channel(device, AGENT_CHANNEL);
    int status = IN_CONTEXT(channel->context, write_behind(channel, copy));
    pthread_mutex_unlock(&channel->lock);
    return status;
}

int device_settle(struct device *device)
{
    struct channel *channel = take_channel(device, AGENT_CHANNEL);
    int status = IN_CONTEXT(channel->context, drain(channel));
    pthread_mutex_unlock(&channel->lock);
    return status;
}
