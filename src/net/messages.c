/* Sending messages, and the backlog of those that found their transport full. */
#include "net/messages.h"

#include "base/allocate.h"
#include "core/tsan.h"
#include "net/network.h"
#include "net/outside.h"

struct backlog_entry {
    struct link in_backlog;
    int process;
    size_t size;
    uint64_t message[];
};

struct destination {
    _Atomic size_t bytes; /* of its entries */
    uint32_t refused_in_pass;
};

struct send_queue {
    struct sparse destinations;
    _Atomic size_t backlog_size;
    pthread_mutex_t lock; /* guards the backlog */
    struct link backlog;
    uint32_t pass;
};

int net_open(far_job *job)
{
    struct send_queue *queue = allocate_apart(sizeof *queue);
    if (!queue)
        return fail_memory("the job's messages");
    job->send_queue = queue;
    pthread_mutex_init(&queue->lock, NULL);
    list_init(&queue->backlog);
    sparse_init(&queue->destinations, job->size + MAX_OUTSIDERS, sizeof(struct destination));
    return FAR_OK;
}

void net_close(far_job *job)
{
    struct send_queue *queue = job->send_queue;
    if (!queue)
        return;
    LIST_EACH (item, &queue->backlog)
        free(CONTAINER_OF(item, struct backlog_entry, in_backlog));
    pthread_mutex_destroy(&queue->lock);
    sparse_free(&queue->destinations);
    free(queue);
}

/* Returns false if the transport cannot take the message yet. */
static bool offer(far_job *job, int process, struct message *message, size_t size, bool is_corked)
{
    if (job_is_dead(job, process))
        return true;
    if (job_is_outsider(job, process))
        return outside_send(job, process, message, size, is_corked);
    if (!is_neighbour(&job->peers, process))
        return !network_is_left_to_agent(job) &&
               network_send(job, process, message, size, is_corked) != FAR_ERR_BUSY;
    return ring_send(&job->peers.inboxes[neighbour_of(&job->peers, process)], job->rank,
                     process == job->rank, message, size, message->kind == MESSAGE_TAGGED);
}

/* Other messages do not count, or the replies to one stalled peer could hold back every poster. */
static size_t size_in_pool(const struct backlog_entry *entry)
{
    const struct message *message = (const void *)entry->message;
    return message->kind == MESSAGE_BATCH ? sizeof *entry + entry->size : 0;
}

static COLD void keep(far_job *job, int process, const void *message, size_t size)
{
    struct send_queue *queue = job->send_queue;
    struct backlog_entry *entry = allocate_or_wait(sizeof *entry + size);
    entry->process = process;
    entry->size = size;
    memcpy(entry->message, message, size);
    struct destination *destination = sparse_get(&queue->destinations, process, allocate_or_wait);
    atomic_fetch_add(&job->batch_pool.waiting, size_in_pool(entry));
    pthread_mutex_lock(&queue->lock);
    list_append(&queue->backlog, &entry->in_backlog);
    atomic_fetch_add(&destination->bytes, sizeof *entry + size);
    bool is_first = atomic_fetch_add(&queue->backlog_size, size) == 0;
    pthread_mutex_unlock(&queue->lock);
    if (is_first)
        doorbell_wake_agent(&job->inbox->doorbell);
}

/* An outsider must not learn the secret, and its socket proves who sends. */
static void sign(const far_job *job, int process, struct message *message)
{
    bool is_member = !job_is_outsider(job, process);
    message->secret = is_member ? job->secret : 0;
    message->from = is_member ? (uint32_t)job->rank : 0;
}

static void send_or_keep(far_job *job, int process, struct message *message, size_t size,
                         bool is_corked)
{
    tsan_message_sent(job);
    sign(job, process, message);
    if (net_is_backlogged(job, process) || !offer(job, process, message, size, is_corked))
        keep(job, process, message, size);
}

void net_send(far_job *job, int process, struct message *message, size_t size)
{
    /* Only the progressing thread sends replies. */
    send_or_keep(job, process, message, size,
                 message->kind == MESSAGE_REPLY && net_is_stream(job, process) &&
                     network_to(job, process)->corks_replies);
}

