/* Sending and receiving tagged messages, and the collectives that need nothing else. */
#include "progress/tagged.h"

#include "core/liveness.h"
#include "net/heartbeat.h"
#include "net/messages.h"
#include "net/network.h"
#include "progress/wait.h"

enum { CLOSE_ACK_TAG = 0 };
enum { LONGEST_SHORT = 992 };
enum { FAN_OUT = 8, FEW_MEMBERS = 4 };
/* With a team's id, these make the tags of a part in a collective, and of a notice of giving up. */
#define PART_BIT (UINT64_C(1) << 62)
#define GIVE_UP_BIT (UINT64_C(1) << 61)
#define LINGER (2 * SECOND)
#define SURVIVORS_TIMEOUT (5 * SECOND)

void tagged_arrived(far_job *job, const struct message *message, size_t size)
{
    bool gives_up = (message->tag & (FREE_TAG_BIT | GIVE_UP_BIT)) == GIVE_UP_BIT;
    mailbox_deliver(job, gives_up ? ANY_PROCESS : (int)message->from, message, size);
    if (message->tag == CLOSE_ACK_TAG && job->network)
        heartbeat_take_close_ack(job, (int)message->from);
}

static void watch_if_last(far_job *job, uint64_t tag, int process)
{
    if (tag == LEAVING_TEAM_ID && job->network)
        heartbeat_await_last(job, process);
}

/* These two send the first of `size` bytes, and return how many. A whole message would not fit on
 * the smallest stack that a thread may have. */
static NOINLINE size_t send_short(far_job *job, int process, uint64_t tag, const void *data,
                                  size_t size)
{
    struct message message[1 + LONGEST_SHORT / sizeof(struct message)];
    *message = (struct message){.kind = MESSAGE_TAGGED, .tag = tag};
    if (size > 0)
        memcpy(message + 1, data, size);
    net_send(job, process, message, sizeof *message + size);
    return size;
}

static NOINLINE size_t send_long(far_job *job, int process, uint64_t tag, const char *data,
                                 size_t size)
{
    struct message heads[LONGEST_RUN];
    struct split_message run[LONGEST_RUN];
    int most = net_takes_runs(job, process) ? LONGEST_RUN : 1;
    int count = 0;
    size_t sent = 0;
    for (size_t part; count < most && sent < size; count++, sent += part) {
        part = min_size(size - sent, MAX_BODY);
        heads[count] =
            (struct message){.kind = MESSAGE_TAGGED, .tag = tag, .continues = sent + part < size};
        run[count] = (struct split_message){&heads[count], data + sent, sizeof *heads, part};
    }
    net_send_run(job, process, run, count);
    return sent;
}

int tagged_send_to(far_job *job, int process, uint64_t tag, const void *data, size_t size)
{
    size_t sent = 0;
    watch_if_last(job, tag, process);
    do {
        sent += size <= LONGEST_SHORT
                    ? send_short(job, process, tag, data, size)
                    : send_long(job, process, tag, (const char *)data + sent, size - sent);
        /* Wait until those have left, because there may be no agent to send them later. */
        int status;
        WAIT_UNTIL(status, !net_is_backlogged(job, process), .job = job,
                   .what = "room for a message");
        TRY(status);
    } while (sent < size);
    return FAR_OK;
}

struct give_up {
    int32_t status, rank;
};

static COLD int fail_for_give_up(far_team *team, struct give_up news)
{
    team->is_given_up = true;
    return fail(news.status, "a collective cannot finish, because rank %d gave up: %s", news.rank,
                far_strerror(news.status));
}

