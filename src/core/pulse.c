/* A process that was sent something and says nothing is pinged, and its agent answers. One that
 * stays silent for FARSIDE_TIMEOUT is dead. Each process also watches the next, so every death is
 * seen by somebody, who tells the others in a logarithmic number of steps. */
#include "core/pulse.h"

#include "base/error.h"
#include "core/post.h"
#include "core/roll.h"
#include <stdlib.h>

/* Beats are counted, and not time, so a process that was itself stopped blames nobody. */
enum { BEATS_TO_TIME_OUT = 16, FIRST_PING = 2, BEATS_BETWEEN_PINGS = 4 };

int pulse_open(far_job *job)
{
    struct pulse *pulse = job->network->pulse = calloc(1, sizeof *pulse + (size_t)job->size);
    if (!pulse)
        return fail_memory("the network");
    pulse->beat_ns = job->settings.timeout * SECOND / BEATS_TO_TIME_OUT;
    pulse->last_beat_ns = clock_ns();
    return FAR_OK;
}

static void declare_dead(far_job *job, int process)
{
    roll_mark_dead(job, process);
    doorbell_wake_agent(&job->inbox->doorbell);
}

void pulse_lose(far_job *job, int process)
{
    /* Others may rightly have left already. If this one has not, the time-out finds it. */
    if (!atomic_load(&job->leaving))
        declare_dead(job, process);
}

static void tell(far_job *job, int process, enum message_kind kind, uint64_t tag)
{
    struct message message = {.kind = (uint8_t)kind, .tag = tag};
    post_send(job, process, &message, sizeof message);
}

static int next_living(const far_job *job)
{
    int next = (job->rank + 1) % job->size;
    while (next != job->rank && job_is_dead(job, next))
        next = (next + 1) % job->size;
    return next;
}

void pulse_beat(far_job *job, int64_t now_ns)
{
    struct pulse *pulse = job->network->pulse;
    if (pulse->beat_ns == 0 || now_ns - pulse->last_beat_ns < pulse->beat_ns)
        return;
    pulse->last_beat_ns = now_ns;
    int next = next_living(job);
    if (job->neighbour_of[next] < 0)
        pulse_expect(job, next);
    for (int process = 0; process < job->size; process++) {
        uint8_t silence = atomic_load_explicit(&pulse->silence[process], memory_order_relaxed);
        if (silence == 0 || job_is_dead(job, process) ||
            !atomic_compare_exchange_strong(&pulse->silence[process], &silence,
                                            (uint8_t)(silence + 1)))
            continue;
        if (silence > FIRST_PING + BEATS_TO_TIME_OUT)
            declare_dead(job, process);
        else if (silence % BEATS_BETWEEN_PINGS == FIRST_PING)
            tell(job, process, MESSAGE_PING, 0);
    }
}

void pulse_take(far_job *job, const struct message *message)
{
    if (message->kind == MESSAGE_PING)
        tell(job, (int)message->from, MESSAGE_PONG, 0);
    else if (message->tag < (uint64_t)job->size && message->tag != (uint64_t)job->rank)
        declare_dead(job, (int)message->tag);
}

void pulse_spread_death(far_job *job, int process)
{
    tell(job, next_living(job), MESSAGE_DEATH, (uint64_t)process);
    for (int distance = 2; distance < job->size; distance *= 2)
        tell(job, (job->rank + distance) % job->size, MESSAGE_DEATH, (uint64_t)process);
}
