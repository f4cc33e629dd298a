/* The wait and test calls, and other waits for the host. A thread waits in Farside instead of the
 * host while a request of this layer's is in transit. It also does so while operations for the
 * agent keep arriving, because each of them would otherwise have to wake the agent. */
#include "mpi/wait.h"

#include "base/sleep.h"
#include "mpi/layer.h"
#include "mpi/request.h"
#include <sched.h>

/* A wait tests the host's requests once in this many polls, and whenever a request has finished. */
enum { LOOKS_PER_TEST = 8, LOOKS_PER_PROBE = 64, FULL_CREDIT = 16 };
enum { QUIET_LOOKS = 1024, MOST_BYPASSES = 16, MOST_INTAKES = 1024 }; /* of the barrier */
/* The host may give up the core in each call. */
#define LONGEST_INTAKE (50 * MILLISECOND)
/* A rank's count of collectives may be wrong after an error, so the wait for it has to end. */
#define LONGEST_IDLE_ARRIVAL (100 * MILLISECOND)
/* One call may stand in for each such time, which costs a program about a hundredth at most. */
#define CREDIT_INTERVAL (30 * MICROSECOND)

static bool is_any_in_transit(void)
{
    return UNLIKELY(atomic_load(&requests_in_transit) != 0);
}

static void end_bypasses(void)
{
    layer.bypasses = 0;
    layer.job->face.idle(layer.job->face.idle_argument);
}

static void before_test(void)
{
    /* Open MPI's tests of several requests make progress only after they have looked. */
    if (UNLIKELY(layer.bypasses > 0))
        end_bypasses();
    if (!is_any_in_transit() || requests_deliver_arrivals())
        return;
    (void)layer_pause(far_job_team(layer.job), 0);
    requests_deliver_arrivals();
}

/* A wait call's arguments, and the test call that stands in for it. */
struct wait {
    int (*test)(struct wait *wait);
    int count;
    MPI_Request *requests;
    int *found, *indices;
    MPI_Status *statuses;
    int is_over, error;
    unsigned looks;
};

static bool test(struct wait *wait)
{
    wait->error = wait->test(wait);
    wait->is_over = wait->is_over || wait->error != MPI_SUCCESS;
    return wait->is_over;
}

static int is_settled(void *argument)
{
    struct wait *wait = argument;
    bool has_news = requests_deliver_arrivals();
    if (!is_any_in_transit())
        return 1;
    return (has_news || wait->looks++ % LOOKS_PER_TEST == 0) && test(wait);
}

/* Every turn of every wait in which a thread stands in for the agent passes through here. */
static int stand_in_turn(void *wait)
{
    requests_deliver_arrivals();
    layer_adopt_earned();
    return test(wait);
}

static void stand_in_for_agent(struct wait *wait)
{
    if (!layer.is_concurrent || !atomic_exchange(&layer.has_stand_in, true)) {
        layer.job->ops->stand_in(layer.job, stand_in_turn, wait);
        atomic_store_explicit(&layer.has_stand_in, false, memory_order_release);
    }
}

/* False if the host may do the rest of the waiting. */
static NOINLINE bool wait_in_farside(struct wait *wait)
{
    /* A peer's death does not end the wait: the operations on that peer complete, as failures. */
    while (far_wait(far_job_team(layer.job), is_settled, wait, FAR_FOREVER) != FAR_OK)
        continue;
    if (!wait->is_over && waits_stand_in() && !test(wait))
        stand_in_for_agent(wait);
    return wait->is_over;
}

static int test_one(struct wait *wait)
{
    return HOST(Test)(wait->requests, &wait->is_over, wait->statuses);
}

static int test_all(struct wait *wait)
{
    return HOST(Testall)(wait->count, wait->requests, &wait->is_over, wait->statuses);
}

static int test_any(struct wait *wait)
{
    return HOST(Testany)(wait->count, wait->requests, wait->found, &wait->is_over, wait->statuses);
}

