/* The wait and test calls. A thread waits in Farside instead of the host while a request of this
 * layer's is in transit. It also does so while operations for the agent keep arriving, because each
 * of them would otherwise have to wake the agent. */
#include "mpi/wait.h"

#include "mpi/layer.h"
#include "mpi/request.h"

/* A wait tests the host's requests once in this many polls, and whenever a request has finished. */
enum { LOOKS_PER_TEST = 8 };

static bool is_any_in_transit(void)
{
    return UNLIKELY(atomic_load(&requests_in_transit) != 0);
}

static void before_test(void)
{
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
