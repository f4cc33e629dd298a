/* The host's calls that can synchronise this process with another. They order one-sided operations,
 * so observers are told of them. With no observer each just jumps to the host's function, unless
 * the thread can do the agent's work while it waits. */
#include "mpi/layer.h"
#include "mpi/wait.h"

int layer_notice_host(int error)
{
    LAYER_NOTICE(EVENT_HOST);
    return error;
}

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 50000000
static MPI_Errhandler predefined_handler(MPI_Comm comm)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    PMPI_Comm_get_errhandler(comm, &handler);
    if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_RETURN)
        return handler;
    if (handler != MPI_ERRHANDLER_NULL)
        PMPI_Errhandler_free(&handler);
    return MPI_ERRHANDLER_NULL;
}

/* Whether a nonblocking call and MPI_Wait can replace a blocking one. MPICH 4 raises a request's
 * error on MPI_COMM_WORLD whatever its communicator, and gives a request from MPI_PROC_NULL the
 * wrong status. */
static bool can_be_split(int peer, MPI_Comm comm)
{
    if (peer == MPI_PROC_NULL || comm == MPI_COMM_NULL)
        return false;
    if (comm == MPI_COMM_WORLD)
        return true;
    MPI_Errhandler handler = predefined_handler(comm);
    return handler != MPI_ERRHANDLER_NULL && handler == predefined_handler(MPI_COMM_WORLD);
}
#else
static bool can_be_split(int peer, MPI_Comm comm)
{
    (void)peer, (void)comm;
    return true;
}
#endif

/* `error` is what the call that made the request returned. */
static int finish(int error, MPI_Request *request, MPI_Status *status)
{
    return error == MPI_SUCCESS ? wait_for_one(request, status) : error;
}

/* The receive is posted, and `error` is the send's. */
static int finish_exchange(int error, MPI_Request *receive, MPI_Status *status)
{
    if (error == MPI_SUCCESS)
        return wait_for_one(receive, status);
    PMPI_Cancel(receive);
    HOST(Wait)(receive, MPI_STATUS_IGNORE);
    return error;
}

#define DEFINE_SEND(name, start, count, is_slow, observe)                                        \
    INTERPOSE(name, OUT(count), int to, int tag, COMM)                                           \
    {                                                                                            \
        MPI_Request request;                                                                     \
        if (!(is_slow))                                                                          \
            return HOST(name)(out, outs, out_type, to, tag, comm);                               \
        return WAIT_EITHER(waits_spend_credit() && can_be_split(to, comm),                       \
                           finish(start(out, outs, out_type, to, tag, comm, &request), &request, \
                                  MPI_STATUS_IGNORE),                                            \
                           observe(HOST(name)(out, outs, out_type, to, tag, comm)));             \
    }

/* `awaited` is as for wait_for_arrivals. */
#define AWAIT_ARRIVALS(awaited, call) \
    WAIT_EITHER(waits_spend_credit(), (wait_for_arrivals(awaited), call), OBSERVE_HOST(call))

#define DEFINE_COLLECTIVE(name, awaited, parameters, arguments)                 \
    INTERPOSE(name, SPREAD parameters)                                          \
    {                                                                           \
        if (LIKELY(!layer.counts_collectives) || !waits_count_collective(comm)) \
            return OBSERVE_HOST(HOST(name) arguments);                          \
        return AWAIT_ARRIVALS(awaited, HOST(name) arguments);                   \
    }

/* Another world's processes may have no observer to combine with, and may end any wait. */
static bool is_within_world(MPI_Comm comm)
{
    int is_inter;
    int size;
    int common_size = -1;
    MPI_Group group;
    MPI_Group common;
    if (comm == MPI_COMM_WORLD)
        return true;
    if (comm == MPI_COMM_NULL || PMPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS || is_inter ||
        PMPI_Comm_group(comm, &group) != MPI_SUCCESS)
        return false;
    PMPI_Group_size(group, &size);
    if (PMPI_Group_intersection(group, layer.world_group, &common) == MPI_SUCCESS) {
        PMPI_Group_size(common, &common_size);
        PMPI_Group_free(&common);
    }
    PMPI_Group_free(&group);
    return common_size == size;
}

#define DEFINE_OBSERVED(name, parameters, arguments) \
    INTERPOSE(name, SPREAD parameters)               \
    {                                                \
        return OBSERVE_HOST(HOST(name) arguments);   \
    }

