/* Writing records to a neighbour's inbox, and reading this process's own. */
#include "transport/shm/ring.h"

#include <string.h>

/* A record is a header of 8 bytes, then the message, padded to a cache line. The header holds the
 * record's position and the message's size, and is written last. So the reader polls the record
 * itself, and a small message moves one cache line. A record of size SKIP fills the end of the
 * ring, where the next would not fit. */
enum { RECORD_HEADER = 8, RECORD_ALIGNMENT = 64, TURN_ATTEMPTS = 64 };
enum { SIZE_BITS = 16, SKIP = (1 << SIZE_BITS) - 1 };
_Static_assert((size_t)MAX_MESSAGE < SKIP, "a header holds any message's size");

static _Atomic uint64_t *header_at(const struct inbox *inbox, uint64_t position)
{
    return (void *)&inbox->records[position % RING_SIZE];
}

static uint64_t header_for(uint64_t position, size_t size)
{
    return position / RECORD_ALIGNMENT << SIZE_BITS | size;
}

/* The size in a header that was written for this position, or zero for any other bytes. */
static size_t size_in(uint64_t header, uint64_t position)
{
    uint64_t size = header ^ header_for(position, 0);
    return size <= SKIP ? size : 0;
}

static uint64_t end_of(uint64_t position, size_t size)
{
    return position + (size == SKIP ? RING_SIZE - position % RING_SIZE
                                    : round_up(RECORD_HEADER + size, RECORD_ALIGNMENT));
}

static bool take_turn(struct inbox *inbox, int self)
{
    for (int attempt = 0; attempt < TURN_ATTEMPTS; attempt++) {
        uint32_t nobody = 0;
        /* Acquire pairs with the release that ended the last writer's turn. */
        if (atomic_compare_exchange_weak_explicit(&inbox->writer, &nobody, (uint32_t)self + 1,
                                                  memory_order_acquire, memory_order_relaxed))
            return true;
        cpu_relax();
    }
    return false;
}

/* For writers, whose turns order the headers. */
static size_t size_written(const struct inbox *inbox, uint64_t position)
{
    return size_in(atomic_load_explicit(header_at(inbox, position), memory_order_relaxed),
                   position);
}

static void publish(struct inbox *inbox, uint64_t position, size_t size)
{
    uint64_t end = end_of(position, size);
    /* The reader looks there next, and an old message's bytes must not pass for a header. */
    if (UNLIKELY(size_written(inbox, end) != 0))
        atomic_store_explicit(header_at(inbox, end), 0, memory_order_relaxed);
    /* Release publishes the record, and this thread's earlier direct stores, to the reader. */
    atomic_store_explicit(header_at(inbox, position), header_for(position, size),
                          memory_order_release);
    atomic_signal_fence(memory_order_seq_cst); /* a death must not leave `tail` beyond a gap */
    atomic_store_explicit(&inbox->tail, end, memory_order_relaxed);
}

static bool append(struct inbox *inbox, bool is_own, const void *message, size_t size)
{
    uint64_t tail = atomic_load_explicit(&inbox->tail, memory_order_relaxed);
    size_t orphan = size_written(inbox, tail); /* its writer died before it moved `tail` */
    if (UNLIKELY(orphan != 0)) {
        tail = end_of(tail, orphan);
        atomic_store_explicit(&inbox->tail, tail, memory_order_relaxed);
    }
    uint64_t start = end_of(tail, size) > end_of(tail, SKIP) ? end_of(tail, SKIP) : tail;
    uint64_t end = end_of(start, size);
    /* A process that writes to its own inbox always reloads `head`, because ThreadSanitizer cannot
     * see the acquire by which another process set `known_head`. */
    if (is_own || end - inbox->known_head > RING_SIZE) {
        /* Acquire pairs with the reader's release: it has finished with what lies before. */
        inbox->known_head = atomic_load_explicit(&inbox->head, memory_order_acquire);
        if (end - inbox->known_head > RING_SIZE)
            return false;
    }
    if (start != tail)
        publish(inbox, tail, SKIP);
    memcpy(&inbox->records[start % RING_SIZE + RECORD_HEADER], message, size);
    publish(inbox, start, size);
    __builtin_prefetch(header_at(inbox, end + RECORD_ALIGNMENT));
    return true;
}

bool ring_send(struct inbox *inbox, int self, bool is_own, const void *message, size_t size,
               bool awaited)
{
    if (!take_turn(inbox, self))
        return false;
    bool appended = append(inbox, is_own, message, size);
    atomic_store_explicit(&inbox->latest_writer, self, memory_order_relaxed);
    atomic_store_explicit(&inbox->writer, 0, memory_order_release);
    /* If the ring is full, always wake the agent: it may hold only messages that woke nobody. */
    doorbell_ring(&inbox->doorbell, !awaited || !appended);
    return appended;
}

void ring_hurry(struct inbox *inbox, bool has_waited_long)
{
    struct doorbell *doorbell = &inbox->doorbell;
    bool is_unattended = has_waited_long || (atomic_load(&doorbell->stands_back) &&
                                             atomic_load(&doorbell->pollers) == 0);
    if (is_unattended && inbox_has_messages(inbox))
        doorbell_wake_agent(doorbell);
}

int ring_receive(struct inbox *inbox, deliver_fn *deliver, void *owner)
{
    uint64_t head = atomic_load_explicit(&inbox->head, memory_order_relaxed);
    int delivered = 0;
    /* One lap covers all that had arrived, and a stream cannot keep the caller here. */
    for (uint64_t limit = head + RING_SIZE; head < limit;) {
        size_t size =
            size_in(atomic_load_explicit(header_at(inbox, head), memory_order_acquire), head);
        if (size == 0)
            break;
        if (size != SKIP) {
            deliver(owner, &inbox->records[head % RING_SIZE + RECORD_HEADER], size);
            delivered++;
        }
        head = end_of(head, size);
        atomic_store_explicit(&inbox->head, head, memory_order_release);
    }
    return delivered;
}

/* If another thread moves `head` meanwhile, a writer may be filling the bytes that are read here.
 */
__attribute__((no_sanitize("thread"))) bool inbox_has_messages(const struct inbox *inbox)
{
    uint64_t head = atomic_load_explicit(&inbox->head, memory_order_acquire);
    uint64_t header = *(const volatile uint64_t *)(const void *)&inbox->records[head % RING_SIZE];
    order_after_flag();
    return size_in(header, head) != 0 ||
           atomic_load_explicit(&inbox->head, memory_order_relaxed) != head;
}

void ring_forget(struct inbox *inbox, int process)
{
    uint32_t holder = (uint32_t)process + 1;
    atomic_compare_exchange_strong(&inbox->writer, &holder, 0);
}
