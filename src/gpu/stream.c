/* Operations in the order of a CUDA stream. Between mapped device memory, the stream does the
 * copies and stores itself. Any other operation goes to the proxy: the stream writes a word of
 * pinned memory when it reaches the operation, and waits on a second word, which the proxy writes
 * on completion. CUDA cannot see that dependency, so the proxy's copies are isolated from the
 * stream's context. */
#include "gpu/stream.h"

#include "base/element.h"
#include "core/completion.h"
#include "core/device_views.h"
#include "gpu/notice.h"
#include "gpu/proxy.h"
#include "memory/cuda/isolation.h"
#include "memory/cuda/kernels.h"
#include "progress/wait.h"
#include "rma/origin/operation.h"
#include "rma/origin/signal.h"

enum { LAST_DEFAULT_STREAM = 2 }; /* after NULL come the legacy stream, and the thread's own */

enum proxy_op_kind { PROXY_OP_PUT, PROXY_OP_GET, PROXY_OP_WAIT };

struct proxy_op {
    enum proxy_op_kind kind;
    far_region *region; /* NULL once it is abandoned */
    int rank;
    size_t offset, size;
    void *local;
    far_signal signal; /* there is no signal if its region is NULL */
    far_comparison comparison;
    uint64_t value;
};

/* Both words only grow, so a slot can be reused before its last stream has read `done`. Because of
 * that late read, the words are never freed. */
struct words {
    _Atomic uint64_t reached, done;
};

/* The slots are too few to fill a stream's queue. On a full queue CUDA would block the caller, and
 * with it the copies that the stream is waiting for. */
enum { SLOTS = STREAM_WORDS_SIZE / sizeof(struct words) };

struct slot {
    struct link link;
    struct words *words;
    uint64_t serial;
    struct proxy_op op;
};

static struct {
    pthread_mutex_t lock; /* guards all but `active` */
    size_t made;
    struct link vacant, posted;
    struct link active; /* only the proxy uses it */
} slots = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .vacant = {&slots.vacant, &slots.vacant},
           .posted = {&slots.posted, &slots.posted},
           .active = {&slots.active, &slots.active}};

/* Returns NULL if all slots are taken. Pinned memory works in every context, whichever made it. */
static struct slot *try_to_take(const struct device *device)
{
    static struct slot all[SLOTS];
    pthread_mutex_lock(&slots.lock);
    struct slot *slot = NULL;
    if (!list_is_empty(&slots.vacant)) {
        slot = CONTAINER_OF(slots.vacant.previous, struct slot, link);
        list_remove(&slot->link);
    } else if (slots.made < SLOTS) {
        slot = &all[slots.made];
        slot->words = (struct words *)device->stream_words + slots.made++;
    }
    pthread_mutex_unlock(&slots.lock);
    return slot;
}

static void give_back(struct slot *slot)
{
    pthread_mutex_lock(&slots.lock);
    list_append(&slots.vacant, &slot->link);
    pthread_mutex_unlock(&slots.lock);
}

/* ---- The proxy's side ---- */

/* Returns FAR_ERR_TIMEOUT for a wait whose signal has not come yet. */
static int run(const struct proxy_op *op)
{
    far_region *region = op->region;
    int rank = op->rank;
    if (op->kind == PROXY_OP_WAIT)
        return far_wait_signal(region, op->offset, op->comparison, op->value, 0, NULL);
    if (op->kind == PROXY_OP_GET)
        return far_get(NULL, region, rank, op->offset, op->local, op->size, NULL);
    if (op->signal.region)
        TRY(far_put_signal(NULL, region, rank, op->offset, op->local, op->size, &op->signal,
                           FAR_BY_FLUSH));
    else
        TRY(far_put(NULL, region, rank, op->offset, op->local, op->size, FAR_BY_FLUSH));
    return far_flush(NULL, region->team, rank);
}

static void take_posted(void)
{
    pthread_mutex_lock(&slots.lock);
    LIST_EACH (item, &slots.posted) {
        list_remove(item);
        list_append(&slots.active, item);
    }
    pthread_mutex_unlock(&slots.lock);
}

static void let_stream_go_on(struct slot *slot)
{
    /* Release pairs with the stream's wait, so that its next work sees the fetched data. */
    atomic_store_explicit(&slot->words->done, slot->serial, memory_order_release);
}

static bool serve(struct slot *slot)
{
    /* Acquire pairs with the fence that CUDA puts before a stream's write. */
    if (atomic_load_explicit(&slot->words->reached, memory_order_acquire) != slot->serial)
        return false;
    if (!slot->op.region)
        return true;
    int status = run(&slot->op);
    if (status == FAR_ERR_TIMEOUT)
        return false;
    proxy_record_failure(atomic_load(&slot->op.region->proxy), status);
    let_stream_go_on(slot);
    return true;
}

