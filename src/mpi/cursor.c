/* The cursors that walk through layouts. Where the innermost loops are short, as in an array of
 * structs, the loops are interchanged: a step then takes one field from each of many structs. */
#include "mpi/cursor.h"

enum {
    TILE_SIZE = 4096, /* the data whose loops are interchanged at once, so that it stays cached */
    SHORT_STEP = 3,   /* blocks: so few are quicker in a list */
    LIST_LENGTH = 128,
    STEPS_BETWEEN_SEARCHES = 16
};

/* A loop in progress. It has `left` iterations to go, including the current one at `at`. */
struct frame {
    uintptr_t at;
    ptrdiff_t stride;
    size_t size, left;
    const struct loop *body, *next, *end; /* `body` is NULL in a loop of blocks */
};

struct cursor {
    const struct loop *loops;
    struct frame *outermost, *innermost;
    size_t used; /* of the current block */
};

/* The next `size` bytes of data recur `count` times, at a constant stride in each buffer. */
struct tile {
    size_t size, count;
    ptrdiff_t strides[MOST_BUFFERS];
};

static ALWAYS_INLINE struct frame frame_of(const struct loop *loops, const struct loop *loop,
                                           uintptr_t base)
{
    const struct loop *body = loop->parts > 0 ? loops + loop->first : NULL;
    return (struct frame){
        base + (uintptr_t)loop->offset,  loop->stride, loop->size, loop->count, body, body,
        body ? body + loop->parts : NULL};
}

static ALWAYS_INLINE struct cursor cursor_start(const struct buffer *buffer, struct frame *frames)
{
    const struct layout *layout = buffer->layout;
    const struct loop *root = &layout->shape.loop;
    struct loop all = *root;
    if (loop_extend(&all, buffer->count, layout->extent))
        *frames = frame_of(layout->loops.items, &all, buffer->base);
    else
        *frames = (struct frame){buffer->base, layout->extent, layout->size, buffer->count,
                                 root,         root,           root + 1};
    return (struct cursor){layout->loops.items, frames, frames, 0};
}

/* Leaves the loops that have ended, and enters others, until a block is next. */
static ALWAYS_INLINE void cursor_refill(struct cursor *cursor)
{
    struct frame *frame = cursor->innermost;
    while (frame->left == 0 || frame->body) {
        if (frame->left == 0) {
            frame--;
        } else if (frame->next == frame->end) {
            frame->next = frame->body;
            frame->at += (uintptr_t)frame->stride;
            frame->left--;
        } else {
            frame[1] = frame_of(cursor->loops, frame->next++, frame->at);
            frame++;
        }
    }
    cursor->innermost = frame;
}

/* Sizes the largest step of at most `left` bytes, which is not zero. */
static ALWAYS_INLINE void plan_step(struct cursor *cursors, size_t count, size_t left,
                                    struct step *step)
{
    size_t block = left;
    size_t blocks = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        cursor_refill(&cursors[i]);
        block = min_size(block, cursors[i].innermost->size - cursors[i].used);
    }
    for (size_t i = 0; i < count; i++)
        if (cursors[i].innermost->size == block)
            blocks = min_size(blocks, cursors[i].innermost->left);
    size_t room = left;
    for (size_t i = 0; i < count; i++)
        if (cursors[i].innermost->size != block)
            room = min_size(room, cursors[i].innermost->size - cursors[i].used);
    step->block = block;
    step->count = blocks != SIZE_MAX && blocks * block <= room ? blocks : room / block;
}

static ALWAYS_INLINE void take_step(struct cursor *cursors, size_t count, struct step *step)
{
    for (size_t i = 0; i < count; i++) {
        struct cursor *cursor = &cursors[i];
        struct frame *frame = cursor->innermost;
        size_t finished = step->count;
        step->places[i] = (struct place){frame->at + cursor->used, frame->stride};
        if (frame->size != step->block) {
            step->places[i].stride = (ptrdiff_t)step->block;
            cursor->used += step->block * step->count;
            finished = cursor->used == frame->size;
            if (finished)
                cursor->used = 0;
        }
        frame->left -= finished;
        frame->at += finished * (uintptr_t)frame->stride;
    }
}

