/* Transfers that a network card carries out alone, on memory that their target keeps registered.
 *
 * The target registers a region in pieces, as peers ask for their keys (rma/target/grant.h). The
 * origin keeps those keys (rma/origin/keys.h), and orders transfers among its commands
 * (rma/origin/lane_queue.h). This file registers memory, and hands transfers to a port. */
#ifndef FARSIDE_NET_CARD_H
#define FARSIDE_NET_CARD_H

#include "memory/range.h"
#include "net/ports.h"

/* A piece is what a region or an attachment has of this many aligned bytes of its owner's. */
#define CARD_PIECE HUGE_GRAIN
/* One request keeps the target busy for as long as it takes to pin this much. */
#define LARGEST_KEY_REQUEST (64 * MIB)
#define BOUNCE_SIZE (32 * KIB)

/* The form of all four messages about keys. Only a MESSAGE_KEY has more than KEY_MESSAGE_HEAD
 * bytes. A request is answered by one for each piece, and then by one with an empty range. */
struct key_message {
    struct message header;
    struct range offsets;
    uint64_t origin_serial;
    uint64_t base; /* in a MESSAGE_KEY: the address of offset zero at the target */
    uint32_t origin_region, target_region;
    uint64_t rails; /* on how many the piece is registered: zero if the card refused it */
    struct remote_buffer
        piece; /* `key` has one of `key_size` for each rail, and is cut after them */
};

#define KEY_MESSAGE_HEAD offsetof(struct key_message, piece.key)

/* For a tsearch tree of structures that begin with this. Ranges that overlap compare as equal. */
struct piece_name {
    int rank;
    struct range offsets;
};
int card_compare_pieces(const void *left, const void *right);
void *card_find_piece(void *const *tree, int rank, struct range offsets);

struct card_peer {
    _Atomic uint32_t requests, answers; /* for its keys */
    _Atomic int recalls;                /* of this process's keys, that it has not answered */
};

static inline struct card_peer *card_peer(const far_job *job, int process)
{
    return sparse_get(&job->network->card_peers, process, allocate_or_wait);
}

/* The first field of a larger allocation, which is the owner's until card_abandon. */
struct card_transfer {
    struct transfer_token token; /* the owner sets `end`, which must call card_ended */
    far_job *job;
    int process;
    uint16_t port;
    bool is_put, is_atomic; /* an atomic counts as a put, and needs no local buffer */
    char *local;            /* of an atomic: where the old word goes, or NULL */
    struct card_atomic atomic;
    struct remote_buffer remote;
    /* The rest starts as zero. */
    char *bounce;
    struct registration *registration;
    bool is_posted, is_reading_back;
    struct transfer_token after_read_back;
    struct link in_port;
};

static inline bool card_is_present(const far_job *job)
{
    return job->network && job->network->card_peers.count > 0;
}

void card_open(far_job *job);
/* Before the ports are closed, and after. */
void card_close_registrations(far_job *job);
void card_close(far_job *job);

/* Registers a piece for peers to read and write. Returns NULL if it cannot. */
void *card_register(far_job *job, int rail, struct range bytes, struct remote_buffer *remote);
void card_deregister(far_job *job, void *registration);

/* The length of the stripes of a large transfer, which take the rails in turn. */
size_t card_stripe_size(const far_job *job, size_t size);

/* One of these comes first. A bounce buffer takes a copy of a put's source, and holds at most
 * BOUNCE_SIZE bytes. They return false if the transfer has to go in commands. */
bool card_take_bounce_buffer(struct card_transfer *transfer);
bool card_register_local_buffer(struct card_transfer *transfer);
/* For an atomic, in their place. It is true at once unless a node uses several cards. */
bool card_can_read_back(const struct card_transfer *transfer);
/* A thread that polls the port will call the token's `end`, unless the target is lost first. */
void card_start(struct card_transfer *transfer);
/* Delivers what a get has fetched, and releases the local buffer. After a failure the target counts
 * as dead. */
void card_ended(struct card_transfer *transfer, int status);
/* Takes over a transfer to a dead process, and frees it in time. Its local buffer is not touched
 * again. The first says whether that is possible yet; if not, it makes the transfer end soon.
 * Both are for a thread that has monopolised the network. */
bool card_can_abandon(const struct card_transfer *transfer);
void card_abandon(struct card_transfer *transfer);

/* For a poller, under the port's lock: posts transfers that found the port busy. */
int card_retry(far_job *job, struct port_state *port_state);

#endif
