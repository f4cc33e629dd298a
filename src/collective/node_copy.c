/* Broadcast, gather and all-to-all on one node. A row is the data that one member sends to another.
 * Each sender publishes an offer that says where its rows are, and the receivers copy them. */
#include "base/kernels.h"
#include "collective/bounce.h"
#include "collective/node.h"
#include "memory/pool.h"

enum { EVERY_LOCAL_RANK = -1 };

/* Where the rows are: in the outbox, in the member's own buffer, or a piece of each at a time in
 * alternate halves of a bounce buffer. */
enum place { IN_OUTBOX, IN_PLACE, STAGED };

struct offer {
    uint64_t size : 62, place : 2;
    uint64_t address;
};

struct exchange {
    struct node_area *area;
    char *destination;
    const char *source;
    size_t size;   /* of each of this member's rows */
    int root;      /* the only local rank that sends, or EVERY_LOCAL_RANK */
    bool personal; /* all-to-all: a row for each member, not one for all */
    bool sends_only;

    enum place place;
    struct offer own_offer;
    char *bounce;
    size_t done, piece; /* this round moves up to `piece` bytes of each row, from `done` on */
    size_t longest, total;
    bool any_lent, any_staged;
};

int check_gathered(const void *destination, size_t size)
{
    if (!destination && size > 0)
        return fail(FAR_ERR_ARGUMENT, "the destination of a gather is NULL");
    return FAR_OK;
}

static size_t row_count(const struct exchange *exchange)
{
    return exchange->personal ? (size_t)exchange->area->local_size : 1;
}

/* Where the row for or from `local_rank` is in a member's own buffer. */
static size_t row_offset(const struct exchange *exchange, int local_rank)
{
    return exchange->personal
               ? (size_t)team_local_member(exchange->area->team, local_rank) * exchange->size
               : 0;
}

static size_t staged_piece(const struct exchange *exchange)
{
    return BOUNCE_SIZE / 2 / row_count(exchange);
}

static struct offer *offer_of(const struct node_area *area, int local_rank)
{
    return node_area_outbox(area, local_rank, 0, sizeof(struct offer));
}

static struct offer read_offer(const struct exchange *exchange, int local_rank)
{
    const struct node_area *area = exchange->area;
    return local_rank == area->local_rank ? exchange->own_offer : *offer_of(area, local_rank);
}

static char *rows_in_outbox(const struct exchange *exchange, int local_rank, size_t size)
{
    return node_area_outbox(exchange->area, local_rank, sizeof(struct offer),
                            size * row_count(exchange));
}

static int choose_place(struct exchange *exchange)
{
    const struct node_area *area = exchange->area;
    size_t extent = row_offset(exchange, area->local_size - 1) + exchange->size;
    bool overwritten = exchange->personal && exchange->destination == exchange->source;
    if (exchange->size * row_count(exchange) <= area->spill_size)
        exchange->place = IN_OUTBOX;
    else if (!overwritten && pool_holds(exchange->source, extent))
        exchange->place = IN_PLACE;
    else
        exchange->place = STAGED;
    return exchange->place == STAGED ? bounce_take(&exchange->bounce) : FAR_OK;
}

static void pack_rows(const struct exchange *exchange, char *to, size_t stride)
{
    if (exchange->done >= exchange->size)
        return;
    size_t size = min_size(stride, exchange->size - exchange->done);
    for (size_t row = 0; row < row_count(exchange); row++)
        copy_bytes(to + row * stride,
                   exchange->source + row_offset(exchange, (int)row) + exchange->done, size);
}

static void make_offer(struct exchange *exchange)
{
    const struct node_area *area = exchange->area;
    const char *rows = exchange->source;
    if (exchange->place == IN_OUTBOX) {
        pack_rows(exchange, rows_in_outbox(exchange, area->local_rank, exchange->size),
                  exchange->size);
    } else if (exchange->place == STAGED) {
        char *half = exchange->bounce + area->stamp % 2 * (BOUNCE_SIZE / 2);
        pack_rows(exchange, half, staged_piece(exchange));
        rows = half;
    }
    exchange->own_offer = (struct offer){
        .size = exchange->size & (UINT64_MAX >> 2),
        .place = exchange->place & 3,
        .address = (uintptr_t)rows,
    };
    *offer_of(area, area->local_rank) = exchange->own_offer;
}

/* Copies this round's piece of a member's row into the destination row at `to`. */
static int take_row(const struct exchange *exchange, int local_rank, struct offer offer, char *to)
{
    const struct node_area *area = exchange->area;
    size_t done = exchange->done;
    if (done >= offer.size)
        return FAR_OK;
    size_t size = min_size(exchange->piece, offer.size - done);
    size_t row = exchange->personal ? (size_t)area->local_rank : 0;
    size_t offset = row_offset(exchange, area->local_rank) + done;
    if (local_rank == area->local_rank) {
        if (to + done != exchange->source + offset)
            copy_bytes(to + done, exchange->source + offset, size);
    } else if (offer.place == IN_OUTBOX) {
        copy_bytes(to, rows_in_outbox(exchange, local_rank, size) + row * size, size);
    } else {
        char *from;
        if (offer.place == STAGED)
            offset = row * exchange->piece;
        TRY(node_area_map(area, local_rank, offer.address + offset, size, &from));
        copy_bytes(to + done, from, size);
        node_area_unmap(area, local_rank, from);
    }
    return FAR_OK;
}

