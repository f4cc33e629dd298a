/* A bounded queue of events for any number of writers and readers.
 *
 * Three counters only grow: head <= tail <= reserved <= head + capacity. A writer that has reserved
 * room takes the next ticket from `tail`. That ticket's cell is free, because a reader copies a
 * cell before it moves `head` past it. */
#include "core/queue.h"

#include "base/allocate.h"
#include <sys/eventfd.h>

#define MAX_CAPACITY ((size_t)1 << 30)

/* The acquires pair with a reader's update of `head`, directly or through another writer. */
bool queue_try_reserve(far_queue *queue)
{
    uint64_t reserved = atomic_load_explicit(&queue->reserved, memory_order_relaxed);
    do {
        if (reserved >=
            atomic_load_explicit(&queue->known_head, memory_order_acquire) + queue->capacity) {
            uint64_t head = atomic_load_explicit(&queue->head, memory_order_acquire);
            if (reserved >= head + queue->capacity)
                return false;
            atomic_store_explicit(&queue->known_head, head, memory_order_release);
        }
    } while (!atomic_compare_exchange_weak(&queue->reserved, &reserved, reserved + 1));
    return true;
}

bool queue_has_event_due(const far_queue *queue)
{
    uint64_t reserved = atomic_load(&queue->reserved);
    return atomic_load(&queue->head) < reserved;
}

/* The C library's calls on the descriptor would be cancellation points. */
static void make_readable(far_queue *queue)
{
    syscall(SYS_write, atomic_load(&queue->descriptor), &(eventfd_t){1}, sizeof(eventfd_t));
}

void queue_push(far_queue *queue, const far_event *event)
{
    uint64_t words[2];
    memcpy(words, event, sizeof words);
    /* This is sequentially consistent because another writer may have seen this cell freed. */
    uint64_t ticket = atomic_fetch_add(&queue->tail, 1);
    struct cell *cell = &queue->cells[ticket & (queue->capacity - 1)];
    atomic_store_explicit(&cell->words[0], words[0], memory_order_relaxed);
    atomic_store_explicit(&cell->words[1], words[1], memory_order_relaxed);
    atomic_store_explicit(&cell->ticket_plus_one, ticket + 1, memory_order_release);
    order_doorbell();
    eventcount_signal(&queue->arrival);
    if (UNLIKELY(atomic_load(&queue->wants_signal)) && atomic_exchange(&queue->wants_signal, false))
        make_readable(queue);
}

static int watch_locked(far_queue *queue)
{
    if (atomic_load(&queue->descriptor) < 0) {
        int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (descriptor < 0)
            return fail_errno("cannot make a descriptor for the queue");
        atomic_store(&queue->descriptor, descriptor);
    }
    if (!atomic_exchange(&queue->is_watched, true)) {
        syscall(SYS_read, atomic_load(&queue->descriptor), &(eventfd_t){0}, sizeof(eventfd_t));
        atomic_store(&queue->wants_signal, true);
        if (atomic_load(&queue->tail) != atomic_load(&queue->head))
            make_readable(queue);
    }
    return atomic_load(&queue->descriptor);
}

int far_queue_descriptor(far_queue *queue)
{
    if (!queue)
        return fail(FAR_ERR_ARGUMENT, "the queue is NULL");
    pthread_mutex_lock(&queue->job->objects.lock);
    int descriptor = watch_locked(queue);
    pthread_mutex_unlock(&queue->job->objects.lock);
    return descriptor;
}

static far_queue *find_spare_locked(far_job *job)
{
    if (!list_is_empty(&job->objects.spare_queues))
        return CONTAINER_OF(job->objects.spare_queues.next, far_queue, in_job);
    far_queue *queue = allocate_apart(sizeof *queue);
    if (queue) {
        queue->job = job;
        queue->descriptor = -1;
        list_init(&queue->in_job);
    }
    return queue;
}

int far_queue_create(far_job *job, size_t capacity, far_queue **queue)
{
    if (!job || !queue)
        return fail(FAR_ERR_ARGUMENT, "a queue needs a job, and somewhere to go");
    if (capacity == 0 || capacity > MAX_CAPACITY)
        return fail(FAR_ERR_ARGUMENT, "a queue holds from 1 to %zu events, not %zu", MAX_CAPACITY,
                    capacity);
    size_t rounded = 1;
    while (rounded < capacity)
        rounded *= 2;
    struct cell *cells = calloc(rounded, sizeof *cells);
    pthread_mutex_lock(&job->objects.lock);
    far_queue *made = cells ? find_spare_locked(job) : NULL;
    if (made) {
        made->cells = cells;
        made->capacity = rounded;
        made->reserved = made->tail = made->known_head = made->head = 0;
        list_remove(&made->in_job);
        list_append(&job->objects.queues, &made->in_job);
        *queue = made;
    } else {
        free(cells);
    }
    pthread_mutex_unlock(&job->objects.lock);
    return made ? FAR_OK : fail_memory("a queue");
}

static bool expects_events(far_queue *queue)
{
    uint64_t reserved = atomic_load(&queue->reserved);
    for (uint64_t ticket = atomic_load(&queue->head); ticket < reserved; ticket++)
        if (atomic_load(&queue->cells[ticket & (queue->capacity - 1)].ticket_plus_one) !=
            ticket + 1)
            return true;
    return false;
}

int far_queue_destroy(far_queue *queue)
{
    if (!queue || !queue->cells)
        return fail(FAR_ERR_ARGUMENT, "the queue is NULL, or destroyed already");
    if (atomic_load(&queue->regions) > 0)
        return fail(FAR_ERR_STATE, "a region still sends its notifications to this queue");
    if (expects_events(queue))
        return fail(FAR_ERR_STATE, "operations that report to this queue are not complete");
    far_job *job = queue->job;
    free(queue->cells);
    queue->cells = NULL;
    queue->is_watched = queue->wants_signal = false;
    pthread_mutex_lock(&job->objects.lock);
    list_remove(&queue->in_job);
    list_append(&job->objects.spare_queues, &queue->in_job);
    pthread_mutex_unlock(&job->objects.lock);
    return FAR_OK;
}

static void free_all(struct link *queues)
{
    LIST_EACH (item, queues) {
        far_queue *queue = CONTAINER_OF(item, far_queue, in_job);
        if (queue->descriptor >= 0)
            close(queue->descriptor);
        free(queue->cells);
        free(queue);
    }
}

void queues_free(far_job *job)
{
    free_all(&job->objects.queues);
    free_all(&job->objects.spare_queues);
}
