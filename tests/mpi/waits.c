/* The host's blocking calls keep their meaning while the caller executes other ranks' operations.
 */
#include "cases.h"

#include <sched.h>
#include <stdatomic.h>

enum { ADDS = 20, LONG = 50000 };
static struct arena arena;
static long expected;
static int message[LONG];

/* The last rank goes straight to the next call, and so waits there while the others add. */
static void add_to_last(void)
{
    long one = 1;
    long old;
    for (int i = 0; i < ADDS && me != ranks - 1; i++) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, ranks - 1, 0, MPI_SUM, arena.win);
        MPI_Win_flush(ranks - 1, arena.win);
    }
    expected += (long)ADDS * (ranks - 1);
}

static void check_status(MPI_Status *status, int source, int tag, int count)
{
    int received;
    MPI_Get_count(status, MPI_INT, &received);
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag && received == count);
}

static void messages(MPI_Comm comm)
{
    int last = ranks - 1;
    int word = -1;
    MPI_Status status;
    MPI_Message matched;
    add_to_last();
    message[LONG - 1] = me;
    if (me == last) {
        MPI_Send(message, LONG, MPI_INT, 0, 1, comm);
        MPI_Ssend(&me, 1, MPI_INT, 0, 2, comm);
        MPI_Probe(MPI_ANY_SOURCE, 3, comm, &status);
        check_status(&status, 0, 3, 1);
        MPI_Mprobe(0, 3, comm, &matched, &status);
        MPI_Mrecv(&word, 1, MPI_INT, &matched, &status);
        CHECK_EQUAL(word, last);
    } else if (me == 0) {
        MPI_Recv(message, LONG, MPI_INT, last, 1, comm, &status);
        CHECK_EQUAL(message[LONG - 1], last);
        MPI_Recv(&word, 1, MPI_INT, last, MPI_ANY_TAG, comm, &status);
        check_status(&status, last, 2, 1);
        MPI_Send(&word, 1, MPI_INT, last, 3, comm);
    }
    add_to_last();
    MPI_Sendrecv(&me, 1, MPI_INT, next, 4, &word, 1, MPI_INT, previous, 4, comm, &status);
    check_status(&status, previous, 4, 1);
    CHECK_EQUAL(word, previous);
    MPI_Sendrecv(&me, 1, MPI_INT, MPI_PROC_NULL, 5, &word, 1, MPI_INT, MPI_PROC_NULL, 5, comm,
                 &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

static void collectives(MPI_Comm comm)
{
    int all[MOST_RANKS];
    int word = me;
    add_to_last();
    MPI_Bcast(&word, 1, MPI_INT, 0, comm);
    CHECK_EQUAL(word, 0);
    add_to_last();
    MPI_Allreduce(&me, &word, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(word, ranks * (ranks - 1) / 2);
    add_to_last();
    MPI_Gather(&me, 1, MPI_INT, all, 1, MPI_INT, ranks - 1, comm);
    CHECK(me != ranks - 1 || (all[0] == 0 && all[me] == me));
    add_to_last();
    MPI_Scan(&me, &word, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(word, me * (me + 1) / 2);
}

/* Each rank in turn arrives last, after additions that the others must then find. */
static void barriers(MPI_Comm comm)
{
    long one = 1;
    long found;
    for (int late = 0; late < ranks; late++) {
        for (int i = 0; i < ADDS && me == late; i++) {
            MPI_Accumulate(&one, 1, MPI_LONG, ranks - 1, 0, 1, MPI_LONG, MPI_SUM, arena.win);
            MPI_Win_flush(ranks - 1, arena.win);
        }
        expected += ADDS;
        MPI_Barrier(comm);
        MPI_Fetch_and_op(NULL, &found, MPI_LONG, ranks - 1, 0, MPI_NO_OP, arena.win);
        MPI_Win_flush(ranks - 1, arena.win);
        CHECK_EQUAL(found, expected);
        MPI_Barrier(comm);
    }
}

/* Rank 0 cannot reach the barrier until rank 1's host, in that barrier, has taken its message. */
static void host_moves_before_a_collective(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (me == 1)
        MPI_Irecv(message, LONG, MPI_INT, 0, 6, MPI_COMM_WORLD, &request);
    if (me == 0)
        MPI_Ssend(message, LONG, MPI_INT, 1, 6, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 1 makes no call but barriers, and is the last to arrive at each. Its host must still take
 * rank 0's message, whose completion ends the loop. */
static void host_moves_in_barriers_that_do_not_wait(void)
{
    enum { MOST_ROUNDS = 1000 };
    _Atomic int *stage;
    MPI_Win win;
    MPI_Aint size;
    int unit;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win_allocate_shared(me == 0 ? 2 * sizeof *stage : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                            &stage, &win);
    MPI_Win_shared_query(win, 0, &size, &unit, &stage);
    _Atomic int *arrivals = stage;
    _Atomic int *last_round = stage + 1;
    if (me == 0) {
        *arrivals = 0;
        *last_round = MOST_ROUNDS;
    }
    if (me == 1)
        MPI_Irecv(message, 1, MPI_INT, 0, 8, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 1; round <= *last_round; round++) {
        int is_sent = false;
        if (me == 0 && round == 2)
            MPI_Issend(message, 1, MPI_INT, 1, 8, MPI_COMM_WORLD, &request);
        if (me == 0 && round >= 2)
            MPI_Test(&request, &is_sent, MPI_STATUS_IGNORE);
        if (is_sent)
            *last_round = round;
        ++*arrivals;
        while (me == 1 && *arrivals < round * ranks)
            sched_yield();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK(*last_round < MOST_ROUNDS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_free(&win);
}

/* The standard promises neither of the next two, but some hosts' barriers on one node give them. */
static void one_test_finds_a_message_from_before_a_barrier(void)
{
    for (int round = 0; round < 20; round++) {
        int is_done;
        MPI_Request request = MPI_REQUEST_NULL;
        if (me == 1)
            MPI_Irecv(message, 1, MPI_INT, 0, 9, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        if (me == 0)
            MPI_Send(message, 1, MPI_INT, 1, 9, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Testall(1, &request, &is_done, &(MPI_Status){0});
        CHECK(is_done);
    }
}

/* Only one rank probes, and the others must change their barriers with it. */
static void one_probe_finds_the_last_message_from_before_a_barrier(void)
{
    enum { TAGS = 12 };
    for (int round = 0; round < 20; round++) {
        int is_found = true;
        for (int tag = 0; tag < TAGS && me == 0; tag++)
            MPI_Send(message, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        if (me == 1)
            MPI_Iprobe(0, TAGS - 1, MPI_COMM_WORLD, &is_found, MPI_STATUS_IGNORE);
        CHECK(is_found || round > 0); /* later barriers are the host's, and MPICH 5's miss it */
        for (int tag = 0; tag < TAGS && me == 1; tag++)
            MPI_Recv(message, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* The other ranks keep rank 0 busy until its collective on a part of the world has ended. */
static void a_part_of_the_world_awaits_no_others(void)
{
    long found = 0;
    long one = 1;
    struct arena flag = arena_open(CREATE, sizeof found);
    MPI_Win_lock_all(0, flag.win);
    if (me == 0) {
        MPI_Comm part;
        MPI_Group group = group_of(0);
        MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &part);
        MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_LONG, MPI_SUM, part);
        MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, flag.win);
        MPI_Comm_free(&part);
        MPI_Group_free(&group);
    }
    while (found == 0) {
        MPI_Fetch_and_op(NULL, &found, MPI_LONG, 0, 0, MPI_NO_OP, flag.win);
        MPI_Win_flush(0, flag.win);
    }
    CHECK_EQUAL(found, 1);
    MPI_Win_unlock_all(flag.win);
    arena_close(&flag);
}

/* The error goes to the handler of the call's own communicator, and leaves no receive posted. */
static void errors_are_returned(MPI_Comm comm)
{
    int word = -1;
    int class;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Sendrecv(&me, 1, MPI_INT, ranks, 7, &word, 1, MPI_INT, previous, 7, comm,
                                 MPI_STATUS_IGNORE),
                    &class);
    CHECK_EQUAL(class, MPI_ERR_RANK);
    if (me == 0) /* this rank's count of collectives is then ahead */
        CHECK(MPI_Bcast(&word, 1, MPI_INT, ranks, comm) != MPI_SUCCESS);
    MPI_Barrier(comm);
    MPI_Error_class(MPI_Sendrecv(message, 2, MPI_INT, next, 7, &word, 1, MPI_INT, previous, 7, comm,
                                 MPI_STATUS_IGNORE),
                    &class);
    CHECK_EQUAL(class, MPI_ERR_TRUNCATE);
}

void test_waits(void)
{
    MPI_Comm comms[3] = {MPI_COMM_WORLD};
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, me, &comms[2]);
    arena = arena_open(CREATE, sizeof expected);
    MPI_Win_lock_all(0, arena.win);
    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        messages(comms[i]);
        collectives(comms[i]);
        barriers(comms[i]);
    }
    host_moves_before_a_collective();
    if (!is_networked) {
        host_moves_in_barriers_that_do_not_wait();
        one_test_finds_a_message_from_before_a_barrier();
        one_probe_finds_the_last_message_from_before_a_barrier();
        barriers(comms[1]);
    }
    a_part_of_the_world_awaits_no_others();
    settle(arena.win);
    CHECK_EQUAL(*(long *)arena.base, me == ranks - 1 ? expected : 0);
    errors_are_returned(comms[1]);
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&comms[2]);
}
