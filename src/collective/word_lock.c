/* The lock in a word. It is a ticket lock if every member can map every other, and an MCS queue
 * lock otherwise. */
#include "collective/word_lock.h"
#include "base/error.h"
#include "base/hash.h"
#include "core/job.h"
#include "core/liveness.h"
#include "core/observer.h"
#include "core/region.h"
#include "core/team.h"
#include "progress/wait.h"

/* A ticket lock uses only the word of its home, the member that a hash of the offset picks. */
struct tickets {
    _Atomic uint32_t next, serving;
};

/* Members queue as in Mellor-Crummey and Scott's lock, each waiting on its own `state`. A member
 * is named by its rank plus one. Its threads take turns at being that member. */
struct queue {
    _Atomic uint32_t tail; /* at the lock's home: the last member in the queue, or zero */
    _Atomic uint32_t state;
};

/* The fields of `state`. */
#define SUCCESSOR ((UINT32_C(1) << 21) - 1)
#define GRANTED (UINT32_C(1) << 21)
enum { TURN_SERVED = 22, TURN_NEXT = 27, TURNS = 32 };
/* A member has one eventcount for each turn, and then these two. */
enum { EVENTCOUNT_FOR_ROOM = TURNS, EVENTCOUNT_FOR_GRANT, EVENTCOUNTS };

struct lock {
    far_context *context;
    far_region *region;
    size_t offset;
    int home;
    struct tickets *tickets; /* NULL for a queue lock, or if mapping the home has failed */
    struct queue *own;
};

/* Where processes outnumber cores, only this many waiters at the front stay awake. */
enum { AWAKE_WAITERS = 8 };
#define ASK_HOME_AFTER (50 * MICROSECOND)

#define WAIT_FOR_LOCK(status, lock, condition, ...)                                         \
    WAIT_UNTIL(status, condition, .job = (lock)->region->job, .team = (lock)->region->team, \
               .what = "a lock", __VA_ARGS__)

/* Waiters sleep on different eventcounts, so that a release wakes only the next holder. Returns
 * NULL for a member that is not mapped. */
static struct eventcount *eventcount_of(const struct lock *lock, int rank, uint32_t number)
{
    const far_region *region = lock->region;
    struct region_header *header =
        rank == region->team->rank ? region->header : region_peer(region, rank)->header;
    if (!header)
        return NULL;
    size_t index = lock->offset / sizeof(uint64_t) * EVENTCOUNTS + number;
    return &header->word_lock_eventcounts[index % COUNT_OF(header->word_lock_eventcounts)];
}

static ALWAYS_INLINE int find(far_context *context, far_region *region, size_t offset,
                              struct lock *lock)
{
    char *word;
    TRY(region_own_address(region, offset, sizeof(uint64_t), &word));
    if (UNLIKELY((uintptr_t)word % sizeof(uint64_t) != 0))
        return fail(FAR_ERR_ALIGNMENT, "the lock at %p is not aligned to 8 bytes", (void *)word);
    /* Different locks have different homes, so that no one member serves them all. */
    uint64_t hash = offset * HASH_MULTIPLIER >> 32;
    int home = (int)(hash * (uint64_t)region->team->size >> 32);
    *lock = (struct lock){.context = context, .region = region, .offset = offset, .home = home};
    if (LIKELY(region->all_direct)) {
        const struct region_peer *target = region_peer(region, home);
        if (UNLIKELY(!range_fits(offset, sizeof(uint64_t), region_part(region, home)->size)))
            return fail(FAR_ERR_RANGE, "rank %d has no lock at offset %zu", home, offset);
        lock->tickets = target->pointer ? (void *)(target->pointer + offset) : NULL;
        return FAR_OK;
    }
    if ((uint32_t)region->team->size > SUCCESSOR)
        return fail(FAR_ERR_UNSUPPORTED, "a lock serves at most %u members", SUCCESSOR);
    if (region->locks_atomics)
        return fail(FAR_ERR_UNSUPPORTED, "a lock in a word needs lock-free atomics");
    lock->own = (struct queue *)(void *)word;
    return FAR_OK;
}

static int not_held(void)
{
    return fail(FAR_ERR_STATE, "the lock is not held");
}

/* Pairs with the store in tickets_release. */
static uint32_t now_serving(struct tickets *tickets)
{
    return atomic_load_explicit(&tickets->serving, memory_order_acquire);
}

static NOINLINE int tickets_wait(const struct lock *lock, uint32_t ticket)
{
    struct eventcount *eventcount = eventcount_of(lock, lock->home, ticket);
    int status = FAR_OK;
    if (lock->region->job->peers.oversubscribed)
        WAIT_FOR_LOCK(status, lock, ticket - now_serving(lock->tickets) <= AWAKE_WAITERS,
                      .eventcount = eventcount, .sleepy = true);
    TRY(status);
    WAIT_FOR_LOCK(status, lock, now_serving(lock->tickets) == ticket, .eventcount = eventcount);
    return status;
}