int streams_serve(bool *are_left)
{
    int served = 0;
    take_posted();
    LIST_EACH (item, &slots.active) {
        struct slot *slot = CONTAINER_OF(item, struct slot, link);
        if (serve(slot)) {
            list_remove(item);
            give_back(slot);
            served++;
        }
    }
    *are_left = *are_left || !list_is_empty(&slots.active);
    return served;
}

void streams_abandon(const far_region *region)
{
    take_posted();
    LIST_EACH (item, &slots.active) {
        struct slot *slot = CONTAINER_OF(item, struct slot, link);
        struct proxy_op *op = &slot->op;
        if (op->region != region && (!op->region || op->signal.region != region))
            continue;
        int status = fail(FAR_ERR_STATE, "its region was destroyed before it was complete");
        proxy_record_failure(atomic_load(&op->region->proxy), status);
        proxy_record_failure(atomic_load(&region->proxy), status);
        op->region = NULL;
        let_stream_go_on(slot);
    }
}

/* ---- The caller's side. All but the public calls run in the stream's context. ---- */

static int reserve(struct device *device, cuda_stream stream, const struct proxy_op *op,
                   struct slot **slot)
{
    unsigned is_capturing = 0;
    struct proxy_region *served;
    TRY(cuda_check(cuda.is_capturing(stream, &is_capturing), "use the stream"));
    if (is_capturing)
        return fail(FAR_ERR_UNSUPPORTED, "an operation that needs the proxy cannot be captured "
                                         "in a graph");
    device_isolate_copies(device);
    TRY(proxy_open(op->region, &served));
    if (op->signal.region)
        TRY(proxy_open(op->signal.region, &served));
    int status;
    WAIT_UNTIL(status, (*slot = try_to_take(device)), .job = op->region->job,
               .what = "streams to catch up");
    return status;
}

static int post(cuda_stream stream, struct slot *slot, const struct proxy_op *op)
{
    struct words *words = slot->words;
    slot->op = *op;
    slot->serial++;
    int status = cuda_check(cuda.write_word(stream, (uintptr_t)&words->reached, slot->serial, 0),
                            "make a stream write a word");
    if (status != FAR_OK) {
        give_back(slot);
        return status;
    }
    status = cuda_check(
        cuda.wait_for_word(stream, (uintptr_t)&words->done, slot->serial, CUDA_WAIT_AT_LEAST),
        "make a stream wait for a word");
    if (status != FAR_OK)
        slot->op.region = NULL;
    pthread_mutex_lock(&slots.lock);
    list_append(&slots.posted, &slot->link);
    pthread_mutex_unlock(&slots.lock);
    proxy_wake();
    return status;
}

static char *mapped_for(const struct device *device, const far_region *region, int rank)
{
    char *pointer = region_device_pointer(region, rank);
    return pointer && region->device_views->device == device ? pointer : NULL;
}

static int rank_in(const far_region *region, const struct proxy_op *op)
{
    return team_rank_of(region->team, region_process(op->region, op->rank));
}

/* Returns the signal's address if the stream can update it directly, and otherwise NULL. */
static char *signal_in_reach(const struct device *device, const struct proxy_op *op)
{
    const far_signal *signal = &op->signal;
    if (!signal->region || (signal->op != FAR_REPLACE && !signal->region->has_gpu_atomics))
        return NULL;
    char *pointer = mapped_for(device, signal->region, rank_in(signal->region, op));
    return pointer ? pointer + signal->offset : NULL;
}

static int copy_in_stream(cuda_stream stream, const struct proxy_op *op, char *mapped)
{
    cuda_address remote = (uintptr_t)mapped + op->offset;
    cuda_address local = (uintptr_t)op->local;
    return cuda_check(op->kind == PROXY_OP_PUT ? cuda.copy(remote, local, op->size, stream)
                                               : cuda.copy(local, remote, op->size, stream),
                      "copy in the stream");
}