static int await(far_team *team, const struct receive *receive)
{
    far_job *job = team->job;
    bool is_part = receive->tag == (team->id | PART_BIT);
    /* On one node every message rings this, so the wait needs no short sleeps. */
    struct eventcount *doorbell = job->network ? NULL : &job->inbox->doorbell.waiters;
    struct give_up news = {FAR_ERR_SYSTEM, -1};
    bool is_given_up = false;
    uint64_t arrivals = 0;
    int status;
    watch_if_last(job, receive->tag, receive->process);
    WAIT_UNTIL(
        status,
        receive->is_done ||
            (is_part && (is_given_up = mailbox_try_take(job, ANY_PROCESS, team->id | GIVE_UP_BIT,
                                                        &news, sizeof news, &arrivals))),
        .job = job, .team = team, .what = "a peer's part in a collective",
        .peer_plus_one = 1 + receive->process, .is_on_others = true, .eventcount = doorbell,
        .is_collective = is_part || receive->tag == team->id);
    watch_if_last(job, receive->tag, job->rank);
    return UNLIKELY(is_given_up) ? fail_for_give_up(team, news) : status;
}

int tagged_finish(far_team *team, struct receive *receive, int status)
{
    if (status == FAR_OK)
        status = await(team, receive);
    mailbox_withdraw(team->job, receive);
    if (status != FAR_OK || receive->received == receive->size)
        return status;
    TRY(liveness_check_team(team)); /* a death leaves stale messages behind */
    return fail(FAR_ERR_ARGUMENT,
                "process %d sent %zu bytes where %zu were expected: the members disagree about a "
                "collective call",
                receive->process, receive->received, receive->size);
}

int tagged_receive_from(far_team *team, int process, uint64_t tag, void *data, size_t size)
{
    struct receive receive = {.process = process, .tag = tag, .data = data, .size = size};
    mailbox_post(team->job, &receive);
    return tagged_finish(team, &receive, FAR_OK);
}

int tagged_send(far_team *team, int rank, const void *data, size_t size)
{
    return tagged_send_to(team->job, team_process(team, rank), team->id, data, size);
}

int tagged_receive(far_team *team, int rank, void *data, size_t size)
{
    return tagged_receive_from(team, team_process(team, rank), team->id, data, size);
}

int tagged_send_part(far_team *team, int rank, const void *data, size_t size)
{
    return tagged_send_to(team->job, team_process(team, rank), team->id | PART_BIT, data, size);
}

int tagged_receive_part(far_team *team, int rank, void *data, size_t size)
{
    return tagged_receive_from(team, team_process(team, rank), team->id | PART_BIT, data, size);
}

void tagged_post_part(far_team *team, int rank, struct receive *receive)
{
    receive->process = team_process(team, rank);
    receive->tag = team->id | PART_BIT;
    mailbox_post(team->job, receive);
}

void tagged_give_up(far_team *team, int status)
{
    struct give_up news = {status, team->rank};
    for (int rank = 0; rank < team->size && !team->is_given_up; rank++)
        if (rank != team->rank)
            (void)tagged_send_to(team->job, team_process(team, rank), team->id | GIVE_UP_BIT, &news,
                                 sizeof news);
}

/* A node's members form a tree under their leader. */
static int parent_in_node(const far_team *team)
{
    return team_local_member(team, (team->nodes.local_rank - 1) / FAN_OUT);
}

/* Returns -1 after the last child. */
static int child_in_node(const far_team *team, int index)
{
    int child = team->nodes.local_rank * FAN_OUT + 1 + index;
    return index < FAN_OUT && child < team->nodes.local_size ? team_local_member(team, child) : -1;
}

int tagged_broadcast_in_node(far_team *team, void *data, size_t size)
{
    if (team->nodes.local_rank > 0)
        TRY(tagged_receive(team, parent_in_node(team), data, size));
    for (int i = 0, child; (child = child_in_node(team, i)) >= 0; i++)
        TRY(tagged_send(team, child, data, size));
    return FAR_OK;
}

/* The leaders form a binomial tree: each receives from its node's number without the highest
 * bit. */
int tagged_broadcast(far_team *team, void *data, size_t size)
{
    int node = team->nodes.own;
    if (team->nodes.local_rank == 0) {
        int reach = 1;
        while (reach <= node)
            reach *= 2;
        if (node > 0)
            TRY(tagged_receive(team, team_leader(team, node - reach / 2), data, size));
        for (; reach < team->nodes.count - node; reach *= 2)
            TRY(tagged_send(team, team_leader(team, node + reach), data, size));
    }
    return tagged_broadcast_in_node(team, data, size);
}