static int test_some(struct wait *wait)
{
    REQUIRE(
        HOST(Testsome)(wait->count, wait->requests, wait->found, wait->indices, wait->statuses));
    wait->is_over = *wait->found != 0;
    return MPI_SUCCESS;
}

#define WAIT_IN_FARSIDE(...)                           \
    do {                                               \
        if (is_any_in_transit() || waits_stand_in()) { \
            struct wait wait = {__VA_ARGS__};          \
            if (wait_in_farside(&wait))                \
                return OBSERVE_HOST(wait.error);       \
        }                                              \
    } while (0)

NOINLINE int wait_for_one(MPI_Request *request, MPI_Status *status)
{
    WAIT_IN_FARSIDE(test_one, 1, request, .statuses = status);
    return OBSERVE_HOST(HOST(Wait)(request, status));
}

INTERPOSE(Wait, MPI_Request *request, MPI_Status *status)
{
    if (request && *request == shared_request && status == MPI_STATUS_IGNORE && layer.is_started) {
        *request = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    int error;
    if (request && is_any_in_transit() && request_wait_for_latest(request, status, &error))
        return error;
    return wait_for_one(request, status);
}

INTERPOSE(Waitall, int count, MPI_Request requests[], MPI_Status *statuses)
{
    WAIT_IN_FARSIDE(test_all, count, requests, .statuses = statuses);
    return OBSERVE_HOST(HOST(Waitall)(count, requests, statuses));
}

INTERPOSE(Waitany, int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    WAIT_IN_FARSIDE(test_any, count, requests, index, .statuses = status);
    return OBSERVE_HOST(HOST(Waitany)(count, requests, index, status));
}

INTERPOSE(Waitsome, int count, MPI_Request requests[], int *found, int indices[],
          MPI_Status statuses[])
{
    WAIT_IN_FARSIDE(test_some, count, requests, found, indices, .statuses = statuses);
    return OBSERVE_HOST(HOST(Waitsome)(count, requests, found, indices, statuses));
}

static FAST_THREAD_LOCAL struct {
    int64_t calls, granted_ns;
} credit;

bool waits_spend_credit(void)
{
    if (credit.calls == 0) {
        int64_t now = clock_ns();
        int64_t calls = (now - credit.granted_ns) / CREDIT_INTERVAL;
        if (calls == 0)
            return false;
        credit.calls = calls < FULL_CREDIT ? calls : FULL_CREDIT;
        credit.granted_ns = now;
    }
    credit.calls--;
    return true;
}

int waits_earn_credit(unsigned moves, int error)
{
    if (moves != atomic_load_explicit(&layer.job->progress.moves, memory_order_relaxed))
        credit.calls = FULL_CREDIT;
    return error;
}

struct probe {
    struct wait wait;
    int from, tag;
    MPI_Comm comm;
    MPI_Message *message;
};

static int test_probe(struct wait *wait)
{
    const struct probe *probe = CONTAINER_OF(wait, struct probe, wait);
    return probe->message
               ? HOST(Improbe)(probe->from, probe->tag, probe->comm, &wait->is_over, probe->message,
                               wait->statuses)
               : HOST(Iprobe)(probe->from, probe->tag, probe->comm, &wait->is_over, wait->statuses);
}

int wait_for_message(int from, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    struct probe probe = {{test_probe, .statuses = status}, from, tag, comm, message};
    if (wait_in_farside(&probe.wait))
        return probe.wait.error;
    return message ? HOST(Mprobe)(from, tag, comm, message, status)
                   : HOST(Probe)(from, tag, comm, status);
}

bool waits_is_world(MPI_Comm comm)
{
    void *nothing;
    int is_world = comm == MPI_COMM_WORLD;
    if (!is_world && comm != MPI_COMM_NULL)
        PMPI_Comm_get_attr(comm, layer.world_key, &nothing, &is_world);
    /* Open MPI copies attributes in MPI_Comm_create_group too. */
    int size = layer.job->size;
    if (is_world && comm != MPI_COMM_WORLD)
        PMPI_Comm_size(comm, &size);
    return is_world && size == layer.job->size;
}

/* This rank's own copies of the counts in its inbox. Reading those would take their cache line away
 * from a neighbour that polls it. */
static struct {
    uint64_t collectives, barrier_steps;
} own;

/* A nonblocking collective would have to be every rank's choice, and might reduce in another order.
 * So each rank publishes how many collectives it has begun on MPI_COMM_WORLD and its duplicates,
 * and a rank that expects operations enters the host only when its neighbours have. */
bool waits_count_collective(MPI_Comm comm)
{
    bool is_world = waits_is_world(comm);
    if (is_world) /* the count is a hint, and orders nothing */
        atomic_store_explicit(&layer.job->inbox->host_collectives, ++own.collectives,
                              memory_order_relaxed);
    return is_world;
}

struct arrivals {
    struct wait wait;
    int next, end; /* the neighbours that are still awaited */
    unsigned turns, moves;
    int64_t moved_ns;
};

static int test_arrivals(struct wait *wait)
{
    struct arrivals *arrivals = CONTAINER_OF(wait, struct arrivals, wait);
    const far_job *job = layer.job;
    while (arrivals->next < arrivals->end &&
           atomic_load_explicit(&job->peers.inboxes[arrivals->next].host_collectives,
                                memory_order_relaxed) >= own.collectives)
        arrivals->next++;
    wait->is_over = arrivals->next == arrivals->end;
    if (wait->is_over || ++arrivals->turns % LOOKS_PER_PROBE != 0)
        return MPI_SUCCESS;
    job->face.idle(
        job->face.idle_argument); /* a neighbour may need this rank's host to get there */
    unsigned moves = atomic_load_explicit(&job->progress.moves, memory_order_relaxed);
    if (arrivals->moved_ns == 0 || moves != arrivals->moves)
        arrivals->moved_ns = clock_ns();
    else
        wait->is_over = clock_ns() - arrivals->moved_ns > LONGEST_IDLE_ARRIVAL;
    arrivals->moves = moves;
    return MPI_SUCCESS;
}

void wait_for_arrivals(int awaited)
{
    const struct peers *peers = &layer.job->peers;
    struct arrivals arrivals = {.wait = {.test = test_arrivals}, .end = peers->neighbour_count};
    if (awaited != AWAITS_ALL) {
        if (awaited < 0 || awaited >= layer.job->size || !is_neighbour(peers, awaited))
            return;
        arrivals.next = neighbour_of(peers, awaited);
        arrivals.end = arrivals.next + 1;
    }
    if (!test(&arrivals.wait))
        stand_in_for_agent(&arrivals.wait);
}

/* A dissemination barrier. Each rank publishes how many steps it has begun, in all its barriers,
 * and ends a step when the rank at that step's distance has begun it too. */
struct barrier {
    struct wait wait;
    int distance;
    unsigned turns, moves, moved_turn;
};

/* Release pairs with the acquire in test_barrier. */
static void begin_step(void)
{
    atomic_store_explicit(&layer.job->inbox->barrier_steps, ++own.barrier_steps,
                          memory_order_release);
}

static int test_barrier(struct wait *wait)
{
    struct barrier *barrier = CONTAINER_OF(wait, struct barrier, wait);
    const far_job *job = layer.job;
    int size = job->peers.neighbour_count;
    while (barrier->distance < size) {
        int partner = (int)(job->inbox - job->peers.inboxes) + barrier->distance;
        const struct inbox *other = &job->peers.inboxes[partner < size ? partner : partner - size];
        if (atomic_load_explicit(&other->barrier_steps, memory_order_acquire) < own.barrier_steps)
            break;
        barrier->distance *= 2;
        if (barrier->distance < size)
            begin_step();
    }
    /* The host's own barrier reports a death, in whatever way the program has asked of it. */
    wait->is_over = barrier->distance >= size || atomic_load(&job->liveness.deaths) != 0;
    if (wait->is_over)
        return MPI_SUCCESS;
    unsigned moves = face_progress_count(job);
    if (moves != barrier->moves)
        barrier->moved_turn = barrier->turns;
    barrier->moves = moves;
    /* While no operation comes, messages must not wait longer than in the host's own barrier. The
     * host may yield too, so a turn does only one of the two. */
    bool is_quiet = ++barrier->turns - barrier->moved_turn > QUIET_LOOKS;
    if (job->peers.oversubscribed ? barrier->turns % 2 == 0
                                  : is_quiet || barrier->turns % LOOKS_PER_PROBE == 0)
        job->face.idle(job->face.idle_argument);
    else if (job->peers.oversubscribed)
        sched_yield();
    return MPI_SUCCESS;
}

/* Each call of the host takes in at least one message. Barriers order the store before the loads in
 * wait_at_barrier, and all ranks that make it have begun equally many steps. */
void waits_prepare_first_probe(void)
{
    int64_t end_ns = clock_ns() + LONGEST_INTAKE;
    for (int i = 0; i < MOST_INTAKES && clock_ns() < end_ns; i++)
        end_bypasses();
    layer.lacks_intake = false;
    atomic_store_explicit(&layer.job->peers.inboxes->host_barriers_after, own.barrier_steps,
                          memory_order_relaxed);
}

/* A rank that always arrives last never waits, but a program may poll with barriers for a message
 * that needs this rank's host. The host runs while the neighbours read this rank's first step. */
int wait_at_barrier(MPI_Comm comm)
{
    const far_job *job = layer.job;
    struct barrier barrier = {.wait = {.test = test_barrier}, .distance = 1};
    begin_step();
    if (UNLIKELY(layer.bypasses >= MOST_BYPASSES))
        end_bypasses();
    if (!test(&barrier.wait))
        stand_in_for_agent(&barrier.wait);
    uint64_t after =
        atomic_load_explicit(&job->peers.inboxes->host_barriers_after, memory_order_relaxed);
    layer.needs_host_barriers = after != 0 && after < own.barrier_steps;
    layer.lacks_intake = !layer.needs_host_barriers;
    if (layer.needs_host_barriers || barrier.distance < job->peers.neighbour_count)
        return HOST(Barrier)(comm);
    layer.bypasses++;
    return MPI_SUCCESS;
}

#define DEFINE_TEST(name, parameters, arguments)   \
    INTERPOSE(name, SPREAD parameters)             \
    {                                              \
        before_test();                             \
        return OBSERVE_HOST(HOST(name) arguments); \
    }

DEFINE_TEST(Test, (MPI_Request * request, int *is_done, MPI_Status *status),
            (request, is_done, status))
DEFINE_TEST(Testall, (int count, MPI_Request requests[], int *is_done, MPI_Status statuses[]),
            (count, requests, is_done, statuses))
DEFINE_TEST(Testany,
            (int count, MPI_Request requests[], int *index, int *is_done, MPI_Status *status),
            (count, requests, index, is_done, status))
DEFINE_TEST(Testsome,
            (int count, MPI_Request requests[], int *found, int indices[], MPI_Status statuses[]),
            (count, requests, found, indices, statuses))
DEFINE_TEST(Request_get_status, (MPI_Request request, int *is_done, MPI_Status *status),
            (request, is_done, status))

#if HAVE_MPI_4_1
DEFINE_TEST(Request_get_status_all,
            (int count, const MPI_Request requests[], int *is_done, MPI_Status *statuses),
            (count, requests, is_done, statuses))
DEFINE_TEST(Request_get_status_any,
            (int count, const MPI_Request requests[], int *index, int *is_done, MPI_Status *status),
            (count, requests, index, is_done, status))
DEFINE_TEST(Request_get_status_some,
            (int count, const MPI_Request requests[], int *found, int indices[],
             MPI_Status *statuses),
            (count, requests, found, indices, statuses))
#endif