static int enqueue(struct device *device, cuda_stream stream, struct proxy_op op)
{
    /* CUDA may read pageable memory at once, or make the caller wait for the stream. */
    char *mapped = op.size > 0 && device_ask_range(op.local, op.size).kind != PAGEABLE
                       ? mapped_for(device, op.region, op.rank)
                       : NULL;
    char *signal = signal_in_reach(device, &op);
    struct slot *slot = NULL;
    if (op.kind == PROXY_OP_WAIT || (op.size > 0 && !mapped) || (op.signal.region && !signal))
        TRY(reserve(device, stream, &op, &slot));
    int status = mapped ? copy_in_stream(stream, &op, mapped) : FAR_OK;
    if (status != FAR_OK) {
        if (slot)
            give_back(slot);
        return status;
    }
    if (mapped)
        op.size = 0;
    if (slot && !signal)
        return post(stream, slot, &op);
    if (slot) {
        /* The stream updates the signal: a kernel of the proxy's could queue behind this stream. */
        struct proxy_op transfer = op;
        transfer.signal.region = NULL;
        TRY(post(stream, slot, &transfer));
        op.size = 0;
    }
    if (signal && op.signal.op != FAR_REPLACE) {
        struct update_launch update = {.elements = signal,
                                       .count = 1,
                                       .operand = op.signal.value,
                                       .type = FAR_UINT64,
                                       .op = (int32_t)op.signal.op};
        return device_launch(device, UPDATE_KERNEL, 1, 1, stream, &update, sizeof update);
    }
    /* CUDA fences the stream's earlier writes, at the scope of the system, before this one. */
    if (!signal || cuda.write_word(stream, (uintptr_t)signal, op.signal.value, 0) == CUDA_OK)
        return FAR_OK;
    TRY(reserve(device, stream, &op, &slot));
    return post(stream, slot, &op);
}

/* A default stream belongs to the thread's context, or to the region's if the thread has none. */
static int find_device(cuda_stream stream, const far_region *region, struct device **device)
{
    cuda_context context;
    if ((uintptr_t)stream > LAST_DEFAULT_STREAM) {
        TRY(cuda_check(cuda.stream_context(stream, &context), "tell the stream's context"));
        return device_of_context(context, device);
    }
    TRY(device_current(false, device));
    if (!*device)
        *device = region->device_views ? region->device_views->device : region->device;
    return *device ? FAR_OK : device_current(true, device);
}

static int submit(cuda_stream stream, const struct proxy_op *op)
{
    struct device *device;
    TRY(completion_forbid_in_callback("an operation in a stream"));
    TRY(region_forbid_connected(op->region, "an operation in a stream"));
    if (!atomic_load(&op->region->job->face.has_devices))
        TRY(regions_notice_devices(op->region->job, true));
    TRY(find_device(stream, op->region, &device));
    return IN_CONTEXT(device->context, enqueue(device, stream, *op));
}

static int check_transfer(const struct proxy_op *op)
{
    if (!op->local && op->size > 0)
        return fail(FAR_ERR_ARGUMENT, "the local buffer of %zu bytes is NULL", op->size);
    return operation_address(op->region, op->rank, op->offset, op->size,
                             op->kind == PROXY_OP_PUT ? PUT : GET, &(char *){NULL});
}

static int check_signal(const struct proxy_op *op)
{
    const far_signal *signal = &op->signal;
    int rank = signal->region->job == op->region->job ? rank_in(signal->region, op) : -1;
    if (rank < 0)
        return fail(FAR_ERR_RANK, "member %d has no part in the signal's region", op->rank);
    if (!element_has_op(FAR_UINT64, signal->op))
        return fail(FAR_ERR_ARGUMENT, "a signal has no far_op %d", (int)signal->op);
    if ((region_part(signal->region, rank)->misalignment + signal->offset) % sizeof signal->value !=
        0)
        return fail(FAR_ERR_ALIGNMENT, "the signal at offset %zu is not aligned to 8 bytes",
                    signal->offset);
    return operation_address(signal->region, rank, signal->offset, sizeof signal->value,
                             direction_of(signal->op), &(char *){NULL});
}

int far_stream_put(struct CUstream_st *stream, far_region *region, int rank, size_t offset,
                   const void *source, size_t size, const far_signal *signal)
{
    struct proxy_op op = {PROXY_OP_PUT, region, rank, offset, size, .local = (void *)source};
    TRY(check_transfer(&op));
    if (signal) {
        op.signal = *signal;
        op.signal.region = signal->region ? signal->region : region;
        TRY(check_signal(&op));
    }
    return submit(stream, &op);
}

int far_stream_get(struct CUstream_st *stream, far_region *region, int rank, size_t offset,
                   void *destination, size_t size)
{
    struct proxy_op op = {PROXY_OP_GET, region, rank, offset, size, .local = destination};
    TRY(check_transfer(&op));
    return submit(stream, &op);
}

int far_stream_wait_signal(struct CUstream_st *stream, far_region *region, size_t offset,
                           far_comparison comparison, uint64_t value)
{
    char *address;
    TRY(signal_find(region, offset, comparison, &address));
    return submit(stream, &(struct proxy_op){PROXY_OP_WAIT, region, .offset = offset,
                                             .comparison = comparison, .value = value});
}