static void reverse(char *bytes, size_t size)
{
    for (size_t i = 0; i < size / 2; i++) {
        char byte = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = byte;
    }
}

/* Bruck's algorithm: each member holds the blocks from its own on, and each step doubles them. */
int tagged_allgather(far_team *team, const void *mine, void *all, size_t size)
{
    int members = team->size;
    char *blocks = all;
    TRY(liveness_check_team(team)); /* a death leaves stale messages behind */
    memmove(blocks, mine, size);
    for (int held = 1; held < members; held *= 2) {
        size_t bytes = min_size((size_t)held, (size_t)(members - held)) * size;
        TRY(tagged_send(team, (team->rank - held + members) % members, blocks, bytes));
        TRY(tagged_receive(team, (team->rank + held) % members, blocks + (size_t)held * size,
                           bytes));
    }
    /* Rotate by three reversals, because allocating a second buffer could fail on one member. */
    size_t total = (size_t)members * size;
    size_t before = (size_t)team->rank * size;
    reverse(blocks, total);
    reverse(blocks, before);
    reverse(blocks + before, total - before);
    return FAR_OK;
}

/* What a member has heard so far. Hearing of a member twice changes nothing. */
struct verdict {
    int32_t status, rank; /* of the lowest rank that failed */
    uint64_t maxima[MOST_MAXIMA];
    size_t count;
    char message[ERROR_MESSAGE_SIZE];
};

static size_t verdict_size(const struct verdict *verdict)
{
    return offsetof(struct verdict, maxima) + verdict->count * sizeof(uint64_t);
}

static int tell(far_team *team, int rank, const struct verdict *verdict)
{
    TRY(tagged_send(team, rank, verdict, verdict_size(verdict)));
    return verdict->status == FAR_OK
               ? FAR_OK
               : tagged_send(team, rank, verdict->message, sizeof verdict->message);
}

static int hear(far_team *team, int rank, struct verdict *verdict)
{
    struct verdict heard = {0};
    TRY(tagged_receive(team, rank, &heard, verdict_size(verdict)));
    for (size_t i = 0; i < verdict->count; i++)
        if (heard.maxima[i] > verdict->maxima[i])
            verdict->maxima[i] = heard.maxima[i];
    if (heard.status == FAR_OK)
        return FAR_OK;
    TRY(tagged_receive(team, rank, heard.message, sizeof heard.message));
    if (verdict->status == FAR_OK || heard.rank < verdict->rank) {
        verdict->status = heard.status;
        verdict->rank = heard.rank;
        memcpy(verdict->message, heard.message, ERROR_MESSAGE_SIZE - 1);
    }
    return FAR_OK;
}

/* A dissemination barrier, among the leaders or among all members. */
static int disseminate(far_team *team, bool among_all, struct verdict *verdict)
{
    int count = among_all ? team->size : team->nodes.count;
    int here = among_all ? team->rank : team->nodes.own;
    for (int distance = 1; distance < count; distance *= 2) {
        int to = (here + distance) % count;
        int from = (here - distance + count) % count;
        TRY(tell(team, among_all ? to : team_leader(team, to), verdict));
        TRY(hear(team, among_all ? from : team_leader(team, from), verdict));
    }
    return FAR_OK;
}

static int spread_by_node(far_team *team, struct verdict *verdict)
{
    for (int i = 0, child; (child = child_in_node(team, i)) >= 0; i++)
        TRY(hear(team, child, verdict));
    if (team->nodes.local_rank == 0) {
        TRY(disseminate(team, false, verdict));
    } else {
        TRY(tell(team, parent_in_node(team), verdict));
        TRY(hear(team, parent_in_node(team), verdict));
    }
    for (int i = 0, child; (child = child_in_node(team, i)) >= 0; i++)
        TRY(tell(team, child, verdict));
    return FAR_OK;
}

