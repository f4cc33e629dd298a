/* Hands out ranges of offsets: the lowest that fits, in logarithmic time. The same requests get the
 * same answers in every process. Sizes and alignments are multiples of ARENA_GRAIN. */
#ifndef FARSIDE_MEMORY_ARENA_H
#define FARSIDE_MEMORY_ARENA_H

#include "base/compiler.h"

/* A cache line, so that no two blocks share one. */
enum { ARENA_GRAIN = 64 };

/* Initialise it to zero, except for the capacity. */
struct arena {
    size_t capacity;
    struct block *root, *spare;
};

struct extent {
    size_t start, end;
};

/* Preallocates a block's record, so that the next arena_take cannot fail in only one process. */
bool arena_prepare(struct arena *arena);
/* `size` is not zero, and neither it nor `alignment` exceeds the capacity. */
bool arena_take(struct arena *arena, size_t size, size_t alignment, size_t *offset);
/* The size of the block that starts at `offset`, or zero if none does. */
size_t arena_size_at(const struct arena *arena, size_t offset);
/* Changes a block's size where it is. Shrinking always succeeds. */
bool arena_resize(struct arena *arena, size_t offset, size_t size);
void arena_give(struct arena *arena, size_t offset);
/* The whole free extent around `offset`, or the next one if `offset` is in a block. */
struct extent arena_gap_at(const struct arena *arena, size_t offset);
/* The end of the last block. */
size_t arena_top(const struct arena *arena);
void arena_clear(struct arena *arena);

#endif