/* How often the next `size` bytes recur: by the loop `*by`, or within one block if that is NULL. A
 * loop's last iteration does not count, since the cursor may be in the middle of the first. */
static size_t count_recurrences(const struct cursor *cursor, size_t size, struct frame **by)
{
    size_t most = (cursor->innermost->size - cursor->used) / size;
    *by = NULL;
    for (struct frame *frame = cursor->outermost; frame <= cursor->innermost; frame++) {
        size_t iterations = size / frame->size;
        size_t count =
            iterations > 0 && size % frame->size == 0 ? (frame->left - 1) / iterations : 0;
        if (count > most) {
            most = count;
            *by = frame;
        }
    }
    return most;
}

/* Tries the size of each loop in progress, and returns the tile that recurs most often. */
static struct tile find_tile(const struct cursor *cursors, size_t count, size_t left)
{
    struct tile best = {0};
    for (const struct cursor *cursor = cursors; cursor < cursors + count; cursor++) {
        for (struct frame *frame = cursor->outermost; frame <= cursor->innermost; frame++) {
            struct frame *by;
            size_t times = frame->left > 2 ? min_size(left, TILE_SIZE) / frame->size : 0;
            for (size_t i = 0; i < count && times > best.count; i++)
                times = min_size(times, count_recurrences(&cursors[i], frame->size, &by));
            if (times > best.count)
                best = (struct tile){.size = frame->size, .count = times};
        }
    }
    return best;
}

/* Moves to the tile's last recurrence, and returns the stride between them. */
static ptrdiff_t skip_to_last(struct cursor *cursor, const struct tile *tile)
{
    struct frame *by;
    count_recurrences(cursor, tile->size, &by);
    if (!by) {
        cursor->used += (tile->count - 1) * tile->size;
        return (ptrdiff_t)tile->size;
    }
    size_t iterations = tile->size / by->size;
    ptrdiff_t stride = (ptrdiff_t)iterations * by->stride;
    by->left -= (tile->count - 1) * iterations;
    for (; by <= cursor->innermost; by++)
        by->at += (tile->count - 1) * (uintptr_t)stride;
    return stride;
}

/* Walks through one recurrence. Each of its steps and the tile are two nested loops, of which the
 * longer becomes the inner one. */
static int walk_tile(struct cursor *cursors, size_t count, struct tile *tile,
                     const struct visitor *visitor)
{
    for (size_t i = 0; i < count; i++)
        tile->strides[i] = skip_to_last(&cursors[i], tile);
    struct step step = {0};
    for (size_t left = tile->size; left > 0; left -= step.block * step.count) {
        plan_step(cursors, count, left, &step);
        take_step(cursors, count, &step);
        bool interchanges = step.count < tile->count;
        struct step inner = {.block = step.block, .count = max_size(step.count, tile->count)};
        for (size_t outer = 0; outer < min_size(step.count, tile->count); outer++) {
            for (size_t i = 0; i < count; i++) {
                struct place own = step.places[i];
                uintptr_t first = own.at - (tile->count - 1) * (uintptr_t)tile->strides[i];
                inner.places[i] = (struct place){
                    first + outer * (uintptr_t)(interchanges ? own.stride : tile->strides[i]),
                    interchanges ? tile->strides[i] : own.stride};
            }
            REQUIRE(visitor->step(&inner, visitor->argument));
        }
    }
    return MPI_SUCCESS;
}

/* Like cursor_refill, for a copy of the innermost frame that can stay in registers. */
static ALWAYS_INLINE void refill_copy(struct cursor *cursor, struct frame *copy)
{
    if (copy->left > 0)
        return;
    struct frame *outer = cursor->innermost - 1;
    if (LIKELY(outer->next != outer->end && outer->next->parts == 0)) {
        const struct loop *loop = outer->next++;
        *copy = (struct frame){
            .at = outer->at + (uintptr_t)loop->offset, loop->stride, loop->size, loop->count};
        return;
    }
    cursor->innermost->left = 0;
    cursor_refill(cursor);
    *copy = *cursor->innermost;
}

