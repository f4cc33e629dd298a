/* Reductions and scans on one node. Short vectors are combined from the outboxes. A long vector is
 * cut into slices, and each member combines one, directly from all sources into all
 * destinations. */
#include "base/kernels.h"
#include "collective/bounce.h"
#include "collective/node.h"
#include "memory/pool.h"
#include <stdlib.h>

enum {
    BLOCK = 4096,          /* a partial result, which stays in the first-level cache */
    SHORTEST_SLICE = 1024, /* a shorter slice does not repay mapping every member's buffers */
    SLICE_UNIT = 64,       /* elements; slices then share no cache line of aligned buffers */
    LOANS_ON_STACK = 32,
};

/* Addresses in the member's pool. `destination` is zero if it wants no result. */
struct offer {
    uint64_t source, destination;
    bool staged;
};

/* A slice of one member's buffers, as mapped here. */
struct loan {
    const char *source;
    char *destination;
};

static void copy_unless_same(void *to, const void *from, size_t size)
{
    if (to != from)
        copy_bytes(to, from, size);
}

static const char *operand_of(const struct node_area *area, int local_rank, const char *own,
                              size_t size)
{
    return local_rank == area->local_rank ? own : node_area_outbox(area, local_rank, 0, size);
}

/* Combines the outboxes of the first `local_size` members into `to`. `own` has the same bytes as
 * this member's. */
static int fold_outboxes(const struct node_area *area, const struct fold *fold, const char *own,
                         size_t size, int local_size, char *to)
{
    for (int local_rank = 0; node_area_counts_arrivals(area) && local_rank < local_size;
         local_rank++)
        TRY(node_area_check(area, local_rank));
    const char *so_far = operand_of(area, 0, own, size);
    if (local_size == 0)
        memset(to, 0, size);
    else if (local_size == 1)
        copy_bytes(to, so_far, size);
    for (int local_rank = 1; local_rank < local_size; local_rank++) {
        combine(to, so_far, operand_of(area, local_rank, own, size), fold->count, fold->type,
                fold->op);
        so_far = to;
    }
    return FAR_OK;
}

static int fold_children(const struct node_area *area, const struct fold *fold, size_t size,
                         int counter)
{
    char *to = node_area_outbox(area, counter, 0, size);
    const char *so_far = NULL;
    for (int child = area->tree[counter].first_child; child != NO_VERTEX;
         child = area->tree[child].next_sibling) {
        TRY(node_area_check(area, child));
        const char *part = node_area_outbox(area, child, 0, size);
        if (so_far)
            combine(to, so_far, part, fold->count, fold->type, fold->op);
        so_far = so_far ? to : part;
    }
    return FAR_OK;
}

/* With many members, the last to arrive at each counter combines what lies below it. The order
 * would change a floating-point result, so that is combined only at the root, in rank order. */
static int fold_up_tree(struct node_area *area, const struct fold *fold, const char *own,
                        size_t size)
{
    int root = area->local_size;
    char *total = node_area_outbox(area, root, 0, size);
    int vertex = area->local_rank;
    node_area_publish(area, vertex);
    while ((vertex = node_area_climb(area, vertex)) != NO_VERTEX) {
        if (element_is_integer(fold->type))
            TRY(fold_children(area, fold, size, vertex));
        else if (vertex == root)
            TRY(fold_outboxes(area, fold, own, size, area->local_size, total));
        else
            continue;
        node_area_publish(area, vertex);
    }
    if (fold->kind == FOLD_TO_FIRST && area->local_rank != 0) {
        node_area_wake(area);
        return FAR_OK;
    }
    TRY(node_area_wait_all(area));
    copy_bytes(fold->destination, total, size);
    return FAR_OK;
}