/* These stand in for the ticket lock's accesses where its home could not be mapped. */
static int ask_home(const struct lock *lock, size_t field, uint32_t addend, uint32_t *old)
{
    return far_atomic(lock->context, lock->region, lock->home, lock->offset + field, FAR_UINT32,
                      FAR_SUM, &addend, old, NULL);
}

static COLD int tickets_acquire_by_agent(const struct lock *lock)
{
    uint32_t ticket;
    TRY(ask_home(lock, offsetof(struct tickets, next), 1, &ticket));
    for (uint32_t serving;; sleep_for(ASK_HOME_AFTER)) {
        TRY(ask_home(lock, offsetof(struct tickets, serving), 0, &serving));
        if (serving == ticket)
            return FAR_OK;
        TRY(liveness_check_team(lock->region->team));
    }
}

static COLD int tickets_try_by_agent(const struct lock *lock)
{
    uint32_t ticket;
    uint32_t next;
    TRY(ask_home(lock, offsetof(struct tickets, serving), 0, &ticket));
    TRY(far_compare_swap(lock->context, lock->region, lock->home, lock->offset, FAR_UINT32, &ticket,
                         &(uint32_t){ticket + 1}, &next, NULL));
    return next == ticket ? FAR_OK : FAR_ERR_BUSY;
}

/* This wakes no waiter, but each looks again after a few milliseconds. */
static COLD int tickets_release_by_agent(const struct lock *lock)
{
    uint32_t ticket;
    uint32_t next;
    TRY(ask_home(lock, offsetof(struct tickets, serving), 0, &ticket));
    TRY(ask_home(lock, offsetof(struct tickets, next), 0, &next));
    return next == ticket ? not_held()
                          : ask_home(lock, offsetof(struct tickets, serving), 1, &ticket);
}

static int tickets_acquire(const struct lock *lock)
{
    if (UNLIKELY(!lock->tickets))
        return tickets_acquire_by_agent(lock);
    uint32_t ticket = atomic_fetch_add_explicit(&lock->tickets->next, 1, memory_order_relaxed);
    return now_serving(lock->tickets) == ticket ? FAR_OK : tickets_wait(lock, ticket);
}

static int tickets_try(const struct lock *lock)
{
    if (UNLIKELY(!lock->tickets))
        return tickets_try_by_agent(lock);
    uint32_t ticket = now_serving(lock->tickets);
    return atomic_compare_exchange_strong(&lock->tickets->next, &ticket, ticket + 1) ? FAR_OK
                                                                                     : FAR_ERR_BUSY;
}

static int tickets_release(const struct lock *lock)
{
    struct tickets *tickets = lock->tickets;
    if (UNLIKELY(!tickets))
        return tickets_release_by_agent(lock);
    uint32_t ticket = atomic_load_explicit(&tickets->serving, memory_order_relaxed);
    if (UNLIKELY(atomic_load_explicit(&tickets->next, memory_order_relaxed) == ticket))
        return not_held();
    /* Sequentially consistent, so that eventcount_signal cannot miss a waiter that is going to
     * sleep. */
    atomic_store(&tickets->serving, ticket + 1);
    eventcount_signal(eventcount_of(lock, lock->home, ticket + 1));
    if (lock->region->job->peers.oversubscribed)
        eventcount_signal(eventcount_of(lock, lock->home, ticket + 1 + AWAKE_WAITERS));
    return FAR_OK;
}

/* Every access to `state` is sequentially consistent: its cost is lost beside a message's. */
static uint32_t state_of(const struct lock *lock)
{
    return atomic_load(&lock->own->state);
}

static uint32_t turn(uint32_t state, int field)
{
    return (state >> field) % TURNS;
}

static struct eventcount *own_eventcount(const struct lock *lock, uint32_t number)
{
    return eventcount_of(lock, lock->region->team->rank, number);
}

/* Fails if more than `most_ahead` threads are ahead. The top field wraps round by itself. */
static bool take_turn(const struct lock *lock, uint32_t most_ahead, uint32_t *taken)
{
    uint32_t state = state_of(lock);
    do {
        *taken = turn(state, TURN_NEXT);
        if ((*taken - turn(state, TURN_SERVED)) % TURNS > most_ahead)
            return false;
    } while (!atomic_compare_exchange_weak(&lock->own->state, &state,
                                           state + (UINT32_C(1) << TURN_NEXT)));
    return true;
}

/* Also clears the successor and the grant, which no other member writes any more. */
static void end_turn(const struct lock *lock)
{
    uint32_t state = state_of(lock);
    uint32_t served = (turn(state, TURN_SERVED) + 1) % TURNS;
    while (!atomic_compare_exchange_weak(
        &lock->own->state, &state, turn(state, TURN_NEXT) << TURN_NEXT | served << TURN_SERVED))
        continue;
    eventcount_signal(own_eventcount(lock, served));
    eventcount_signal(own_eventcount(lock, EVENTCOUNT_FOR_ROOM));
}

