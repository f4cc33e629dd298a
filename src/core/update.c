/* Updates under a target's lock, which may be of any width and are vectorised. */
#include "core/update.h"

enum { PIECE = 2048, LARGEST_GATHERED = 32 };

/* Threads wait for signals without the lock, so a word is written by one release store. */
static void store(char *element, const char *value, size_t size)
{
    uint64_t word;
    if (size == sizeof word && (uintptr_t)element % sizeof word == 0) {
        memcpy(&word, value, sizeof word);
        __atomic_store_n((uint64_t *)(void *)element, word, __ATOMIC_RELEASE);
    } else {
        copy_bytes(element, value, size);
    }
}

/* Part of a wide element may be a hot cell, which changes without the lock, so read whole words. */
static void load(char *value, const char *element, size_t size)
{
    uint64_t word;
    if (((uintptr_t)element | size) % sizeof word != 0) {
        copy_bytes(value, element, size);
        return;
    }
    for (size_t at = 0; at < size; at += sizeof word) {
        word = __atomic_load_n((const uint64_t *)(const void *)(element + at), __ATOMIC_RELAXED);
        memcpy(value + at, &word, sizeof word);
    }
}

static void update_one(char *element, const struct update *update, size_t size)
{
    char before[LARGEST_ELEMENT];
    char after[LARGEST_ELEMENT] = {0};
    load(before, element, size);
    if (update->expected ? memcmp(before, update->expected, size) == 0
                         : update->op == FAR_REPLACE) {
        store(element, update->operands, size);
    } else if (!update->expected && update->op != FAR_READ) {
        combine(after, before, update->operands, 1, update->type, update->op);
        store(element, after, size);
    }
    if (update->old)
        copy_bytes(update->old, before, size);
}

void update_alone(char *elements, const struct update *update, size_t size)
{
    size_t each = element_size(update->type);
    if (size == each) {
        update_one(elements, update, size);
    } else if (update->op == FAR_READ) {
        if (update->old)
            copy_bytes(update->old, elements, size);
    } else if (!update->old) {
        combine(elements, elements, update->operands, size / each, update->type, update->op);
    } else {
        for (size_t at = 0; at < size; at += PIECE) {
            char before[PIECE];
            size_t part = min_size(PIECE, size - at);
            memcpy(before, elements + at, part);
            combine(elements + at, before, update->operands + at, part / each, update->type,
                    update->op);
            memcpy(update->old + at, before, part);
        }
    }
}

/* How many of the bytes at `offset` come before the first hot cell among them. */
static size_t bytes_before_hot(struct region_header *header, size_t offset, size_t size)
{
    for (int i = 0; i < HOT_CELLS && header->has_hot_cells; i++) {
        uint64_t end = atomic_load_explicit(&header->hot_cells[i], memory_order_relaxed);
        if (end > offset)
            size = min_size(size, end - offset > CELL ? end - offset - CELL : 0);
    }
    return size;
}

void update_locked(struct region_header *header, size_t offset, char *elements,
                   const struct update *update, size_t size)
{
    if (!update_can_be_lock_free(elements, update->type)) {
        update_alone(elements, update, size);
        return;
    }
    struct update rest = *update;
    for (size_t at = 0, part; at < size; at += part) {
        part = bytes_before_hot(header, offset + at, size - at);
        if (part > 0) {
            update_alone(elements + at, &rest, part);
        } else {
            part = min_size(size - at, CELL - (uintptr_t)(elements + at) % CELL);
            update_lock_free(elements + at, &rest, part);
        }
        update_advance(&rest, part);
    }
    if (size == element_size(update->type))
        cell_count_update(header, cell_of(offset, elements));
}

/* Small blocks fill no vector, so they are gathered first, and scattered afterwards. */
static void update_gathered(char *first, const struct update *update,
                            const struct update_strides *strides)
{
    const far_strides *blocks = &strides->blocks;
    size_t block = blocks->block;
    ptrdiff_t packed = (ptrdiff_t)block;
    for (size_t done = 0, count; done < blocks->count; done += count) {
        char before[PIECE];
        char after[PIECE];
        char *elements = first + (ptrdiff_t)done * blocks->remote_stride;
        struct update rest = update_from_block(*update, strides, done);
        count = min_size(blocks->count - done, PIECE / block);
        copy_strided(before, packed, elements, blocks->remote_stride, block, count);
        if (rest.op != FAR_READ) {
            copy_strided(after, packed, rest.operands, blocks->local_stride, block, count);
            combine(after, before, after, count * block / element_size(rest.type), rest.type,
                    rest.op);
            copy_strided(elements, blocks->remote_stride, after, packed, block, count);
        }
        if (rest.old)
            copy_strided(rest.old, strides->old_stride, before, packed, block, count);
    }
}

static bool may_have_hot_cell(struct region_header *header, size_t offset,
                              const far_strides *blocks)
{
    size_t lowest;
    size_t extent;
    return header->has_hot_cells && (!strides_extent(offset, blocks->remote_stride, blocks->block,
                                                     blocks->count, &lowest, &extent) ||
                                     bytes_before_hot(header, lowest, extent) < extent);
}

void update_blocks(struct region_header *header, size_t offset, char *first,
                   const struct update *update, const struct update_strides *strides)
{
    const far_strides *blocks = &strides->blocks;
    size_t block = blocks->block;
    if (header && !may_have_hot_cell(header, offset, blocks)) {
        if (block <= LARGEST_GATHERED && stride_magnitude(blocks->remote_stride) >= block) {
            update_gathered(first, update, strides);
            return;
        }
        if (!update->old && update->op != FAR_READ) {
            combine_strided(first, blocks->remote_stride, update->operands, blocks->local_stride,
                            block, blocks->count, update->type, update->op);
            return;
        }
    }
    for (size_t i = 0; i < blocks->count; i++) {
        struct update one = update_from_block(*update, strides, i);
        ptrdiff_t distance = (ptrdiff_t)i * blocks->remote_stride;
        if (header)
            update_locked(header, offset + (size_t)distance, first + distance, &one, block);
        else
            update_lock_free(first + distance, &one, block);
    }
}

void update_pieces(struct region_header *header, size_t lowest, size_t extent, char *mapped,
                   far_type type, far_op op, const far_piece *pieces, size_t count)
{
    bool has_hot_cell = bytes_before_hot(header, lowest, extent) < extent;
    int size_bits = __builtin_ctzl(element_size(type));
    for (const far_piece *piece = pieces; piece < pieces + count; piece++) {
        char *elements = mapped + (piece->offset - lowest);
        if (has_hot_cell)
            update_locked(header, piece->offset, elements,
                          &(struct update){type, op, piece->local, NULL, NULL}, piece->size);
        else
            combine(elements, elements, piece->local, piece->size >> size_bits, type, op);
    }
}