/* Rejects a source that the gather would overwrite while other members read it. */
static int check_lent_source(const struct exchange *exchange, size_t own_offset, size_t total)
{
    uintptr_t offset = (uintptr_t)exchange->source - (uintptr_t)exchange->destination;
    if (offset != own_offset && (offset < total || -offset < exchange->size))
        return fail(FAR_ERR_ARGUMENT,
                    "the source of a gather overlaps another member's part of the destination");
    return FAR_OK;
}

/* Every member computes the same `piece`, `longest` and `any_lent`, and so runs the same rounds. */
static int take_rows(struct exchange *exchange)
{
    const struct node_area *area = exchange->area;
    int first = exchange->root == EVERY_LOCAL_RANK ? 0 : exchange->root;
    int end = exchange->root == EVERY_LOCAL_RANK ? area->local_size : first + 1;
    int start = exchange->root == EVERY_LOCAL_RANK ? area->local_rank : first;
    size_t gathered = 0;
    size_t total = 0;
    for (int local_rank = first; local_rank < end; local_rank++) {
        TRY(node_area_check(area, local_rank));
        struct offer offer = read_offer(exchange, local_rank);
        exchange->longest = max_size(exchange->longest, offer.size);
        exchange->any_lent |= offer.place != IN_OUTBOX;
        exchange->any_staged |= offer.place == STAGED;
        gathered += local_rank < start ? (size_t)offer.size : 0;
        total += offer.size;
    }
    exchange->total = total;
    exchange->piece = exchange->any_staged ? staged_piece(exchange) : exchange->longest;
    if (exchange->sends_only || exchange->longest == 0)
        return FAR_OK;
    TRY(check_gathered(exchange->destination, exchange->longest));
    if (exchange->place != IN_OUTBOX && exchange->root == EVERY_LOCAL_RANK && !exchange->personal)
        TRY(check_lent_source(exchange, gathered, total));

    /* Each member starts with its own row, so that they do not all read one member at once. */
    int local_rank = start;
    do {
        struct offer offer = read_offer(exchange, local_rank);
        size_t offset = exchange->personal ? row_offset(exchange, local_rank) : gathered;
        TRY(take_row(exchange, local_rank, offer, exchange->destination + offset));
        gathered += offer.size;
        if (++local_rank == end) {
            local_rank = first;
            gathered = 0;
        }
    } while (local_rank != start);
    return FAR_OK;
}

static int run_rounds(struct exchange *exchange)
{
    struct node_area *area = exchange->area;
    bool offers = exchange->root == EVERY_LOCAL_RANK || exchange->root == area->local_rank;
    if (offers)
        TRY(choose_place(exchange));
    do {
        TRY(node_area_begin(area));
        if (offers)
            make_offer(exchange);
        node_area_arrive(area);
        if (exchange->root == EVERY_LOCAL_RANK) {
            TRY(node_area_wait_all(area));
        } else {
            node_area_wake(area);
            TRY(node_area_wait_for(area, exchange->root));
        }
        TRY(take_rows(exchange));
        exchange->done += exchange->piece;
    } while (exchange->done < exchange->longest);
    /* If any rows were read from a sender's buffer, a barrier tells the sender that the reads are
     * over, and tells the readers that the sender had not given up and reused the buffer. */
    return exchange->any_lent ? node_area_barrier(area) : FAR_OK;
}

static int run(struct exchange *exchange)
{
    if (exchange->area->local_size == 1) {
        size_t offset = row_offset(exchange, 0);
        if (exchange->size && !exchange->sends_only && exchange->destination != exchange->source)
            copy_bytes(exchange->destination + offset, exchange->source + offset, exchange->size);
        return FAR_OK;
    }
    int status = run_rounds(exchange);
    bounce_give_back(exchange->bounce);
    return status;
}

int node_broadcast(struct node_area *area, void *destination, const void *source, size_t size,
                   int root)
{
    return run(&(struct exchange){.area = area,
                                  .destination = destination,
                                  .source = source,
                                  .size = size,
                                  .root = root,
                                  .sends_only = !destination});
}

int node_gather(struct node_area *area, void *destination, const void *source, size_t size,
                size_t *total)
{
    struct exchange exchange = {.area = area,
                                .destination = destination,
                                .source = source,
                                .size = size,
                                .root = EVERY_LOCAL_RANK,
                                .total = size};
    int status = run(&exchange);
    if (total)
        *total = exchange.total;
    return status;
}

int node_contribute(struct node_area *area, const void *source, size_t size)
{
    return run(&(struct exchange){.area = area,
                                  .source = source,
                                  .size = size,
                                  .root = EVERY_LOCAL_RANK,
                                  .sends_only = true});
}

int node_alltoall(struct node_area *area, void *destination, const void *source, size_t block)
{
    return run(&(struct exchange){.area = area,
                                  .destination = destination,
                                  .source = source,
                                  .size = block,
                                  .root = EVERY_LOCAL_RANK,
                                  .personal = true});
}