/* `count` and `place` are the types of counts and displacements. */
#define DEFINE_COUNTED(c, count, place)                                                            \
    DEFINE_SEND(Send##c, PMPI_Isend##c, count, outs > LARGEST_EAGER, SPREAD)                       \
    DEFINE_SEND(Ssend##c, PMPI_Issend##c, count, true, OBSERVE_HOST)                               \
    DEFINE_OBSERVED(Mrecv##c, (IN(count), MPI_Message * message, STATUS),                          \
                    (in, ins, in_type, message, status))                                           \
    static int exchange##c(OUT(count), int to, int tag, IN(count), int from, int in_tag, COMM,     \
                           STATUS)                                                                 \
    {                                                                                              \
        MPI_Request request;                                                                       \
        REQUIRE(PMPI_Irecv##c(in, ins, in_type, from, in_tag, comm, &request));                    \
        return finish_exchange(PMPI_Send##c(out, outs, out_type, to, tag, comm), &request,         \
                               status);                                                            \
    }                                                                                              \
    INTERPOSE(Sendrecv##c, OUT(count), int to, int tag, IN(count), int from, int in_tag, COMM,     \
              STATUS)                                                                              \
    {                                                                                              \
        return WAIT_EITHER(waits_spend_credit() && can_be_split(from, comm),                       \
                           exchange##c(out, outs, out_type, to, tag, in, ins, in_type, from,       \
                                       in_tag, comm, status),                                      \
                           OBSERVE_HOST(HOST(Sendrecv##c)(out, outs, out_type, to, tag, in, ins,   \
                                                          in_type, from, in_tag, comm, status)));  \
    }                                                                                              \
    DEFINE_OBSERVED(Sendrecv_replace##c,                                                           \
                    (IN(count), int to, int tag, int from, int in_tag, COMM, STATUS),              \
                    (in, ins, in_type, to, tag, from, in_tag, comm, status))                       \
    DEFINE_COLLECTIVE(Bcast##c, root, (IN(count), int root, COMM), (in, ins, in_type, root, comm)) \
    DEFINE_COLLECTIVE(Reduce##c, AT_ROOT, (FOLD(count), int root, COMM),                           \
                      (out, in, ins, type, op, root, comm))                                        \
    DEFINE_FOLD(Allreduce##c, AWAITS_ALL, count)                                                   \
    DEFINE_FOLD(Scan##c, layer.rank - 1, count)                                                    \
    DEFINE_FOLD(Exscan##c, layer.rank - 1, count)                                                  \
    DEFINE_FOLD(Reduce_scatter_block##c, AWAITS_ALL, count)                                        \
    DEFINE_FOLD(Reduce_scatter##c, AWAITS_ALL, const count *)                                      \
    DEFINE_ROOTED(Gather##c, AT_ROOT, OUT(count), IN(count), out, outs, out_type, in, ins,         \
                  in_type)                                                                         \
    DEFINE_ROOTED(Scatter##c, root, OUT(count), IN(count), out, outs, out_type, in, ins, in_type)  \
    DEFINE_ROOTED(Gatherv##c, AT_ROOT, OUT(count), INS(count, place, MPI_Datatype), out, outs,     \
                  out_type, in, ins, in_at, in_type)                                               \
    DEFINE_ROOTED(Scatterv##c, root, OUTS(count, place, MPI_Datatype), IN(count), out, outs,       \
                  out_at, out_type, in, ins, in_type)                                              \
    DEFINE_EXCHANGES(Allgather, Alltoall, AWAITS_ALL, c, count, place, place)                      \
    DEFINE_EXCHANGES(Neighbor_allgather, Neighbor_alltoall, AWAITS_NOBODY, c, count, place,        \
                     MPI_Aint)                                                                     \
    INTERPOSE(Recv##c, IN(count), int from, int tag, COMM, STATUS)                                 \
    {                                                                                              \
        MPI_Request request;                                                                       \
        return WAIT_EITHER(                                                                        \
            (comm == MPI_COMM_WORLD || waits_spend_credit()) && can_be_split(from, comm),          \
            finish(PMPI_Irecv##c(in, ins, in_type, from, tag, comm, &request), &request, status),  \
            LAYER_OBSERVE(HOST(Recv##c)(in, ins, in_type, from, tag, comm, status), EVENT_HOST,    \
                          .call = "MPI_Recv",                                                      \
                          .is_patient = !layer.is_concurrent && ins <= LARGEST_PATIENT &&          \
                                        is_within_world(comm)));                                   \
    }

#define AT_ROOT (root == layer.rank ? AWAITS_ALL : AWAITS_NOBODY)
#define COMM MPI_Comm comm
#define STATUS MPI_Status *status
#define OUT(count) const void *out, count outs, MPI_Datatype out_type
#define IN(count) void *in, count ins, MPI_Datatype in_type
#define OUTS(count, place, types) \
    const void *out, const count *outs, const place *out_at, types out_type
#define INS(count, place, types) void *in, const count *ins, const place *in_at, types in_type
#define FOLD(count) const void *out, void *in, count ins, MPI_Datatype type, MPI_Op op

#define DEFINE_FOLD(name, awaited, count) \
    DEFINE_COLLECTIVE(name, awaited, (FOLD(count), COMM), (out, in, ins, type, op, comm))
#define DEFINE_ROOTED(name, awaited, outgoing, incoming, ...)              \
    DEFINE_COLLECTIVE(name, awaited, (outgoing, incoming, int root, COMM), \
                      (__VA_ARGS__, root, comm))
#define DEFINE_EXCHANGE(name, awaited, outgoing, incoming, ...) \
    DEFINE_COLLECTIVE(name, awaited, (outgoing, incoming, COMM), (__VA_ARGS__, comm))

#define DEFINE_EXCHANGES(gather, alltoall, awaited, c, count, place, byte_place)                   \
    DEFINE_EXCHANGE(gather##c, awaited, OUT(count), IN(count), out, outs, out_type, in, ins,       \
                    in_type)                                                                       \
    DEFINE_EXCHANGE(alltoall##c, awaited, OUT(count), IN(count), out, outs, out_type, in, ins,     \
                    in_type)                                                                       \
    DEFINE_EXCHANGE(gather##v##c, awaited, OUT(count), INS(count, place, MPI_Datatype), out, outs, \
                    out_type, in, ins, in_at, in_type)                                             \
    DEFINE_EXCHANGE(alltoall##v##c, awaited, OUTS(count, place, MPI_Datatype),                     \
                    INS(count, place, MPI_Datatype), out, outs, out_at, out_type, in, ins, in_at,  \
                    in_type)                                                                       \
    DEFINE_EXCHANGE(alltoall##w##c, awaited, OUTS(count, byte_place, const MPI_Datatype *),        \
                    INS(count, byte_place, const MPI_Datatype *), out, outs, out_at, out_type, in, \
                    ins, in_at, in_type)

/* A longer message could be in flight for so long that the checker would report a deadlock. */
enum { LARGEST_PATIENT = 1 << 20 };
/* A send of so few elements seldom waits for its receiver. */
enum { LARGEST_EAGER = 256 };

DEFINE_COUNTED(, int, int)
#if HAVE_LARGE_COUNTS
DEFINE_COUNTED(_c, MPI_Count, MPI_Aint)
#endif

INTERPOSE(Probe, int from, int tag, COMM, STATUS)
{
    return WAIT_EITHER(true, wait_for_message(from, tag, comm, NULL, status),
                       OBSERVE_HOST(HOST(Probe)(from, tag, comm, status)));
}

INTERPOSE(Mprobe, int from, int tag, COMM, MPI_Message *message, STATUS)
{
    return WAIT_EITHER(message, wait_for_message(from, tag, comm, message, status),
                       OBSERVE_HOST(HOST(Mprobe)(from, tag, comm, message, status)));
}

INTERPOSE(Iprobe, int from, int tag, COMM, int *found, STATUS)
{
    if (UNLIKELY(layer.lacks_intake))
        waits_prepare_first_probe();
    return OBSERVE_HOST(HOST(Iprobe)(from, tag, comm, found, status));
}

INTERPOSE(Improbe, int from, int tag, COMM, int *found, MPI_Message *message, STATUS)
{
    if (UNLIKELY(layer.lacks_intake))
        waits_prepare_first_probe();
    return OBSERVE_HOST(HOST(Improbe)(from, tag, comm, found, message, status));
}

DEFINE_OBSERVED(Comm_split, (COMM, int colour, int key, MPI_Comm *made), (comm, colour, key, made))
DEFINE_OBSERVED(Comm_split_type, (COMM, int type, int key, MPI_Info info, MPI_Comm *made),
                (comm, type, key, info, made))
#if HAVE_LARGE_COUNTS
DEFINE_OBSERVED(Parrived, (MPI_Request request, int partition, int *found),
                (request, partition, found))
#endif

static void combine(uint64_t *words, size_t count, void *comm)
{
    HOST(Allreduce)(MPI_IN_PLACE, words, (int)count, MPI_UINT64_T, MPI_MAX, *(MPI_Comm *)comm);
}

static NOINLINE int observe_barrier(MPI_Comm comm)
{
    bool is_ours = is_within_world(comm);
    return LAYER_OBSERVE(HOST(Barrier)(comm), EVENT_HOST, .call = "MPI_Barrier",
                         .is_patient = is_ours && !layer.is_concurrent,
                         .combine = is_ours ? combine : NULL, .argument = &comm);
}

/* The three barriers do not match each other, so the choice may rest only on what all ranks know.
 * MPI_Ibarrier is the slowest, but only it lets a thread stand in until other nodes have arrived.
 */
static NOINLINE int barrier_beside_windows(MPI_Comm comm)
{
    if (layer.counts_collectives && layer.job->peers.map.node_count == 1 && waits_is_world(comm))
        return layer.needs_host_barriers && waits_count_collective(comm)
                   ? AWAIT_ARRIVALS(AWAITS_ALL, HOST(Barrier)(comm))
                   : wait_at_barrier(comm);
    void *nothing;
    int has_had_indirect = false;
    MPI_Request request;
    if (comm != MPI_COMM_NULL)
        REQUIRE(PMPI_Comm_get_attr(comm, layer.indirect_key, &nothing, &has_had_indirect));
    if (!has_had_indirect)
        return HOST(Barrier)(comm);
    REQUIRE(PMPI_Ibarrier(comm, &request));
    return wait_for_one(&request, MPI_STATUS_IGNORE);
}

INTERPOSE(Barrier, COMM)
{
    if (UNLIKELY(layer.observers))
        return observe_barrier(comm);
    return layer.has_had_indirect ? barrier_beside_windows(comm) : HOST(Barrier)(comm);
}

INTERPOSE(Abort, COMM, int status)
{
    LAYER_NOTICE(EVENT_ENDING);
    return HOST(Abort)(comm, status);
}