int tagged_agree_on(far_team *team, int status, uint64_t *maxima, size_t count)
{
    struct verdict verdict = {status, team->rank, .count = count};
    TRY(liveness_check_team(team)); /* as in tagged_allgather */
    if (status != FAR_OK)
        snprintf(verdict.message, sizeof verdict.message, "%s", far_error_message());
    for (size_t i = 0; i < count; i++)
        verdict.maxima[i] = maxima[i];
    /* For a few neighbours, the way up a tree and down again would take longer. */
    TRY(team->nodes.count == 1 && team->size <= FEW_MEMBERS ? disseminate(team, true, &verdict)
                                                            : spread_by_node(team, &verdict));
    for (size_t i = 0; i < count; i++)
        maxima[i] = verdict.maxima[i];
    if (verdict.status == FAR_OK)
        return FAR_OK;
    if (verdict.rank == team->rank)
        return fail(verdict.status, "%s", verdict.message);
    return fail(verdict.status, "on process %d: %s", team_process(team, verdict.rank),
                verdict.message);
}

int tagged_agree(far_team *team, int status)
{
    return tagged_agree_on(team, status, NULL, 0);
}

/* Waits for a message with no body. Returns false if its sender has gone or time runs out. */
static bool await_empty(far_job *job, int process, uint64_t tag, int64_t deadline_ns)
{
    bool has_come = false;
    uint64_t arrivals = 0;
    int64_t left = deadline_ns - clock_ns();
    int status;
    WAIT_UNTIL(status,
               (has_come = mailbox_try_take(job, process, tag, NULL, 0, &arrivals)) ||
                   job_is_dead(job, process) || liveness_has_left(job, process),
               .job = job, .what = "a peer to leave", .timed = true,
               .timeout_ns = left > 0 ? left : 0);
    (void)status;
    return has_come;
}

/* The first living process gathers a message from every other, and then releases them. The wait is
 * bounded, because a survivor may be waiting for something that this process will never do. */
void tagged_await_survivors(far_job *job)
{
    int64_t deadline = clock_ns() + SURVIVORS_TIMEOUT;
    for (int leader = 0; leader < job->rank; leader++) {
        net_send_empty(job, leader, MESSAGE_TAGGED, SURVIVORS_TEAM_ID);
        if (await_empty(job, leader, SURVIVORS_TEAM_ID, deadline) || !job_is_dead(job, leader))
            return;
    }
    for (int process = job->rank + 1; process < job->size; process++)
        await_empty(job, process, SURVIVORS_TEAM_ID, deadline);
    for (int process = job->rank + 1; process < job->size; process++)
        net_send_empty(job, process, MESSAGE_TAGGED, SURVIVORS_TEAM_ID);
}

/* Returns the process that this one is paired with in a step of lingering, upward or downward, or
 * -1. Step 0 pairs each with the next rank, which its heartbeat watches. The others are those of
 * the leaders in the last barrier, and are named by their distances. */
static int partner_in_leaving(const far_team *world, int step, int direction)
{
    const struct team_nodes *nodes = &world->nodes;
    if (step > 0)
        return team_leader(world, (nodes->own + direction * step + nodes->count) % nodes->count);
    int process = (world->rank + direction + world->size) % world->size;
    return nodes->count == world->size || is_neighbour(&world->job->peers, process) ? -1 : process;
}

/* Acknowledges each peer that sent to this process or watches it, and then waits for the peers that
 * it sent to. */
void tagged_linger(far_team *world)
{
    far_job *job = world->job;
    int end = world->nodes.local_rank == 0 ? world->nodes.count : 1;
    network_prepare_to_close(job);
    for (int step = 0, process; step < end; step = step ? 2 * step : 1)
        if ((process = partner_in_leaving(world, step, -1)) >= 0)
            net_send_empty(job, process, MESSAGE_TAGGED, CLOSE_ACK_TAG);
    int64_t deadline = clock_ns() + LINGER;
    for (int step = 0, process; step < end; step = step ? 2 * step : 1)
        if ((process = partner_in_leaving(world, step, 1)) >= 0)
            await_empty(job, process, CLOSE_ACK_TAG, deadline);
    int status;
    WAIT_UNTIL(status, net_backlog(job) == 0 && !network_is_sending(job), .job = job,
               .what = "the last messages to leave", .timed = true, .timeout_ns = LINGER / 8);
    (void)status;
}
