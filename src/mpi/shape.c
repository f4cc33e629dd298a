/* Building shapes. A part is wrapped in a loop or listed, and never copied for each repetition.
 * Loops that continue each other are merged, so a regular type of any size stays one loop. */
#include "mpi/shape.h"

#include <stdlib.h>

static COLD int refuse_size(void)
{
    return refuse(MPI_ERR_TYPE, "a datatype is larger than any memory");
}

static int enlarge(struct loops *loops)
{
    size_t room = max_size(2 * loops->room, 4);
    struct loop *items =
        room <= UINT32_MAX ? reallocarray(loops->items, room, sizeof *items) : NULL;
    if (!items)
        return refuse_memory("a datatype's layout");
    loops->items = items;
    loops->room = room;
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int append(struct loops *loops, struct loop loop)
{
    if (UNLIKELY(loops->count == loops->room))
        REQUIRE(enlarge(loops));
    loops->items[loops->count++] = loop;
    return MPI_SUCCESS;
}

int shape_repeat(struct loops *loops, struct shape *shape, MPI_Count offset, MPI_Count count,
                 MPI_Count stride)
{
    struct loop *loop = &shape->loop;
    size_t size = loop->size * loop->count;
    ptrdiff_t total;
    ptrdiff_t reach;
    ptrdiff_t last;
    ptrdiff_t lowest;
    ptrdiff_t end;
    if (size == 0 || count <= 0) {
        *shape = (struct shape){0};
        return MPI_SUCCESS;
    }
    if (__builtin_mul_overflow(size, count, &total) ||
        __builtin_mul_overflow(count - 1, stride, &reach) ||
        __builtin_add_overflow(reach, offset, &last) ||
        __builtin_add_overflow(shape->lowest, reach < 0 ? last : offset, &lowest) ||
        __builtin_add_overflow(shape->end, reach < 0 ? offset : last, &end))
        return refuse_size();
    shape->lowest = lowest;
    shape->end = end;
    if (count > 1)
        shape->distances |= (size_t)stride;
    if (!loop_extend(loop, (size_t)count, stride)) {
        REQUIRE(append(loops, *loop));
        *loop = (struct loop){0, stride, size, (size_t)count, (uint32_t)loops->count - 1, 1};
        shape->depth++;
    }
    loop->offset += offset;
    return MPI_SUCCESS;
}

static ALWAYS_INLINE bool try_to_join(struct loop *last, const struct loop *next)
{
    size_t distance = (size_t)next->offset - (size_t)last->offset;
    if (last->parts != next->parts || last->first != next->first)
        return false;
    if (last->parts == 0 && last->count == 1 && next->count == 1 && distance == last->size) {
        last->size += next->size;
        return true;
    }
    ptrdiff_t stride = last->count > 1 ? last->stride : (ptrdiff_t)distance;
    if (last->size != next->size || (next->count > 1 && next->stride != stride) ||
        distance != last->count * (size_t)stride)
        return false;
    last->stride = stride;
    last->count += next->count;
    return true;
}

int sequence_add(struct sequence *sequence, const struct shape *shape)
{
    struct shape *all = &sequence->all;
    struct loops *members = &sequence->members;
    if (shape->loop.size == 0)
        return MPI_SUCCESS;
    if (members->count == 0)
        all->lowest = shape->lowest, all->end = shape->end;
    all->distances |= shape->distances | ((size_t)shape->lowest - (size_t)all->lowest);
    all->lowest = shape->lowest < all->lowest ? shape->lowest : all->lowest;
    all->end = shape->end > all->end ? shape->end : all->end;
    all->depth = max_size(all->depth, shape->depth);
    all->loop.size += shape->loop.size * shape->loop.count;
    if (all->loop.size > PTRDIFF_MAX)
        return refuse_size();
    if (members->count > 0 && try_to_join(&members->items[members->count - 1], &shape->loop))
        return MPI_SUCCESS;
    return append(members, shape->loop);
}

int sequence_add_repeated(struct loops *loops, struct sequence *sequence, struct shape shape,
                          MPI_Count offset, MPI_Count count, MPI_Count stride)
{
    REQUIRE(shape_repeat(loops, &shape, offset, count, stride));
    return sequence_add(sequence, &shape);
}

int sequence_end(struct loops *loops, struct sequence *sequence, int error, struct shape *shape)
{
    struct loops members = sequence->members;
    *shape = sequence->all;
    if (members.count == 1) {
        shape->loop = members.items[0];
    } else if (members.count > 1 && error == MPI_SUCCESS) {
        shape->loop.count = 1;
        shape->loop.first = (uint32_t)loops->count;
        shape->loop.parts = (uint32_t)members.count;
        shape->depth++;
        if (!loops->items) {
            *loops = members;
            return MPI_SUCCESS;
        }
        for (size_t i = 0; i < members.count && error == MPI_SUCCESS; i++)
            error = append(loops, members.items[i]);
    }
    free(members.items);
    return error;
}

/* For a part that is one block with no gap. Programs make such types with an entry for each
 * element, so this loop keeps its state in registers. */
static int sequence_add_blocks(struct sequence *sequence, struct loop block,
                               const struct entries *entries)
{
    struct loop last = {0};
    ptrdiff_t lowest = PTRDIFF_MAX;
    ptrdiff_t highest = PTRDIFF_MIN;
    ptrdiff_t total = 0;
    size_t distances = 0;
    for (size_t i = 0, count = entries->count; i < count; i++) {
        ptrdiff_t offset;
        ptrdiff_t size;
        ptrdiff_t end;
        if (UNLIKELY(__builtin_mul_overflow(entries->places[i], entries->unit, &offset) ||
                     __builtin_add_overflow(offset, block.offset, &offset) ||
                     __builtin_mul_overflow(entries->lengths[i * entries->length_step],
                                            (ptrdiff_t)block.size, &size) ||
                     __builtin_add_overflow(offset, size, &end) ||
                     __builtin_add_overflow(total, size, &total)))
            return refuse_size();
        if (size == 0)
            continue;
        struct loop next = {.offset = offset, .size = (size_t)size, .count = 1};
        lowest = offset < lowest ? offset : lowest;
        highest = end > highest ? end : highest;
        if (last.count > 0) {
            distances |= (size_t)offset - (size_t)last.offset;
            if (try_to_join(&last, &next))
                continue;
            REQUIRE(append(&sequence->members, last));
        }
        last = next;
    }
    if (last.count == 0)
        return MPI_SUCCESS;
    sequence->all = (struct shape){{.size = (size_t)total}, lowest, highest, distances, 0};
    return append(&sequence->members, last);
}

int shape_index(struct loops *loops, struct shape *shape, MPI_Count extent,
                const struct entries *entries)
{
    struct loop own = shape->loop;
    struct sequence sequence = {0};
    if (own.parts == 0 && own.count == 1 && (MPI_Count)own.size == extent)
        return sequence_end(loops, &sequence, sequence_add_blocks(&sequence, own, entries), shape);
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < entries->count && error == MPI_SUCCESS; i++)
        error = sequence_add_repeated(loops, &sequence, *shape, entries->places[i] * entries->unit,
                                      entries->lengths[i * entries->length_step], extent);
    return sequence_end(loops, &sequence, error, shape);
}
