/* A hash table spread over all PEs, which counts how often each key occurs.
 *
 * Any PE claims a slot with a compare-and-swap and counts with an atomic add. There are no locks
 * and no messages, and a slot's owner takes no part.
 *
 *     oshcc -O2 hash_table.c -o hash_table && oshrun -n 4 ./hash_table
 */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>

enum { SLOTS_PER_PE = 1 << 13, KEYS = SLOTS_PER_PE / 2, EMPTY = 0 };

struct slot {
    uint64_t key, count;
};

static struct slot table[SLOTS_PER_PE];

/* A slot anywhere in the job: a symmetric address, and the PE whose copy is meant. */
struct place {
    struct slot *slot;
    int pe;
};

/* Where to look for a key, after so many places were found taken by others. */
static struct place probe(uint64_t key, uint64_t misses)
{
    uint64_t hash = key * key * UINT64_C(0x9e3779b97f4a7c15) >> 24;
    uint64_t index = (hash + misses) % (SLOTS_PER_PE * (uint64_t)shmem_n_pes());
    return (struct place){&table[index % SLOTS_PER_PE], (int)(index / SLOTS_PER_PE)};
}

/* The table is never more than half full, so both searches end. */
static void add(uint64_t key, uint64_t amount)
{
    for (uint64_t misses = 0;; misses++) {
        struct place at = probe(key, misses);
        uint64_t found = shmem_atomic_compare_swap(&at.slot->key, EMPTY, key, at.pe);
        if (found == EMPTY || found == key) {
            shmem_atomic_add(&at.slot->count, amount, at.pe);
            return;
        }
    }
}

static uint64_t look_up(uint64_t key)
{
    for (uint64_t misses = 0;; misses++) {
        struct place at = probe(key, misses);
        struct slot found;
        shmem_getmem(&found, at.slot, sizeof found, at.pe);
        if (found.key == EMPTY || found.key == key)
            return found.count;
    }
}

int main(void)
{
    static long my_errors;
    static long errors;

    shmem_init();
    uint64_t me = (uint64_t)shmem_my_pe();
    uint64_t pes = (uint64_t)shmem_n_pes();

    /* All PEs race to insert the same keys. */
    for (uint64_t key = 1; key <= KEYS; key++)
        add(key, key + me);
    shmem_barrier_all();

    /* They share out the checking, which includes as many keys that nobody inserted. */
    for (uint64_t key = 1 + me; key <= 2 * (uint64_t)KEYS; key += pes)
        my_errors += look_up(key) != (key <= KEYS ? key * pes + pes * (pes - 1) / 2 : 0);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &errors, &my_errors, 1);

    if (me == 0)
        printf("%d PEs counted %d keys: %s\n", shmem_n_pes(), KEYS, errors ? "WRONG" : "correct");
    shmem_finalize();
    return errors != 0;
}
