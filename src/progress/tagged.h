/* Tagged messages between two processes, on any node, for set-up and for collectives. Messages with
 * the same sender and tag arrive in the order sent. */
#ifndef FARSIDE_PROGRESS_TAGGED_H
#define FARSIDE_PROGRESS_TAGGED_H

#include "core/team.h"
#include "progress/mailbox.h"

/* Sends any size. Returns when `data` may be reused, and never waits for the matching receive. */
int tagged_send(far_team *team, int rank, const void *data, size_t size);
/* Fails if `size` differs from the sender's, or if any member of the team dies first. */
int tagged_receive(far_team *team, int rank, void *data, size_t size);

/* These carry a member's part in a collective between nodes. Receiving fails once any member has
 * given up. Parts have their own tag, so stale ones do not disturb the team's other messages. */
int tagged_send_part(far_team *team, int rank, const void *data, size_t size);
int tagged_receive_part(far_team *team, int rank, void *data, size_t size);
void tagged_give_up(far_team *team, int status);
/* tagged_receive_part in two steps, so that a part that comes between them is not buffered. The
 * second must follow the first. If `status` is a failure, it returns that and does not wait. */
void tagged_post_part(far_team *team, int rank, struct receive *receive);
int tagged_finish(far_team *team, struct receive *receive, int status);

/* These collectives take a logarithmic number of steps, and need no set-up. Only the leaders send
 * between nodes, except in tagged_allgather. */
int tagged_broadcast(far_team *team, void *data, size_t size);         /* from rank 0 */
int tagged_broadcast_in_node(far_team *team, void *data, size_t size); /* from each leader */
int tagged_allgather(far_team *team, const void *mine, void *all, size_t size);
/* A barrier that returns FAR_OK if every member passed FAR_OK. Otherwise every member gets the
 * code and message of the lowest rank that failed. */
int tagged_agree(far_team *team, int status);
/* The same, which also replaces each of `count` <= MOST_MAXIMA numbers by the largest that any
 * member gave. The largest complement gives the smallest. */
enum { MOST_MAXIMA = 16 };
int tagged_agree_on(far_team *team, int status, uint64_t *maxima, size_t count);

/* If a death has failed a job's last tagged_agree, this gives the other survivors a few seconds to
 * begin leaving too. Leaving at once would fail the calls that they are still making. */
void tagged_await_survivors(far_job *job);
/* After a job's last tagged_agree, this waits briefly until its messages are acknowledged, because
 * closing a network endpoint may lose messages in flight. */
void tagged_linger(far_team *world);

/* These send and receive with any tag. A team's id is its tag, so other tags need FREE_TAG_BIT. */
#define FREE_TAG_BIT (UINT64_C(1) << 63)
int tagged_send_to(far_job *job, int process, uint64_t tag, const void *data, size_t size);
int tagged_receive_from(far_team *team, int process, uint64_t tag, void *data, size_t size);

/* For the progressing thread. */
void tagged_arrived(far_job *job, const struct message *message, size_t size);

#endif
