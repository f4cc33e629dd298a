/* A leaving process that has waited long for the others broadcasts how many collectives it has made
 * on the world team. For any other team, a process that has waited long for a peer asks it, once,
 * to report when it leaves; the answer arrives behind that peer's tagged messages. So nothing is
 * sent in a job where no process waits long. */
#include "progress/departure.h"

#include "base/allocate.h"
#include "core/team.h"
#include "net/messages.h"
#include "progress/wait.h"

/* The bits of each entry of `of`. HOW masks the value that departure_begin was given. */
enum { HOW = 0x3ff, WAS_ASKED = 0x400, AWAITS_ANSWER = 0x800 };
/* These go in a message's `lane`. A notice has NOTICE_OF plus the leaver, and a count in `tag`. */
enum { QUESTION, ANSWER, NOTICE_OF, COUNT_SHIFT = 16 };

struct departures {
    _Atomic bool has_questions;
    _Atomic uint64_t own;
    uint64_t earliest; /* this and `earliest_leaver` are guarded by the job's lock */
    int earliest_leaver;
    struct sparse of; /* an _Atomic uint16_t for each process */
};

int departures_open(far_job *job)
{
    job->departures = calloc(1, sizeof *job->departures);
    if (!job->departures)
        return fail_memory("the job");
    sparse_init(&job->departures->of, job->size, sizeof(_Atomic uint16_t));
    return FAR_OK;
}

void departures_close(far_job *job)
{
    if (job->departures)
        sparse_free(&job->departures->of);
    free(job->departures);
}

static _Atomic uint16_t *bits_of(const far_job *job, int process)
{
    return sparse_get(&job->departures->of, process, allocate_or_wait);
}

static void send(far_job *job, int process, uint32_t subject, uint64_t tag)
{
    struct message message = {.kind = MESSAGE_DEPARTURE, .lane = subject, .tag = tag};
    net_send(job, process, &message, sizeof message);
}

void departure_begin(far_job *job, int how)
{
    atomic_store(&job->departures->own, job->world->collectives << COUNT_SHIFT | (uint64_t)how);
}

int departure_of(const far_job *job, int process)
{
    _Atomic uint16_t *bits = sparse_find(&job->departures->of, process);
    return bits ? atomic_load(bits) & HOW : 0;
}

/* True for only one of a node's leavers that have the same count, unless a lower one is known. */
static bool claim_notice(const far_job *job, uint64_t tag)
{
    _Atomic uint64_t *lowest = &job->peers.inboxes[0].lowest_notice;
    for (uint64_t seen = atomic_load(lowest); !seen || tag >> COUNT_SHIFT < seen >> COUNT_SHIFT;)
        if (atomic_compare_exchange_weak(lowest, &seen, tag))
            return true;
    return false;
}

/* Forwards a notice only if its count is the lowest so far. A job on one node may have no agents to
 * forward it, so there one leaver tells every process itself. */
static void spread(far_job *job, int leaver, uint64_t tag)
{
    pthread_mutex_lock(&job->objects.lock);
    bool is_news =
        !job->departures->earliest || tag >> COUNT_SHIFT < job->departures->earliest >> COUNT_SHIFT;
    if (is_news) {
        job->departures->earliest = tag;
        job->departures->earliest_leaver = leaver;
    }
    pthread_mutex_unlock(&job->objects.lock);
    if (!is_news || (!job->network && (leaver != job->rank || !claim_notice(job, tag))))
        return;
    for (int distance = 1; distance < job->size; distance += job->network ? distance : 1)
        send(job, (job->rank + distance) % job->size, NOTICE_OF + (uint32_t)leaver, tag);
}

static void tell_others(far_job *job, uint64_t tag)
{
    spread(job, job->rank, tag);
    if (!atomic_exchange(&job->departures->has_questions, false))
        return;
    SPARSE_EACH (process, &job->departures->of)
        if (atomic_fetch_and(bits_of(job, process), (uint16_t)~AWAITS_ANSWER) & AWAITS_ANSWER)
            send(job, process, ANSWER, tag);
}

static int find_absent_from_world(far_job *job)
{
    pthread_mutex_lock(&job->objects.lock);
    uint64_t tag = job->departures->earliest;
    int leaver = job->departures->earliest_leaver;
    pthread_mutex_unlock(&job->objects.lock);
    if (!tag || tag >> COUNT_SHIFT >= job->world->collectives)
        return -1;
    atomic_fetch_or(bits_of(job, leaver), (uint16_t)(tag & HOW));
    return leaver;
}

int departure_watch(const struct waiter *waiter)
{
    far_job *job = waiter->job;
    uint64_t own = atomic_load(&job->departures->own);
    if (own)
        tell_others(job, own);
    if (own || !waiter->is_collective)
        return -1;
    int absent = waiter->team == job->world ? find_absent_from_world(job) : -1;
    int peer = waiter->peer_plus_one - 1;
    if (absent >= 0 || peer < 0)
        return absent;
    if (!(atomic_fetch_or(bits_of(job, peer), WAS_ASKED) & WAS_ASKED))
        send(job, peer, QUESTION, 0);
    return departure_of(job, peer) ? peer : -1;
}

void departure_take(far_job *job, const struct message *message, size_t size)
{
    (void)size;
    _Atomic uint16_t *sender = bits_of(job, (int)message->from);
    if (message->lane == QUESTION) {
        atomic_fetch_or(sender, AWAITS_ANSWER);
        atomic_store(&job->departures->has_questions, true);
    } else if (message->lane == ANSWER) {
        atomic_fetch_or(sender, (uint16_t)(message->tag & HOW));
    } else if (message->lane - NOTICE_OF < (uint32_t)job->size) {
        spread(job, (int)(message->lane - NOTICE_OF), message->tag);
    }
}