static uint32_t own_name(const struct lock *lock)
{
    return (uint32_t)lock->region->team->rank + 1;
}

static int swap_tail_if(const struct lock *lock, uint32_t expected, uint32_t desired, uint32_t *old)
{
    return far_compare_swap(lock->context, lock->region, lock->home, lock->offset, FAR_UINT32,
                            &expected, &desired, old, NULL);
}

/* The update is flushed, so that it does not sit in a batch while the other member waits for it. */
static int set_state_bits(const struct lock *lock, uint32_t member, uint32_t bits)
{
    int rank = (int)member - 1;
    TRY(far_atomic(lock->context, lock->region, rank, lock->offset + offsetof(struct queue, state),
                   FAR_UINT32, FAR_OR, &bits, NULL, NULL));
    return far_flush(lock->context, lock->region->team, rank);
}

static NOINLINE int queue_acquire(const struct lock *lock)
{
    int status;
    uint32_t taken;
    WAIT_FOR_LOCK(status, lock, take_turn(lock, TURNS - 2, &taken),
                  .eventcount = own_eventcount(lock, EVENTCOUNT_FOR_ROOM), .sleepy = true);
    TRY(status);
    WAIT_FOR_LOCK(status, lock, turn(state_of(lock), TURN_SERVED) == taken,
                  .eventcount = own_eventcount(lock, taken), .sleepy = true);
    TRY(status);

    uint32_t name = own_name(lock);
    uint32_t predecessor;
    TRY(far_atomic(lock->context, lock->region, lock->home, lock->offset, FAR_UINT32, FAR_REPLACE,
                   &name, &predecessor, NULL));
    if (predecessor == 0) {
        atomic_fetch_or(&lock->own->state, GRANTED);
        return FAR_OK;
    }
    TRY(set_state_bits(lock, predecessor, name));
    /* A grant from another node comes through the agent, which wakes only the waits that name no
     * eventcount. */
    bool from_neighbour = region_peer(lock->region, (int)predecessor - 1)->header;
    WAIT_FOR_LOCK(status, lock, state_of(lock) & GRANTED,
                  .eventcount = from_neighbour ? own_eventcount(lock, EVENTCOUNT_FOR_GRANT) : NULL);
    return status;
}

static NOINLINE int queue_try(const struct lock *lock)
{
    uint32_t taken;
    if (!take_turn(lock, 0, &taken))
        return FAR_ERR_BUSY;
    uint32_t tail;
    int status = swap_tail_if(lock, 0, own_name(lock), &tail);
    if (status == FAR_OK && tail == 0) {
        atomic_fetch_or(&lock->own->state, GRANTED);
        return FAR_OK;
    }
    end_turn(lock);
    return status == FAR_OK ? FAR_ERR_BUSY : status;
}

static NOINLINE int queue_release(const struct lock *lock)
{
    if (!(state_of(lock) & GRANTED))
        return not_held();
    if (!(state_of(lock) & SUCCESSOR)) {
        uint32_t tail;
        TRY(swap_tail_if(lock, own_name(lock), 0, &tail));
        if (tail == own_name(lock)) {
            end_turn(lock);
            return FAR_OK;
        }
        int status;
        WAIT_FOR_LOCK(status, lock, state_of(lock) & SUCCESSOR, .eventcount = NULL);
        TRY(status);
    }
    uint32_t successor = state_of(lock) & SUCCESSOR;
    end_turn(lock);
    TRY(set_state_bits(lock, successor, GRANTED));
    struct eventcount *eventcount = eventcount_of(lock, (int)successor - 1, EVENTCOUNT_FOR_GRANT);
    if (eventcount)
        eventcount_signal(eventcount);
    return FAR_OK;
}

#define OBSERVE_LOCK(function, kind)                                                \
    OBSERVE(region->job, function(context, region, offset), kind, .region = region, \
            .offset = offset, .is_word = true)

int word_lock_acquire(far_context *context, far_region *region, size_t offset)
{
    struct lock lock;
    TRY(find(context, region, offset, &lock));
    OBSERVE_LOCK(word_lock_acquire, EVENT_LOCK);
    return lock.own ? queue_acquire(&lock) : tickets_acquire(&lock);
}

int word_lock_try(far_context *context, far_region *region, size_t offset)
{
    struct lock lock;
    TRY(find(context, region, offset, &lock));
    OBSERVE_LOCK(word_lock_try, EVENT_LOCK);
    return lock.own ? queue_try(&lock) : tickets_try(&lock);
}

int word_lock_release(far_context *context, far_region *region, size_t offset)
{
    struct lock lock;
    TRY(find(context, region, offset, &lock));
    TRY(far_flush(context, region->team, FAR_ALL));
    OBSERVE_LOCK(word_lock_release, EVENT_UNLOCK);
    return lock.own ? queue_release(&lock) : tickets_release(&lock);
}
