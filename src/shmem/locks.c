/* Locks in a symmetric long, and in one of Fortran's default integers. */
#include "base/hash.h"
#include "base/sleep.h"
#include "collective/word_lock.h"
#include "shmem/fortran.h"
#include "shmem/polling.h"
#include "shmem/symmetric.h"

_Static_assert(sizeof(long) == sizeof(uint64_t), "a lock has to be a word of 8 bytes");

static int on_lock(const char *call, const long *lock,
                   int (*act)(far_context *, far_region *, size_t))
{
    struct place place = require_host(call, place_of_elements(call, lock, 1, sizeof *lock));
    return act(face.default_context.core, place.region, place.offset);
}

DEFINE(void, _set_lock, long *lock)
{
    must(CALL, on_lock(CALL, lock, word_lock_acquire));
}

DEFINE(int, _test_lock, long *lock)
{
    int status = on_lock(CALL, lock, word_lock_try);
    if (status == FAR_ERR_BUSY) {
        polling_missed(CALL);
        return 1;
    }
    must(CALL, status);
    return 0;
}

DEFINE(void, _clear_lock, long *lock)
{
    must(CALL, on_lock(CALL, lock, word_lock_release));
}

/* ---- Fortran ---- */

/* Four bytes have no room for a queue, so this is a ticket lock in one PE's copy of the integer.
 * Its upper half is the next ticket, and its lower half the ticket that is served. */
enum { TICKET = 1 << 16, SLEEP_NS_PER_WAITER = 2000 };

static int home_of(const char *call, const unsigned *lock)
{
    int pes = require_job(call)->size;
    if (pes >= TICKET)
        die(call, "a Fortran lock serves at most %d PEs", TICKET - 1);
    return (int)((symmetric_name(call, lock) * HASH_MULTIPLIER >> 32) % (uint64_t)pes);
}

static unsigned ahead_of(unsigned ticket, unsigned word)
{
    return (ticket - word) % TICKET;
}

static bool is_held(unsigned word)
{
    return ahead_of(word / TICKET, word) != 0;
}

DEFINE_FORTRAN(void, shmem_set_lock, unsigned *lock)
{
    int home = home_of(CALL, lock);
    unsigned word = pshmem_uint_atomic_fetch_add(lock, TICKET, home);
    for (unsigned ticket = word / TICKET, ahead; (ahead = ahead_of(ticket, word)) != 0;) {
        /* Only the next in turn polls at full speed, which spares the lock's home. */
        if (ahead > 1)
            sleep_for((int64_t)ahead * SLEEP_NS_PER_WAITER);
        polling_missed(CALL);
        word = pshmem_uint_atomic_fetch(lock, home);
    }
}

DEFINE_FORTRAN(int, shmem_test_lock, unsigned *lock)
{
    int home = home_of(CALL, lock);
    unsigned word = pshmem_uint_atomic_fetch(lock, home);
    if (!is_held(word) && pshmem_uint_atomic_compare_swap(lock, word, word + TICKET, home) == word)
        return 0;
    polling_missed(CALL);
    return 1;
}

DEFINE_FORTRAN(void, shmem_clear_lock, unsigned *lock)
{
    int home = home_of(CALL, lock);
    pshmem_quiet();
    unsigned word = pshmem_uint_atomic_fetch(lock, home);
    if (!is_held(word))
        die(CALL, "the lock is not held");
    /* When the lower half wraps round, its carry must not reach the upper. The fetching form does
     * not wait in a batch. */
    unsigned step = word % TICKET == TICKET - 1 ? 1U - TICKET : 1U;
    pshmem_uint_atomic_fetch_add(lock, step, home);
}
