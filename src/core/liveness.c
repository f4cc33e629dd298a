/* Each neighbour holds a record lock on its own byte of a shared file, so a free lock means a
 * death. The kernel drops such a lock when its process ends, a forked child does not inherit it,
 * and one descriptor serves for all peers. */
#include "core/liveness.h"

#include "base/allocate.h"
#include "core/team.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#define POLL_INTERVAL (100 * MILLISECOND)

enum { PRESENT = 1, LEFT, DEAD };

struct liveness_file {
    _Atomic int64_t polled_ns;
    _Atomic int deaths;
    _Atomic int first_dead;   /* 1 + the first death that any neighbour has seen, or 0 */
    _Atomic int first_silent; /* 1 + the first process that has timed out, or 0 */
    _Atomic uint8_t states[];
};

static size_t file_size(int neighbour_count)
{
    return sizeof(struct liveness_file) + (size_t)neighbour_count;
}

static struct flock lock_of(int neighbour)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = neighbour, .l_len = 1};
}

int liveness_create_file(int neighbour_count)
{
    int descriptor = memfd_create("farside-liveness", MFD_CLOEXEC);
    if (descriptor < 0)
        return fail_errno("cannot make the node's liveness file");
    if (ftruncate(descriptor, (off_t)file_size(neighbour_count)) == 0)
        return descriptor;
    error_describe_errno("cannot size the node's liveness file");
    close(descriptor);
    return FAR_ERR_SYSTEM;
}

int liveness_register(far_job *job, int descriptor)
{
    struct liveness_file *file = mmap(NULL, file_size(job->peers.neighbour_count),
                                      PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (file == MAP_FAILED) {
        error_describe_errno("cannot map the node's liveness file");
        close(descriptor);
        return FAR_ERR_SYSTEM;
    }
    job->liveness.file = file;
    job->liveness.descriptor = descriptor;

    int self = job->peers.self;
    struct flock lock = lock_of(self);
    if (fcntl(descriptor, F_SETLK, &lock) != 0)
        return fail_errno("cannot lock the node's liveness file");
    atomic_store(&file->states[self], PRESENT);
    return FAR_OK;
}

void liveness_close(far_job *job, bool cleanly)
{
    struct liveness_file *file = job->liveness.file;
    if (!file)
        return;
    if (cleanly)
        atomic_store(&file->states[job->peers.self], LEFT);
    munmap(file, file_size(job->peers.neighbour_count));
    close(job->liveness.descriptor);
}

bool liveness_has_left(const far_job *job, int process)
{
    int neighbour = neighbour_of(&job->peers, process);
    return neighbour >= 0 && atomic_load(&job->liveness.file->states[neighbour]) == LEFT;
}

int liveness_find_pid(const far_job *job, int neighbour)
{
    struct flock lock = lock_of(neighbour);
    bool is_held = fcntl(job->liveness.descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    return is_held && lock.l_pid > 0 ? lock.l_pid : 0;
}

bool liveness_any_death_seen(const far_job *job)
{
    return atomic_load(&job->liveness.file->first_dead) != 0;
}

static void find_dead_neighbours(far_job *job)
{
    struct liveness_file *file = job->liveness.file;
    for (int i = 0; i < job->peers.neighbour_count; i++) {
        struct flock lock = lock_of(i);
        uint8_t present = PRESENT;
        if (job->peers.neighbours[i].process != job->rank &&
            atomic_load(&file->states[i]) == PRESENT &&
            fcntl(job->liveness.descriptor, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK &&
            atomic_compare_exchange_strong(&file->states[i], &present, DEAD))
            atomic_fetch_add(&file->deaths, 1);
    }
}

void liveness_poll(far_job *job, int64_t now_ns)
{
    struct job_liveness *liveness = &job->liveness;
    int64_t polled = atomic_load_explicit(&liveness->file->polled_ns, memory_order_relaxed);
    if (llabs(now_ns - polled) >= POLL_INTERVAL &&
        atomic_compare_exchange_strong(&liveness->file->polled_ns, &polled, now_ns))
        find_dead_neighbours(job);

    int deaths = atomic_load(&liveness->file->deaths);
    if (deaths == atomic_load_explicit(&liveness->deaths_seen, memory_order_relaxed))
        return;
    for (int i = 0; i < job->peers.neighbour_count; i++)
        if (atomic_load(&liveness->file->states[i]) == DEAD)
            liveness_mark_dead(job, job->peers.neighbours[i].process);
    atomic_store_explicit(&liveness->deaths_seen, deaths, memory_order_relaxed);
}

void liveness_poll_now(far_job *job)
{
    find_dead_neighbours(job);
    liveness_poll(job, clock_ns());
}

static void mark(far_job *job, int process)
{
    _Atomic uint8_t *state = sparse_get(&job->liveness.peer_states, process, allocate_or_wait);
    if (atomic_compare_exchange_strong(state, &(uint8_t){PEER_ALIVE}, PEER_DEAD))
        atomic_fetch_add(&job->liveness.deaths, 1);
}

void liveness_mark_dead(far_job *job, int process)
{
    /* A neighbour may have exited because of an earlier death. If so, the file names that one. */
    int first = 0;
    if (atomic_compare_exchange_strong(&job->liveness.file->first_dead, &first, 1 + process) ||
        first == 1 + job->rank)
        first = 1 + process;
    atomic_compare_exchange_strong(&job->liveness.first_dead, &(int){0}, first);
    mark(job, first - 1);
    mark(job, process);
}

void liveness_ask_for_cleanup(far_job *job, int process)
{
    if (job_is_outsider(job, process))
        atomic_store(&job->liveness.outsiders_need_cleanup, true);
    else
        atomic_fetch_add(&job->liveness.deaths, 1);
    doorbell_wake_agent(&job->inbox->doorbell);
}

void liveness_record_timeout(far_job *job, int process)
{
    atomic_compare_exchange_strong(&job->liveness.file->first_silent, &(int){0}, 1 + process);
}

bool liveness_timed_out(const far_job *job, int process)
{
    return atomic_load(&job->liveness.file->first_silent) == 1 + process;
}

static const char *describe_state(const far_job *job, int process)
{
    if (liveness_timed_out(job, process))
        return "has been silent for longer than FARSIDE_TIMEOUT allows, and counts as dead";
    return is_neighbour(&job->peers, process) ? "has died" : "has died or cannot be reached";
}

void liveness_describe_death(const far_job *job, int process)
{
    if (job_is_outsider(job, process)) {
        error_describe("the connection to the region has ended: its process has died or cannot be "
                       "reached, or the region has been withdrawn or disconnected");
        return;
    }
    int first = atomic_load(&job->liveness.first_dead) - 1;
    int named = first >= 0 ? first : process;
    error_describe("process %d of the job %s", named, describe_state(job, named));
    if (named != process)
        error_describe("%s, and process %d has gone since", far_error_message(), process);
}

int liveness_check_team(const far_team *team)
{
    if (LIKELY(atomic_load(&team->job->liveness.deaths) == 0))
        return FAR_OK;
    int first = atomic_load(&team->job->liveness.first_dead) - 1;
    if (first >= 0 && team_rank_of(team, first) >= 0)
        return liveness_fail(team->job, first);
    SPARSE_EACH (process, &team->job->liveness.peer_states)
        if (job_is_dead(team->job, process) && team_rank_of(team, process) >= 0)
            return liveness_fail(team->job, process);
    return FAR_OK;
}
