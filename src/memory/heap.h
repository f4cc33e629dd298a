/* A heap: blocks within one reservation of the pool. A block is charged when it is taken and backed
 * when it is touched, and keeps its pages after it is freed until the heap is trimmed. The records
 * are outside the pool, where a stray put cannot reach them. The caller does the locking. */
#ifndef FARSIDE_MEMORY_HEAP_H
#define FARSIDE_MEMORY_HEAP_H

#include "memory/arena.h"

/* For a symmetric heap, on which every member of a team makes the same calls. */
struct heap_team {
    /* Collective: an error if any member passes one. */
    int (*agree)(int status);
    /* These two do to the peers' heaps, as mapped here, what is done to this one. */
    bool (*set_accessible)(size_t size);
    void (*announce_change)(size_t offset, size_t size);
    /* Called with true before any pages are given back, and with false afterwards. */
    void (*on_trim)(bool begins);
};

struct heap {
    char *base;
    struct arena arena;
    const struct heap_team *team; /* NULL if the heap is this process's alone */
    bool is_essential;            /* commit accounting never refuses its blocks */
    char *chunks;                 /* the state of each chunk */
    size_t reach;                 /* every chunk from this one on is fresh */
    size_t accessible;            /* bytes beyond this are hidden from mlockall and core dumps */
    size_t charged;
    size_t kept; /* the part of `charged` that is free */
};

/* `capacity` and `alignment` are multiples of a huge page. */
int heap_open(struct heap *heap, size_t capacity, size_t alignment, const struct heap_team *team);
void heap_close(struct heap *heap);

enum { HEAP_FULL = 1 };

/* These return HEAP_FULL if the addresses do not suffice, and FAR_ERR_MEMORY if the memory does
 * not. Sizes are as arena.h asks, and arena_prepare comes before a take. */
int heap_take(struct heap *heap, size_t size, size_t alignment, size_t *offset);
int heap_resize(struct heap *heap, size_t offset, size_t size);
void heap_give(struct heap *heap, size_t offset);
/* Gives what is kept back to the system, and tells the registration caches. */
void heap_trim(struct heap *heap);

#endif