/* Returns where the next `size` bytes of the current block are, and passes them. */
static ALWAYS_INLINE uintptr_t take_bytes(struct frame *frame, size_t *used, size_t size)
{
    uintptr_t at = frame->at + *used;
    *used += size;
    if (*used == frame->size) {
        *used = 0;
        frame->left--;
        frame->at += (uintptr_t)frame->stride;
    }
    return at;
}

static NOINLINE int walk_list(struct cursor cursors[2], size_t *left, const struct visitor *visitor)
{
    far_piece pieces[LIST_LENGTH];
    far_piece *piece = pieces;
    struct frame first = *cursors[0].innermost;
    struct frame second = *cursors[1].innermost;
    size_t first_used = cursors[0].used;
    size_t second_used = cursors[1].used;
    size_t rest = *left;
    for (; piece < pieces + LIST_LENGTH && rest > 0; piece++) {
        refill_copy(&cursors[0], &first);
        refill_copy(&cursors[1], &second);
        size_t size = min_size(rest, min_size(first.size - first_used, second.size - second_used));
        piece->offset = take_bytes(&first, &first_used, size);
        piece->local = (void *)take_bytes(&second, &second_used, size);
        piece->size = size;
        rest -= size;
    }
    *cursors[0].innermost = first;
    *cursors[1].innermost = second;
    cursors[0].used = first_used;
    cursors[1].used = second_used;
    *left = rest;
    return visitor->list(pieces, (size_t)(piece - pieces), visitor->argument);
}

static ALWAYS_INLINE int walk(struct cursor *cursors, size_t count, size_t left,
                              const struct visitor *visitor)
{
    struct step step = {0};
    for (size_t until_search = 0; left > 0;) {
        plan_step(cursors, count, left, &step);
        bool is_last = step.block * step.count == left;
        if (step.count < LONG_STEP && !is_last && until_search-- == 0) {
            struct tile tile = find_tile(cursors, count, left);
            until_search = tile.count > step.count ? 0 : STEPS_BETWEEN_SEARCHES;
            if (tile.count > step.count) {
                REQUIRE(walk_tile(cursors, count, &tile, visitor));
                left -= tile.size * tile.count;
                continue;
            }
        }
        if (count == 2 && step.count <= SHORT_STEP && !is_last && visitor->list) {
            REQUIRE(walk_list(cursors, &left, visitor));
            until_search = 0;
            continue;
        }
        take_step(cursors, count, &step);
        REQUIRE(visitor->step(&step, visitor->argument));
        left -= step.block * step.count;
    }
    return MPI_SUCCESS;
}

static int pass_over(const struct step *step, const void *argument)
{
    (void)step, (void)argument;
    return MPI_SUCCESS;
}

static NOINLINE int walk_any(struct cursor *cursors, size_t count, size_t size,
                             const struct visitor *visitor)
{
    return walk(cursors, count, size, visitor);
}

int buffers_walk(const struct buffer *const buffers[MOST_BUFFERS], size_t from, size_t to,
                 const struct visitor *visitor)
{
    struct cursor cursors[MOST_BUFFERS];
    size_t count = 0;
    if (from == to)
        return MPI_SUCCESS;
    /* The frames need less stack than the recursion that decoded the datatype did. */
    for (; count < MOST_BUFFERS && buffers[count]; count++)
        cursors[count] = cursor_start(
            buffers[count],
            __builtin_alloca((buffers[count]->layout->shape.depth + 2) * sizeof(struct frame)));
    if (from > 0)
        walk_any(cursors, count, from, &(struct visitor){.step = pass_over});
    return count == 2 ? walk(cursors, 2, to - from, visitor)
                      : walk_any(cursors, count, to - from, visitor);
}
