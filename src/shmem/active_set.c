/* A cache of teams, read without a lock. An entry stays until the library is finalized. */
#include "shmem/active_set.h"
#include "base/hash.h"
#include "job/team.h"
#include "shmem/symmetric.h"
#include <stdlib.h>

struct active_set {
    int start, log_stride, size;
    const long *sync; /* NULL unless threads may use one set at once, with different arrays */
    far_team *team;
    struct active_set *next;
};

enum { BUCKET_BITS = 8, MAX_LOG_STRIDE = 30 };
/* Keeps these tags apart from those of splits. */
#define ACTIVE_SET_TAG (UINT64_C(1) << 63)

static struct active_set *_Atomic buckets[1 << BUCKET_BITS];

static struct active_set *_Atomic *bucket_of(const struct active_set *key)
{
    uint64_t bits = (uintptr_t)key->sync ^ (uint64_t)key->start << 40 ^ (uint64_t)key->size << 20 ^
                    (uint64_t)key->log_stride;
    return &buckets[bits * HASH_MULTIPLIER >> (64 - BUCKET_BITS)];
}

static COLD far_team *add(const char *call, const struct active_set *key)
{
    /* The stride of a set of one means nothing. */
    int log_stride = key->size == 1 ? 0 : key->log_stride;
    bool has_stride = log_stride >= 0 && log_stride <= MAX_LOG_STRIDE;
    struct triplet members = {key->start, has_stride ? 1 << log_stride : 0, key->size};
    if (!triplet_fits(members, face.job->size))
        die(call,
            "the active set (start %d, log stride %d, size %d) is out of range: the job has "
            "PEs 0 to %d",
            key->start, key->log_stride, key->size, face.job->size - 1);
    if (triplet_rank(members, face.job->rank) < 0)
        die(call, "this PE is not in the active set (start %d, log stride %d, size %d)", key->start,
            key->log_stride, key->size);

    struct active_set *set = malloc(sizeof *set);
    if (!set)
        die(call, "out of memory for an active set");
    *set = *key;
    uint64_t tag = ACTIVE_SET_TAG | (key->sync ? symmetric_name(call, key->sync) : 0);
    must(call, triplet_create_team(face.world.core, members, tag, &set->team));
    /* Publishes the entry to the acquire load in active_set_team. */
    while (!atomic_compare_exchange_weak(bucket_of(key), &set->next, set))
        continue;
    return set->team;
}

far_team *active_set_team(const char *call, int start, int log_stride, int size, const long *sync)
{
    require_symmetric(call, sync, sizeof *sync);
    if (!face.concurrent && start == 0 && log_stride == 0 && size == face.job->size)
        return face.world.core;
    struct active_set key = {start, log_stride, size, face.concurrent ? sync : NULL, NULL, NULL};
    const struct active_set *set = atomic_load_explicit(bucket_of(&key), memory_order_acquire);
    for (; set; set = set->next) {
        if (set->start == start && set->log_stride == log_stride && set->size == size &&
            set->sync == key.sync)
            return set->team;
    }
    return add(call, &key);
}

void active_sets_forget(void)
{
    for (size_t i = 0; i < COUNT_OF(buckets); i++) {
        for (struct active_set *set = atomic_exchange(&buckets[i], NULL); set;) {
            struct active_set *next = set->next;
            free(set);
            set = next;
        }
    }
}
