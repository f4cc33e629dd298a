/* Rendezvous: large transfers between nodes by the network's own RMA, with no copy.
 *
 * The origin registers its buffer and sends the key in a command. The target's agent checks the
 * bounds, and then reads or writes that remote buffer. So the transfer keeps its place in its lane,
 * and no key to a region's memory is ever given out. Where there is a card, net/card.h is used
 * instead whenever it can be. A target that cannot start the RMA moves the bytes in messages,
 * while the lane waits as it would for RMA.
 *
 * Where the module can gather and scatter, one rendezvous moves many blocks of a list. */
#ifndef FARSIDE_NET_RENDEZVOUS_H
#define FARSIDE_NET_RENDEZVOUS_H

#include "core/job.h"
#include "core/message.h"
#include "memory/range.h"
#include "transport/module.h"

/* The payload of the command, cut after its key. */
struct exposed_buffer {
    uint64_t name; /* by which the target's messages refer to it */
    struct remote_buffer remote;
};

#define EXPOSED_BUFFER_HEAD offsetof(struct exposed_buffer, remote.key)

enum {
    MOST_LISTED_BLOCKS = (MAX_COMMAND_SIZE - EXPOSED_BUFFER_HEAD) / sizeof(struct command_block)
};

struct rendezvous_transfer;

void rendezvous_open(far_job *job);

/* Returns how many of the `size` bytes the next rendezvous should move, or zero to use commands. */
size_t rendezvous_piece_size(const far_job *job, int process, size_t size);
/* Whether one rendezvous with that process can move several blocks. */
bool rendezvous_takes_lists(const far_job *job, int process);

/* For the agent. Returns whether a transfer, which may be delaying messages, has moved since this
 * last returned true. */
bool rendezvous_has_moved(far_job *job, int process);
/* For the progressing thread. */
void rendezvous_take_ports(far_job *job, const struct message *message, size_t size);
void rendezvous_take_part(far_job *job, const struct message *message, size_t size);

/* The origin registers its buffer, or gets NULL. Its progressing thread withdraws the buffer once
 * the command is answered, or the target counts as dead. Afterwards the target cannot touch the
 * buffer, even if it is in fact alive. */
struct rendezvous_transfer *rendezvous_expose(far_job *job, int target, struct range bytes,
                                              bool writable, struct exposed_buffer *exposed);
/* The same for the local sides of the pieces, end to end. */
struct rendezvous_transfer *rendezvous_expose_list(far_job *job, int target,
                                                   const far_piece *pieces, size_t count,
                                                   bool writable, struct exposed_buffer *exposed);
void rendezvous_withdraw(struct rendezvous_transfer *transfer, bool is_answered);

/* The target's progressing thread calls rendezvous_start while `*transfer` is NULL, and then
 * rendezvous_finish, even if the region has gone. Both return FAR_ERR_BUSY until there is an
 * outcome. `*in_flight` counts the transfer for as long as it may touch `local`. */
int rendezvous_start(far_job *job, _Atomic int *in_flight, int origin, bool to_remote_buffer,
                     void *local, const struct exposed_buffer *exposed,
                     struct rendezvous_transfer **transfer);
/* The same for checked blocks, whose sizes add up to that of the exposed buffer. */
int rendezvous_start_list(far_job *job, _Atomic int *in_flight, int origin, bool to_remote_buffer,
                          uintptr_t base, const struct command_block *blocks, size_t count,
                          const struct exposed_buffer *exposed,
                          struct rendezvous_transfer **transfer);
int rendezvous_finish(struct rendezvous_transfer **transfer);
/* Replaces rendezvous_finish if the origin counts as dead. RDMA hardware ends a transfer itself. */
int rendezvous_cancel(far_job *job, struct rendezvous_transfer **transfer);
/* For any thread: whether this process is the target of a transfer that may touch the bytes. */
bool rendezvous_touches(far_job *job, struct range bytes);

#endif
