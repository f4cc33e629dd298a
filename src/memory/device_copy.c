/* Copies on a channel. The two halves of its pinned memory take turns, so that the processor works
 * on one while the copy engine works on the other. */
#include "memory/device_copy.h"

#include "base/error.h"
#include "base/kernels.h"

#define HALF (CHANNEL_SIZE / 2)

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
static int enqueue(const struct channel *channel, struct copy copy)
{
    /* The driver may refuse a pitch that is not of its own choosing. */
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

static int run(struct channel *channel, struct copy copy, enum memory_kind to,
               enum memory_kind from)
{
    if (channel->in_flight > 0)
        TRY(drain(channel));
    int status = from == PAGEABLE ? stage_to_device(channel, copy)
                 : to == PAGEABLE ? stage_to_host(channel, copy)
                                  : enqueue(channel, copy);
    if (status != FAR_OK) {
        cuda.synchronize(channel->stream); /* nothing may touch the buffers afterwards */
        return status;
    }
    return to == PAGEABLE ? FAR_OK : drain(channel);
}

static struct channel *take_channel(struct device *device, bool is_for_agent)
{
    for (size_t i = FIRST_CALLER_CHANNEL; i < CHANNELS && !is_for_agent; i++)
        if (pthread_mutex_trylock(&device->channels[i].lock) == 0)
            return &device->channels[i];
    struct channel *channel = &device->channels[is_for_agent ? AGENT_CHANNEL : CHANNELS - 1];
    pthread_mutex_lock(&channel->lock);
    return channel;
}

static int copy_any(struct device *device, struct copy copy, bool is_for_agent)
{
    struct pointer_facts to = device_ask(copy.to);
    struct pointer_facts from = device_ask(copy.from);
    if (to.kind < ON_DEVICE && from.kind < ON_DEVICE) {
        if (device) /* only because the driver has lost the memory */
            return fail(FAR_ERR_SYSTEM, "CUDA no longer knows the device memory: it was freed, or "
                                        "its context has failed");
        copy_on_host(copy);
        return FAR_OK;
    }
    if (!device)
        TRY(device_of(to.kind >= ON_DEVICE ? &to : &from, &device));
    unsigned saved;
    TRY(device_enter(device, &saved));
    struct channel *channel = take_channel(device, is_for_agent);
    int status = run(channel, copy, to.kind, from.kind);
    pthread_mutex_unlock(&channel->lock);
    device_leave(saved);
    return status;
}

int device_copy(struct device *device, struct copy copy)
{
    return copy_any(device, copy, false);
}

int device_copy_for_agent(struct device *device, struct copy copy)
{
    return copy_any(device, copy, true);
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

/* With no copy, waits for those before. */
static int on_agent_channel(struct device *device, const struct copy *copy)
{
    unsigned saved;
    TRY(device_enter(device, &saved));
    struct channel *channel = take_channel(device, true);
    int status = copy ? write_behind(channel, *copy) : drain(channel);
    pthread_mutex_unlock(&channel->lock);
    device_leave(saved);
    return status;
}

int device_write_behind(struct device *device, struct copy copy)
{
    return on_agent_channel(device, &copy);
}

int device_settle(struct device *device)
{
    return on_agent_channel(device, NULL);
}