static int fold_short(struct node_area *area, const struct fold *fold, size_t size)
{
    /* The source cannot stand in for this copy: another process may update it meanwhile, and all
     * members must get the same result. */
    _Alignas(CACHE_PAIR) char own[LARGEST_SPILL];
    TRY(node_area_begin(area));
    copy_bytes(own, fold->source, size);
    copy_bytes(node_area_outbox(area, area->local_rank, 0, size), own, size);
    if (node_area_counts_arrivals(area) &&
        (fold->kind == FOLD_TO_ALL || fold->kind == FOLD_TO_FIRST))
        return fold_up_tree(area, fold, own, size);
    node_area_arrive(area);
    if (fold->kind == FOLD_TO_FIRST && area->local_rank != 0) {
        node_area_wake(area);
        return FAR_OK;
    }
    TRY(node_area_wait_all(area));
    int local_size = fold->kind == FOLD_INCLUSIVE   ? area->local_rank + 1
                     : fold->kind == FOLD_EXCLUSIVE ? area->local_rank
                                                    : area->local_size;
    return fold_outboxes(area, fold, own, size, local_size, fold->destination);
}

/* Here and in scan_block, a member's source is read before its destination is written, so the two
 * may be the same buffer. */
static void reduce_block(const struct node_area *area, const struct fold *fold,
                         const struct loan *loans, size_t at, size_t count)
{
    _Alignas(CACHE_PAIR) char partial[BLOCK];
    char *total = loans[fold->kind == FOLD_TO_FIRST ? 0 : area->local_rank].destination + at;
    const char *so_far = loans[0].source + at;
    for (int local_rank = 1; local_rank < area->local_size; local_rank++) {
        char *to = local_rank == area->local_size - 1 ? total : partial;
        combine(to, so_far, loans[local_rank].source + at, count, fold->type, fold->op);
        so_far = to;
    }
    for (int local_rank = 0; fold->kind == FOLD_TO_ALL && local_rank < area->local_size;
         local_rank++)
        copy_unless_same(loans[local_rank].destination + at, total,
                         count * element_size(fold->type));
}

static void scan_block(const struct node_area *area, const struct fold *fold,
                       const struct loan *loans, size_t at, size_t count)
{
    _Alignas(CACHE_PAIR) char partials[2][BLOCK];
    size_t size = count * element_size(fold->type);
    memset(partials[1], 0, size);
    for (int local_rank = 0; local_rank < area->local_size; local_rank++) {
        char *before = partials[(local_rank + 1) % 2];
        char *after = partials[local_rank % 2];
        if (local_rank == 0)
            copy_bytes(after, loans[0].source + at, size);
        else
            combine(after, before, loans[local_rank].source + at, count, fold->type, fold->op);
        copy_bytes(loans[local_rank].destination + at,
                   fold->kind == FOLD_EXCLUSIVE ? before : after, size);
    }
}

static struct offer *offer_of(const struct node_area *area, int local_rank)
{
    return node_area_outbox(area, local_rank, 0, sizeof(struct offer));
}

static int borrow(const struct node_area *area, int local_rank, size_t offset, size_t size,
                  struct loan *loan)
{
    const struct offer *offer = offer_of(area, local_rank);
    char *source;
    TRY(node_area_map(area, local_rank, offer->source + offset, size, &source));
    *loan = (struct loan){.source = source};
    int status = FAR_OK;
    if (offer->destination)
        status =
            node_area_map(area, local_rank, offer->destination + offset, size, &loan->destination);
    if (status != FAR_OK)
        node_area_unmap(area, local_rank, source);
    return status;
}

static void return_loan(const struct node_area *area, int local_rank, const struct loan *loan)
{
    node_area_unmap(area, local_rank, loan->source);
    if (loan->destination)
        node_area_unmap(area, local_rank, loan->destination);
}

static int fold_loans(struct node_area *area, const struct fold *fold, const struct loan *loans,
                      size_t count)
{
    size_t element = element_size(fold->type);
    size_t block = BLOCK / element;
    bool scans = fold->kind == FOLD_INCLUSIVE || fold->kind == FOLD_EXCLUSIVE;
    TRY(node_area_begin_writing(area));
    for (size_t done = 0; done < count; done += block)
        (scans ? scan_block : reduce_block)(area, fold, loans, done * element,
                                            min_size(block, count - done));
    node_area_end_writing(area);
    return FAR_OK;
}

