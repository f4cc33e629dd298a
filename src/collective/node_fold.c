/* Reductions and scans on one node. Short vectors are combined from the outboxes. Of a long one
 * each member combines a slice, straight from everybody's source into everybody's destination. */
#include "base/kernels.h"
#include "collective/bounce.h"
#include "collective/node.h"
#include "memory/pool.h"
#include <stdlib.h>

enum {
    BLOCK = 4096,          /* a partial result, which stays in the first-level cache */
    SHORTEST_SLICE = 1024, /* less is not worth mapping everybody's buffers for */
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

/* The outboxes of the first `seats` seats. */
static int fold_outboxes(const struct forum *forum, const struct fold *fold, size_t size, int seats,
                         char *to)
{
    for (int seat = 0; forum_counts_arrivals(forum) && seat < seats; seat++)
        TRY(forum_check(forum, seat));
    const char *so_far = forum_outbox(forum, 0, 0, size);
    if (seats == 0)
        memset(to, 0, size);
    else if (seats == 1)
        copy_bytes(to, so_far, size);
    for (int seat = 1; seat < seats; seat++) {
        combine(to, so_far, forum_outbox(forum, seat, 0, size), fold->count, fold->type, fold->op);
        so_far = to;
    }
    return FAR_OK;
}

/* With many members, the last to arrive does the work once for all of them. */
static int share_total(struct forum *forum, const struct fold *fold, size_t size)
{
    char *total = forum_outbox(forum, forum->seats, 0, size);
    if (forum_post(forum)) {
        TRY(fold_outboxes(forum, fold, size, forum->seats, total));
        forum_announce(forum);
    }
    TRY(forum_wait_all(forum));
    copy_bytes(fold->destination, total, size);
    return FAR_OK;
}

static int fold_short(struct forum *forum, const struct fold *fold, size_t size)
{
    TRY(forum_begin(forum));
    copy_bytes(forum_outbox(forum, forum->seat, 0, size), fold->source, size);
    if (fold->kind == FOLD_TO_ALL && forum_counts_arrivals(forum))
        return share_total(forum, fold, size);
    forum_arrive(forum);
    if (fold->kind == FOLD_TO_FIRST && forum->seat != 0) {
        forum_wake(forum);
        return FAR_OK;
    }
    TRY(forum_wait_all(forum));
    int seats = fold->kind == FOLD_INCLUSIVE   ? forum->seat + 1
                : fold->kind == FOLD_EXCLUSIVE ? forum->seat
                                               : forum->seats;
    return fold_outboxes(forum, fold, size, seats, fold->destination);
}

/* In both of these a source is read before the same member's destination is written. */
static void reduce_block(const struct forum *forum, const struct fold *fold,
                         const struct loan *loans, size_t at, size_t count)
{
    _Alignas(CACHE_PAIR) char partial[BLOCK];
    char *total = loans[fold->kind == FOLD_TO_FIRST ? 0 : forum->seat].destination + at;
    const char *so_far = loans[0].source + at;
    for (int seat = 1; seat < forum->seats; seat++) {
        char *to = seat == forum->seats - 1 ? total : partial;
        combine(to, so_far, loans[seat].source + at, count, fold->type, fold->op);
        so_far = to;
    }
    for (int seat = 0; fold->kind == FOLD_TO_ALL && seat < forum->seats; seat++)
        copy_unless_same(loans[seat].destination + at, total, count * element_size(fold->type));
}

static void scan_block(const struct forum *forum, const struct fold *fold, const struct loan *loans,
                       size_t at, size_t count)
{
    _Alignas(CACHE_PAIR) char partials[2][BLOCK];
    size_t size = count * element_size(fold->type);
    memset(partials[1], 0, size);
    for (int seat = 0; seat < forum->seats; seat++) {
        char *before = partials[(seat + 1) % 2];
        char *after = partials[seat % 2];
        if (seat == 0)
            copy_bytes(after, loans[0].source + at, size);
        else
            combine(after, before, loans[seat].source + at, count, fold->type, fold->op);
        copy_bytes(loans[seat].destination + at, fold->kind == FOLD_EXCLUSIVE ? before : after,
                   size);
    }
}

static struct offer *offer_of(const struct forum *forum, int seat)
{
    return forum_outbox(forum, seat, 0, sizeof(struct offer));
}

static int borrow(const struct forum *forum, int seat, size_t offset, size_t size,
                  struct loan *loan)
{
    const struct offer *offer = offer_of(forum, seat);
    char *source;
    TRY(forum_map(forum, seat, offer->source + offset, size, &source));
    *loan = (struct loan){.source = source};
    int status = FAR_OK;
    if (offer->destination)
        status = forum_map(forum, seat, offer->destination + offset, size, &loan->destination);
    if (status != FAR_OK)
        forum_unmap(forum, seat, source);
    return status;
}

static void return_loan(const struct forum *forum, int seat, const struct loan *loan)
{
    forum_unmap(forum, seat, loan->source);
    if (loan->destination)
        forum_unmap(forum, seat, loan->destination);
}

static int fold_loans(struct forum *forum, const struct fold *fold, const struct loan *loans,
                      size_t count)
{
    size_t element = element_size(fold->type);
    size_t block = BLOCK / element;
    bool scans = fold->kind == FOLD_INCLUSIVE || fold->kind == FOLD_EXCLUSIVE;
    TRY(forum_begin_writing(forum));
    for (size_t done = 0; done < count; done += block)
        (scans ? scan_block : reduce_block)(forum, fold, loans, done * element,
                                            min_size(block, count - done));
    forum_end_writing(forum);
    return FAR_OK;
}

/* This member's slice of the `count` elements on offer, of which `own` are its own. */
static int fold_slice(struct forum *forum, const struct fold *fold, struct loan own, size_t count)
{
    size_t element = element_size(fold->type);
    size_t seats = (size_t)forum->seats;
    size_t even = (count + seats - 1) / seats;
    size_t slice = round_up(max_size(even, SHORTEST_SLICE / element), SLICE_UNIT);
    size_t first = slice * (size_t)forum->seat;
    if (first >= count)
        return FAR_OK;
    count = min_size(slice, count - first);
    size_t offset = first * element;

    struct loan few[LOANS_ON_STACK];
    struct loan *loans = seats <= LOANS_ON_STACK ? few : malloc(seats * sizeof *loans);
    if (!loans)
        return fail_memory("a reduction");
    loans[forum->seat] = (struct loan){
        .source = own.source + offset,
        .destination = own.destination ? own.destination + offset : NULL,
    };
    int status = FAR_OK;
    int seat = 0;
    for (; seat < forum->seats; seat++) {
        if (seat != forum->seat)
            status = borrow(forum, seat, offset, count * element, &loans[seat]);
        if (status != FAR_OK)
            break;
    }
    if (status == FAR_OK)
        status = fold_loans(forum, fold, loans, count);
    while (seat-- > 0)
        if (seat != forum->seat)
            return_loan(forum, seat, &loans[seat]);
    if (loans != few)
        free(loans);
    return status;
}

/* Lends this member's buffers, and learns whether anybody's are a bounce buffer. */
static int lend(struct forum *forum, struct loan own, bool *staged)
{
    TRY(forum_begin(forum));
    *offer_of(forum, forum->seat) =
        (struct offer){(uintptr_t)own.source, (uintptr_t)own.destination, *staged};
    forum_arrive(forum);
    TRY(forum_wait_all(forum));
    for (int seat = 0; seat < forum->seats; seat++) {
        TRY(forum_check(forum, seat));
        *staged |= offer_of(forum, seat)->staged;
    }
    return FAR_OK;
}

/* `inbound` and `outbound` stand in for the source and the destination, unless they are NULL. */
static int fold_chunks(struct forum *forum, const struct fold *fold, char *inbound, char *outbound)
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
        TRY(lend(forum, own, &staged));
        if (!staged)
            count = fold->count;
        TRY(fold_slice(forum, fold, own, count));
        TRY(forum_meet(forum));
        if (outbound)
            copy_bytes(fold->destination + offset, outbound, count * element);
        done += count;
    }
    return FAR_OK;
}

static NOINLINE int fold_long(struct forum *forum, const struct fold *fold, size_t size)
{
    bool stage_in = !pool_holds(fold->source, size);
    bool stage_out = fold->destination && !pool_holds(fold->destination, size);
    char *bounce = NULL;
    if (stage_in || stage_out)
        TRY(bounce_take(&bounce));
    int status = fold_chunks(forum, fold, stage_in ? bounce : NULL, stage_out ? bounce : NULL);
    /* Nobody may still be writing to the bounce buffer when another call takes it. */
    if (status != FAR_OK)
        forum_give_up(forum, status);
    bounce_give_back(bounce);
    return status;
}

int node_fold(struct forum *forum, const struct fold *fold)
{
    size_t size = fold->count * element_size(fold->type);
    if (forum->seats > 1)
        return size <= forum->longest_short_fold ? fold_short(forum, fold, size)
                                                 : fold_long(forum, fold, size);
    if (fold->kind == FOLD_EXCLUSIVE)
        memset(fold->destination, 0, size);
    else
        copy_unless_same(fold->destination, fold->source, size);
    return FAR_OK;
}