static const struct network *network_if_remote(const far_job *job, int process)
{
    return is_neighbour(&job->peers, process) ? NULL : network_to(job, process);
}

bool net_is_stream(const far_job *job, int process)
{
    const struct network *network = network_if_remote(job, process);
    return network && network->module->uncork;
}

bool net_takes_runs(const far_job *job, int process)
{
    const struct network *network = network_if_remote(job, process);
    return network && network->ports->port->takes_runs;
}

void net_send_corked(far_job *job, int process, struct message *message, size_t size)
{
    send_or_keep(job, process, message, size, true);
}

void net_send_run(far_job *job, int process, const struct split_message *run, int count)
{
    int taken = 0;
    tsan_message_sent(job);
    for (int i = 0; i < count; i++)
        sign(job, process, run[i].head);
    if (net_takes_runs(job, process) && !net_is_backlogged(job, process) &&
        !job_is_dead(job, process) && !network_is_left_to_agent(job))
        taken = (job_is_outsider(job, process) ? outside_send_run : network_send_run)(job, process,
                                                                                      run, count);
    struct message *joined = taken < count ? allocate_or_wait(MAX_MESSAGE) : NULL;
    for (; taken < count; taken++) {
        const struct split_message *next = &run[taken];
        char *body = mempcpy(joined, next->head, next->head_size);
        /* The body may be another thread's, by an order that ThreadSanitizer cannot see. */
        tsan_ignore_begin();
        if (next->body_size > 0)
            memcpy(body, next->body, next->body_size);
        tsan_ignore_end();
        send_or_keep(job, process, joined, next->head_size + next->body_size, taken + 1 < count);
    }
    free(joined);
}

void net_prepare_to_send(far_job *job, int process)
{
    int neighbour = neighbour_of(&job->peers, process);
    if (neighbour >= 0)
        ring_prepare_to_send(&job->peers.inboxes[neighbour]);
}

void net_send_empty(far_job *job, int process, enum message_kind kind, uint64_t tag)
{
    struct message message = {.kind = (uint8_t)kind, .tag = tag};
    net_send(job, process, &message, sizeof message);
}

int net_retry(far_job *job)
{
    struct send_queue *queue = job->send_queue;
    if (net_backlog(job) == 0)
        return 0;
    int sent = 0;
    pthread_mutex_lock(&queue->lock);
    queue->pass++;
    LIST_EACH (item, &queue->backlog) {
        struct backlog_entry *entry = CONTAINER_OF(item, struct backlog_entry, in_backlog);
        struct destination *destination = sparse_find(&queue->destinations, entry->process);
        if (destination->refused_in_pass == queue->pass)
            continue;
        if (!offer(job, entry->process, (void *)entry->message, entry->size, false)) {
            destination->refused_in_pass = queue->pass;
            continue;
        }
        /* Only now may a later message go straight to the transport. */
        atomic_fetch_sub(&destination->bytes, sizeof *entry + entry->size);
        atomic_fetch_sub(&queue->backlog_size, entry->size);
        atomic_fetch_sub(&job->batch_pool.waiting, size_in_pool(entry));
        list_remove(item);
        free(entry);
        sent++;
    }
    pthread_mutex_unlock(&queue->lock);
    return sent;
}

int net_receive(far_job *job, deliver_fn *deliver)
{
    int moved = ring_receive(job->inbox, deliver, job);
    if (UNLIKELY(outside_of(job)))
        moved += outside_progress(job);
    return job->network ? moved + network_receive(job, deliver) : moved;
}

void net_forget(far_job *job, int process)
{
    if (is_neighbour(&job->peers, process))
        for (int i = 0; i < job->peers.neighbour_count; i++)
            ring_forget(&job->peers.inboxes[i], process);
}

size_t net_backlog(const far_job *job)
{
    return atomic_load(&job->send_queue->backlog_size);
}

size_t net_backlog_for(const far_job *job, int process)
{
    struct destination *destination = sparse_find(&job->send_queue->destinations, process);
    return destination ? atomic_load(&destination->bytes) : 0;
}
