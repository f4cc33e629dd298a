/* Each team's log of arrivals, and finding the last in each of its collectives. */
#include "inspect/profile/arrivals.h"

#include "base/allocate.h"
#include "core/job.h"
#include "progress/tagged.h"

enum { LOG_LENGTH = 1024 };

struct arrival {
    int64_t lateness_ns; /* only its differences between members have a meaning */
    int64_t process;
};

struct log {
    struct link in_arrivals;
    far_team *team;
    size_t count;
    struct entry {
        int64_t lateness_ns, waiting_ns;
    } entries[LOG_LENGTH];
};

void arrivals_open(struct arrivals *arrivals)
{
    list_init(&arrivals->teams);
}

void arrivals_close(struct arrivals *arrivals)
{
    LIST_EACH (item, &arrivals->teams)
        free(CONTAINER_OF(item, struct log, in_arrivals));
}

static struct log *find_log(struct arrivals *arrivals, far_team *team, bool may_create)
{
    spin_lock(&arrivals->lock);
    struct link *at = arrivals->teams.next;
    while (at != &arrivals->teams && CONTAINER_OF(at, struct log, in_arrivals)->team->id < team->id)
        at = at->next;
    struct log *log = at != &arrivals->teams ? CONTAINER_OF(at, struct log, in_arrivals) : NULL;
    if (log && log->team != team)
        log = NULL;
    if (!log && may_create) {
        log = allocate_or_wait(sizeof *log);
        log->team = team;
        log->count = 0;
        list_append(at, &log->in_arrivals);
    }
    spin_unlock(&arrivals->lock);
    return log;
}

/* Reduces `latest` up a binomial tree, and broadcasts the result down it. `others` is scratch space
 * of the same size. */
static int find_latest(far_team *team, struct arrival *latest, struct arrival *others, size_t count)
{
    size_t size = count * sizeof *latest;
    int reach = 1;
    for (; reach < team->size && !(team->rank & reach); reach *= 2) {
        if (team->rank + reach >= team->size)
            continue;
        TRY(tagged_receive(team, team->rank + reach, others, size));
        for (size_t i = 0; i < count; i++)
            if (others[i].lateness_ns > latest[i].lateness_ns)
                latest[i] = others[i];
    }
    if (team->rank > 0)
        TRY(tagged_send(team, team->rank - reach, latest, size));
    return tagged_broadcast(team, latest, size);
}

static void settle(struct log *log, struct thread_profile *profile)
{
    size_t count = log->count;
    log->count = 0;
    if (count == 0)
        return;
    struct arrival *latest = allocate_or_wait(2 * count * sizeof *latest);
    for (size_t i = 0; i < count; i++)
        latest[i] = (struct arrival){log->entries[i].lateness_ns, log->team->job->rank};
    if (find_latest(log->team, latest, latest + count, count) == FAR_OK)
        for (size_t i = 0; i < count; i++)
            profile->cells[latest[i].process].waited_ns +=
                min_size((size_t)(latest[i].lateness_ns - log->entries[i].lateness_ns),
                         (size_t)log->entries[i].waiting_ns);
    free(latest);
}

void arrivals_record(struct arrivals *arrivals, far_team *team, const struct step *step,
                     struct thread_profile *profile)
{
    /* Hosts do not share a clock, so between them the member that waited least counts as the last
     * to arrive. */
    int64_t lateness = team->job->peers.on_one_host ? step->began_ns : -step->waiting_ns;
    struct log *log = find_log(arrivals, team, true);
    log->entries[log->count++] = (struct entry){lateness, step->waiting_ns};
    if (log->count == LOG_LENGTH)
        settle(log, profile);
}

void arrivals_end_team(struct arrivals *arrivals, far_team *team, struct thread_profile *profile)
{
    struct log *log = find_log(arrivals, team, false);
    if (!log)
        return;
    settle(log, profile);
    spin_lock(&arrivals->lock);
    list_remove(&log->in_arrivals);
    spin_unlock(&arrivals->lock);
    free(log);
}

/* Every process takes its teams in the order of their ids, so none waits for a member that is busy
 * with another team. */
void arrivals_end_all(struct arrivals *arrivals, struct thread_profile *profile)
{
    LIST_EACH (item, &arrivals->teams)
        settle(CONTAINER_OF(item, struct log, in_arrivals), profile);
}
