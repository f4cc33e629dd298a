/* A sparse array, indexed by process, that costs memory only around the entries in use. Entries
 * start as zeros and never move. Every call but sparse_free is thread-safe and takes no lock. All
 * of it is inline, so that a module can use it too. */
#ifndef FARSIDE_BASE_SPARSE_H
#define FARSIDE_BASE_SPARSE_H

#include "base/compiler.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A radix tree, whose leaves hold the entries themselves. */
enum { SPARSE_LEAF_BITS = 4, SPARSE_LEAF = 1 << SPARSE_LEAF_BITS };
enum { SPARSE_BRANCH_BITS = 6, SPARSE_BRANCH = 1 << SPARSE_BRANCH_BITS };

struct sparse {
    void *_Atomic root;
    size_t entry_size;
    int count;
    int bits; /* of an index that the root covers */
};

/* Allocates nothing. Indices run from 0 to count - 1. */
static inline void sparse_init(struct sparse *array, int count, size_t entry_size)
{
    atomic_init(&array->root, NULL);
    array->entry_size = entry_size;
    array->count = count;
    for (array->bits = SPARSE_LEAF_BITS; (int64_t)1 << array->bits < count;)
        array->bits += SPARSE_BRANCH_BITS;
}

static inline void *_Atomic *sparse_child(void *branch, int index, int bits)
{
    return (void *_Atomic *)branch + (index >> bits) % SPARSE_BRANCH;
}

/* Returns the leaf of `index`, or NULL with the index bits that the missing subtree would cover.
 * Acquire pairs with the exchange in sparse_make. */
static inline char *sparse_descend(const struct sparse *array, int index, int *bits)
{
    void *node = atomic_load_explicit(&array->root, memory_order_acquire);
    for (*bits = array->bits; node && *bits > SPARSE_LEAF_BITS;) {
        *bits -= SPARSE_BRANCH_BITS;
        node = atomic_load_explicit(sparse_child(node, index, *bits), memory_order_acquire);
    }
    return node;
}

/* Returns NULL only for an entry that nobody has made. It may return such an entry too, as zeros.
 */
static inline void *sparse_find(const struct sparse *array, int index)
{
    int bits;
    char *leaf = sparse_descend(array, index, &bits);
    return leaf ? leaf + (size_t)index % SPARSE_LEAF * array->entry_size : NULL;
}

/* For an array of pointers: the entry itself, or NULL. */
static inline void *sparse_find_pointer(const struct sparse *array, int index)
{
    int bits;
    void **leaf = (void **)(void *)sparse_descend(array, index, &bits);
    return leaf ? leaf[(size_t)index % SPARSE_LEAF] : NULL;
}

static __attribute__((unused)) COLD void *sparse_make(struct sparse *array, int index,
                                                      void *(*allocate)(size_t))
{
    void *_Atomic *slot = &array->root;
    for (int bits = array->bits;; bits -= SPARSE_BRANCH_BITS) {
        bool is_leaf = bits == SPARSE_LEAF_BITS;
        void *node = atomic_load(slot);
        if (!node) {
            size_t size = is_leaf ? SPARSE_LEAF * array->entry_size : SPARSE_BRANCH * sizeof *slot;
            void *made = allocate(size);
            if (!made)
                return NULL;
            if (atomic_compare_exchange_strong(slot, &node, memset(made, 0, size)))
                node = made;
            else
                free(made);
        }
        if (is_leaf)
            return sparse_find(array, index);
        slot = sparse_child(node, index, bits - SPARSE_BRANCH_BITS);
    }
}

/* Makes the entry if need be. `allocate` is malloc or allocate_or_wait; NULL means that it failed.
 */
static inline void *sparse_get(struct sparse *array, int index, void *(*allocate)(size_t))
{
    void *entry = sparse_find(array, index);
    return LIKELY(entry) ? entry : sparse_make(array, index, allocate);
}

/* Returns the lowest index from `from` on that sparse_find has an entry for, or -1. */
static inline int sparse_next(const struct sparse *array, int from)
{
    int bits;
    for (int64_t index = from; index < array->count; index = ((index >> bits) + 1) << bits)
        if (sparse_descend(array, (int)index, &bits))
            return (int)index;
    return -1;
}

#define SPARSE_EACH(index, array) \
    for (int index = sparse_next(array, 0); (index) >= 0; (index) = sparse_next(array, (index) + 1))

// NOLINTNEXTLINE(misc-no-recursion): the tree has at most six levels
static inline void sparse_free_subtree(void *node, int bits)
{
    for (int i = 0; node && bits > SPARSE_LEAF_BITS && i < SPARSE_BRANCH; i++)
        sparse_free_subtree(atomic_load(sparse_child(node, i, 0)), bits - SPARSE_BRANCH_BITS);
    free(node);
}

/* Leaves the array empty. It may also be given an array that is all zeros. */
static inline void sparse_free(struct sparse *array)
{
    sparse_free_subtree(atomic_exchange(&array->root, NULL), array->bits);
}

#endif
