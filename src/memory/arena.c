/* The blocks in use form a treap, ordered by offset. Each knows the widest gap between the blocks
 * of its subtree, so free space needs no records and never has to be merged. */
#include "memory/arena.h"
#include "base/hash.h"
#include <stdlib.h>

struct block {
    size_t start, end;
    size_t low, high, widest_gap; /* of the subtree */
    struct block *left, *right;
};

/* Scrambles the offset, which keeps the depth logarithmic whatever the order of requests. */
static uint64_t priority(const struct block *block)
{
    uint64_t bits = block->start;
    for (int round = 0; round < 2; round++)
        bits = (bits ^ bits >> 32) * HASH_MULTIPLIER;
    return bits;
}

static struct block *summarise(struct block *block)
{
    const struct block *left = block->left;
    const struct block *right = block->right;
    block->low = left ? left->low : block->start;
    block->high = right ? right->high : block->end;
    block->widest_gap = max_size(left ? max_size(left->widest_gap, block->start - left->high) : 0,
                                 right ? max_size(right->widest_gap, right->low - block->end) : 0);
    return block;
}

/* Every block of `left` lies before every block of `right`. */
static struct block *join(struct block *left, struct block *right)
{
    if (!left || !right)
        return left ? left : right;
    if (priority(left) > priority(right)) {
        left->right = join(left->right, right);
        return summarise(left);
    }
    right->left = join(left, right->left);
    return summarise(right);
}

/* Takes the tree apart into the blocks before `offset`, any at it, and those after it. */
static struct block *split(struct block *tree, size_t offset, struct block **before,
                           struct block **after)
{
    struct block *found = tree;
    if (!tree) {
        *before = *after = NULL;
        return NULL;
    }
    if (tree->start < offset) {
        found = split(tree->right, offset, &tree->right, after);
        *before = tree;
    } else if (tree->start > offset) {
        found = split(tree->left, offset, before, &tree->left);
        *after = tree;
    } else {
        *before = tree->left;
        *after = tree->right;
        tree->left = tree->right = NULL;
    }
    summarise(tree);
    return found;
}

static void free_tree(struct block *tree)
{
    if (tree) {
        free_tree(tree->left);
        free_tree(tree->right);
        free(tree);
    }
}

static void insert(struct arena *arena, struct block *block)
{
    struct block *before;
    struct block *after;
    split(arena->root, block->start, &before, &after);
    arena->root = join(join(before, summarise(block)), after);
}

static struct block *extract(struct arena *arena, size_t offset)
{
    struct block *before;
    struct block *after;
    struct block *block = split(arena->root, offset, &before, &after);
    arena->root = join(before, after);
    return block;
}

/* The start of the first gap between blocks that is as wide as `size`, or else the top. */
static size_t first_gap(const struct block *tree, size_t size)
{
    if (tree->widest_gap < size)
        return tree->high;
    for (;;) {
        const struct block *left = tree->left;
        if (left && left->widest_gap >= size)
            tree = left;
        else if (left && tree->start - left->high >= size)
            return left->high;
        else if (!tree->right || tree->right->low - tree->end >= size)
            return tree->end;
        else
            tree = tree->right;
    }
}

bool arena_prepare(struct arena *arena)
{
    if (!arena->spare)
        arena->spare = malloc(sizeof *arena->spare);
    return arena->spare != NULL;
}

bool arena_take(struct arena *arena, size_t size, size_t alignment, size_t *offset)
{
    size_t start = 0;
    if (arena->root && arena->root->low < size) {
        /* The first gap of `size` bytes may be too small once aligned. If so, take the first that
         * also has room for any padding. */
        size_t gap = first_gap(arena->root, size);
        start = round_up(gap, alignment);
        if (start != gap && start + size > arena_gap_at(arena, gap).end)
            start = round_up(first_gap(arena->root, size + alignment - ARENA_GRAIN), alignment);
    }
    if (!range_fits(start, size, arena->capacity))
        return false;
    *arena->spare = (struct block){.start = start, .end = start + size};
    insert(arena, arena->spare);
    arena->spare = NULL;
    *offset = start;
    return true;
}

size_t arena_size_at(const struct arena *arena, size_t offset)
{
    const struct block *block = arena->root;
    while (block && block->start != offset)
        block = offset < block->start ? block->left : block->right;
    return block ? block->end - block->start : 0;
}

bool arena_resize(struct arena *arena, size_t offset, size_t size)
{
    struct block *block = extract(arena, offset);
    bool fits = range_fits(offset, size, arena_gap_at(arena, offset).end);
    if (fits)
        block->end = offset + size;
    insert(arena, block);
    return fits;
}

void arena_give(struct arena *arena, size_t offset)
{
    free(arena->spare);
    arena->spare = extract(arena, offset);
}

struct extent arena_gap_at(const struct arena *arena, size_t offset)
{
    struct extent gap = {0, arena->capacity};
    for (const struct block *block = arena->root; block;) {
        if (offset < block->start) {
            gap.end = block->start;
            block = block->left;
        } else {
            gap.start = block->end;
            block = block->right;
        }
    }
    return gap;
}

size_t arena_top(const struct arena *arena)
{
    return arena->root ? arena->root->high : 0;
}

void arena_clear(struct arena *arena)
{
    free_tree(arena->root);
    free(arena->spare);
    *arena = (struct arena){0};
}