/* Combines this member's slice of `count` elements. `own` holds this member's buffers. */
static int fold_slice(struct node_area *area, const struct fold *fold, struct loan own,
                      size_t count)
{
    size_t element = element_size(fold->type);
    size_t local_size = (size_t)area->local_size;
    size_t even = (count + local_size - 1) / local_size;
    size_t slice = round_up(max_size(even, SHORTEST_SLICE / element), SLICE_UNIT);
    size_t first = slice * (size_t)area->local_rank;
    if (first >= count)
        return FAR_OK;
    count = min_size(slice, count - first);
    size_t offset = first * element;

    struct loan few[LOANS_ON_STACK];
    struct loan *loans = local_size <= LOANS_ON_STACK ? few : malloc(local_size * sizeof *loans);
    if (!loans)
        return fail_memory("a reduction");
    loans[area->local_rank] = (struct loan){
        .source = own.source + offset,
        .destination = own.destination ? own.destination + offset : NULL,
    };
    int status = FAR_OK;
    int local_rank = 0;
    for (; local_rank < area->local_size; local_rank++) {
        if (local_rank != area->local_rank)
            status = borrow(area, local_rank, offset, count * element, &loans[local_rank]);
        if (status != FAR_OK)
            break;
    }
    if (status == FAR_OK)
        status = fold_loans(area, fold, loans, count);
    while (local_rank-- > 0)
        if (local_rank != area->local_rank)
            return_loan(area, local_rank, &loans[local_rank]);
    if (loans != few)
        free(loans);
    return status;
}

/* Publishes this member's buffers, and sets `*staged` if any member uses a bounce buffer. */
static int lend(struct node_area *area, struct loan own, bool *staged)
{
    TRY(node_area_begin(area));
    *offer_of(area, area->local_rank) =
        (struct offer){(uintptr_t)own.source, (uintptr_t)own.destination, *staged};
    node_area_arrive(area);
    TRY(node_area_wait_all(area));
    for (int local_rank = 0; local_rank < area->local_size; local_rank++) {
        TRY(node_area_check(area, local_rank));
        *staged |= offer_of(area, local_rank)->staged;
    }
    return FAR_OK;
}

/* `inbound` and `outbound` are bounce buffers for the source and the destination, or NULL. */
static int fold_chunks(struct node_area *area, const struct fold *fold, char *inbound,
                       char *outbound)
{
    size_t element = element_size(fold->type);
    for (size_t done = 0; done < fold->count;) {
        size_t offset = done * element;
        size_t count = min_size(BOUNCE_SIZE / element, fold->count - done);
        struct loan own = {inbound ? inbound : fold->source + offset, outbound};
        if (!outbound && fold->destination)
            own.destination = fold->destination + offset;
        if (inbound)
            copy_bytes(inbound, fold->source + offset, count * element);
        bool staged = inbound || outbound;
        TRY(lend(area, own, &staged));
        if (!staged)
            count = fold->count;
        TRY(fold_slice(area, fold, own, count));
        TRY(node_area_barrier(area));
        if (outbound)
            copy_bytes(fold->destination + offset, outbound, count * element);
        done += count;
    }
    return FAR_OK;
}

static NOINLINE int fold_long(struct node_area *area, const struct fold *fold, size_t size)
{
    bool stage_in = !pool_holds(fold->source, size);
    bool stage_out = fold->destination && !pool_holds(fold->destination, size);
    char *bounce = NULL;
    if (stage_in || stage_out)
        TRY(bounce_take(&bounce));
    int status = fold_chunks(area, fold, stage_in ? bounce : NULL, stage_out ? bounce : NULL);
    /* Nobody may still be writing to the bounce buffer when another call takes it. */
    if (status != FAR_OK)
        node_area_give_up(area, status);
    bounce_give_back(bounce);
    return status;
}

int node_fold(struct node_area *area, const struct fold *fold)
{
    size_t size = fold->count * element_size(fold->type);
    if (area->local_size > 1)
        return size <= area->longest_short_fold ? fold_short(area, fold, size)
                                                : fold_long(area, fold, size);
    if (fold->kind == FOLD_EXCLUSIVE)
        memset(fold->destination, 0, size);
    else
        copy_unless_same(fold->destination, fold->source, size);
    return FAR_OK;
}
