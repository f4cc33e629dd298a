/* The double's streams: each is a thread that starts late, and does its work in order. */
#include "double.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { LATENESS_US = 60, POLL_US = 50, QUEUE_DEPTH = 1024 };
enum task_kind { COPY, FILL, WRITE, WAIT, LAUNCH };

struct task {
    struct task *next;
    enum task_kind kind;
    char *to;
    const char *from;
    size_t width, height, to_pitch, from_pitch;
    uint64_t value;
    struct launch launch;
};

struct CUstream_st {
    cuda_stream older;
    cuda_context context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t posted_more, finished_more;
    struct task *first, **end;
    uint64_t posted, finished;
    bool is_destroyed, is_capturing;
};

/* Destroyed ones stay on the list, so it is walked with no lock. */
static _Atomic cuda_stream newest;

/* From the last row to the first, and likewise within one: CUDA promises no order in a copy. */
static void copy_rows(const struct task *task)
{
    for (size_t row = task->height; row-- > 0;) {
        char *to = task->to + row * task->to_pitch;
        const char *from = task->from + row * task->from_pitch;
        size_t half = task->width / 2;
        if (task->width == sizeof(uint64_t) && ((uintptr_t)to | (uintptr_t)from) % 8 == 0) {
            uint64_t word = __atomic_load_n((const uint64_t *)from, __ATOMIC_ACQUIRE);
            __atomic_store_n((uint64_t *)to, word, __ATOMIC_RELEASE);
        } else {
            memcpy(to + half, from + half, task->width - half);
            memcpy(to, from, half);
        }
    }
}

/* Defined only under ThreadSanitizer, which cannot see the other processes that order copies. */
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreWritesEnd(const char *file, int line);

static void run_task(const struct task *task)
{
    uint64_t *word = (uint64_t *)task->to;
    if (AnnotateIgnoreWritesBegin)
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    if (task->kind == COPY)
        copy_rows(task);
    else if (task->kind == FILL)
        memset(task->to, (int)task->value, task->width);
    if (AnnotateIgnoreWritesEnd)
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    if (task->kind == WRITE)
        __atomic_store_n(word, task->value, __ATOMIC_RELEASE);
    else if (task->kind == LAUNCH)
        run_kernel(&task->launch);
    while (task->kind == WAIT &&
           (int64_t)(__atomic_load_n(word, __ATOMIC_ACQUIRE) - task->value) < 0)
        usleep(POLL_US);
}

static void *run_stream(void *argument)
{
    cuda_stream stream = argument;
    pthread_mutex_lock(&stream->lock);
    while (stream->first || !stream->is_destroyed) {
        bool was_idle = !stream->first;
        if (was_idle)
            pthread_cond_wait(&stream->posted_more, &stream->lock);
        struct task *task = stream->first;
        if (!task)
            continue;
        stream->first = task->next;
        if (!stream->first)
            stream->end = &stream->first;
        pthread_mutex_unlock(&stream->lock);
        if (was_idle)
            usleep(LATENESS_US);
        run_task(task);
        free(task);
        pthread_mutex_lock(&stream->lock);
        stream->finished++;
        pthread_cond_broadcast(&stream->finished_more);
    }
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

static cuda_stream new_stream(void)
{
    cuda_stream stream = malloc(sizeof *stream);
    CHECK(stream);
    *stream = (struct CUstream_st){.context = current_context(),
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .posted_more = PTHREAD_COND_INITIALIZER,
                                   .finished_more = PTHREAD_COND_INITIALIZER,
                                   .end = &stream->first};
    CHECK(pthread_create(&stream->thread, NULL, run_stream, stream) == 0);
    stream->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &stream->older, stream))
        continue;
    return stream;
}

static void await_stream(cuda_stream stream)
{
    pthread_mutex_lock(&stream->lock);
    for (uint64_t goal = stream->posted; stream->finished < goal;)
        pthread_cond_wait(&stream->finished_more, &stream->lock);
    pthread_mutex_unlock(&stream->lock);
}

void await_context(void)
{
    for (cuda_stream stream = newest; stream; stream = stream->older)
        if (stream->context == current_context())
            await_stream(stream);
}

static cuda_stream resolve(cuda_stream stream)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cuda_stream defaults[DEVICES];
    if (stream)
        return stream;
    cuda_stream *own = &defaults[current_context()->ordinal];
    pthread_mutex_lock(&lock);
    stream = *own = *own ? *own : new_stream();
    pthread_mutex_unlock(&lock);
    return stream;
}

static unsigned post(cuda_stream stream, struct task task)
{
    stream = resolve(stream);
    CHECK(stream->context == current_context());
    if (task.kind != LAUNCH && (!task.to || (task.kind == COPY && !task.from)))
        return CUDA_INVALID_VALUE;
    struct task *kept = malloc(sizeof *kept);
    CHECK(kept);
    *kept = task;
    pthread_mutex_lock(&stream->lock);
    if (task.kind == WAIT && stream->posted - stream->finished >= QUEUE_DEPTH)
        FAIL("a full stream may block every thread's calls, and this one waits for them");
    *stream->end = kept;
    stream->end = &kept->next;
    stream->posted++;
    pthread_cond_signal(&stream->posted_more);
    pthread_mutex_unlock(&stream->lock);
    return CUDA_OK;
}

