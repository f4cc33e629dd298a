/* Locks in a symmetric long. */
#include "collective/word_lock.h"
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