unsigned cuStreamCreate(cuda_stream *stream, unsigned flags)
{
    ENTER();
    /* Any other would wait for the default stream, where a kernel may be waiting for it. */
    CHECK_EQUAL(flags, CUDA_NON_BLOCKING);
    *stream = new_stream();
    return CUDA_OK;
}

unsigned cuStreamDestroy_v2(cuda_stream stream)
{
    pthread_mutex_lock(&stream->lock);
    stream->is_destroyed = true;
    pthread_cond_signal(&stream->posted_more);
    pthread_mutex_unlock(&stream->lock);
    pthread_join(stream->thread, NULL);
    return CUDA_OK;
}

unsigned cuStreamSynchronize(cuda_stream stream)
{
    if (!current_context())
        return INVALID_CONTEXT;
    await_stream(resolve(stream));
    return refusal_of(__func__);
}

unsigned cuStreamQuery(cuda_stream stream)
{
    ENTER();
    stream = resolve(stream);
    pthread_mutex_lock(&stream->lock);
    bool is_idle = stream->finished == stream->posted;
    pthread_mutex_unlock(&stream->lock);
    return is_idle ? CUDA_OK : CUDA_NOT_READY;
}

unsigned cuStreamGetCtx(cuda_stream stream, cuda_context *context)
{
    *context = stream ? stream->context : current_context();
    return *context ? CUDA_OK : INVALID_CONTEXT;
}

unsigned cuda_double_set_capturing(cuda_stream stream, bool is_capturing)
{
    stream->is_capturing = is_capturing;
    return CUDA_OK;
}

unsigned cuStreamIsCapturing(cuda_stream stream, unsigned *status)
{
    ENTER();
    *status = resolve(stream)->is_capturing;
    return CUDA_OK;
}

static struct task copy_task(cuda_address to, cuda_address from, size_t size)
{
    return (struct task){.kind = COPY,
                         .to = engine_address(to, size),
                         .from = engine_address(from, size),
                         .width = size,
                         .height = 1};
}

/* Refuses pageable memory, with which the real call may wait for the stream. */
unsigned cuMemcpyAsync(cuda_address to, cuda_address from, size_t size, cuda_stream stream)
{
    ENTER();
    return post(stream, copy_task(to, from, size));
}

unsigned cuMemcpy(cuda_address to, cuda_address from, size_t size)
{
    ENTER();
    struct task task = copy_task(to, from, size);
    task.to = task.to ? task.to : (char *)(uintptr_t)to;
    task.from = task.from ? task.from : (char *)(uintptr_t)from;
    run_task(&task);
    return CUDA_OK;
}

unsigned cuMemcpy2DAsync_v2(const struct cuda_copy_2d *copy, cuda_stream stream)
{
    ENTER();
    const struct cuda_side *to = &copy->to;
    const struct cuda_side *from = &copy->from;
    CHECK(to->type == CUDA_TYPE_UNIFIED && from->type == CUDA_TYPE_UNIFIED);
    CHECK(to->pitch >= copy->width && from->pitch >= copy->width && copy->height > 0);
    if (to->pitch % 2 != 0) /* not every pitch is accepted */
        return CUDA_INVALID_VALUE;
    return post(
        stream,
        (struct task){
            .kind = COPY,
            .to = engine_address(to->address, (copy->height - 1) * to->pitch + copy->width),
            .from = engine_address(from->address, (copy->height - 1) * from->pitch + copy->width),
            .width = copy->width,
            .height = copy->height,
            .to_pitch = to->pitch,
            .from_pitch = from->pitch});
}

unsigned cuMemsetD8Async(cuda_address address, unsigned char value, size_t size, cuda_stream stream)
{
    ENTER();
    return post(stream, (struct task){.kind = FILL,
                                      .to = engine_address(address, size),
                                      .width = size,
                                      .value = value});
}

static unsigned post_on_word(enum task_kind kind, cuda_stream stream, cuda_address address,
                             uint64_t value, unsigned flags)
{
    if (address % sizeof value != 0 || flags != 0)
        return CUDA_INVALID_VALUE;
    return post(
        stream,
        (struct task){.kind = kind, .to = engine_address(address, sizeof value), .value = value});
}

unsigned cuStreamWriteValue64_v2(cuda_stream stream, cuda_address address, uint64_t value,
                                 unsigned flags)
{
    ENTER();
    return post_on_word(WRITE, stream, address, value, flags);
}

unsigned cuStreamWaitValue64_v2(cuda_stream stream, cuda_address address, uint64_t value,
                                unsigned flags)
{
    ENTER();
    return post_on_word(WAIT, stream, address, value, flags);
}

/* Every kernel of the tests takes one pointer. */
unsigned cuLaunchKernel(struct CUfunc_st *kernel, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_size,
                        cuda_stream stream, void **arguments, void **extra)
{
    ENTER();
    CHECK(grid_y * grid_z * block_y * block_z == 1 && shared_size == 0 && !extra);
    struct launch launch = {
        .argument = *(void **)arguments[0], .blocks = blocks, .threads = threads};
    memcpy(&launch.kernel, &kernel, sizeof launch.kernel);
    return post(stream, (struct task){.kind = LAUNCH, .launch = launch});
}
