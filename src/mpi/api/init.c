/* Starting the layer in MPI_Init, and ending it in MPI_Finalize. */
#include "base/text.h"
#include "mpi/host_threads.h"
#include "mpi/host_writes.h"
#include "mpi/join.h"
#include "mpi/layout.h"
#include "mpi/report.h"
#include "mpi/request.h"
#include "mpi/window.h"
#include "mpi/window_team.h"
#include <stdlib.h>
#include <string.h>

/* Tells memory/adopt/statics.c that the library was loaded for the layer's sake. */
__attribute__((visibility("default"))) const char farside_mpi_layer = 1;

/* The first attribute of a communicator is deleted last, so the program's own can free windows.
 * MPICH still works while it deletes those of MPI_COMM_WORLD, which follow those of MPI_COMM_SELF.
 */
static MPI_Comm last_comm(void)
{
#if defined(MPICH_VERSION)
    return MPI_COMM_WORLD;
#elif defined(MPI_ABI_VERSION)
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    PMPI_Get_library_version(version, &length);
    return starts_with(version, "MPICH") ? MPI_COMM_WORLD : MPI_COMM_SELF;
#else
    return MPI_COMM_SELF;
#endif
}

static int finish(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    report_print();
    layer.lacks_intake = layer.needs_host_barriers = false;
    layer.bypasses = 0;
    if (layer.job) {
        layer_name_call("MPI_Finalize");
        layer.observers = NULL;
        if (far_job_leave(layer.job) != FAR_OK)
            layer_say("MPI_Finalize: %s", far_error_message());
        layer.job = NULL;
        requests_deliver_arrivals();
        spare_types_free();
        windows_close();
        window_teams_close();
    }
    layer.is_started = false;
    layer.has_had_indirect = layer.counts_collectives = false;
    PMPI_Comm_free_keyval(&layer.world_key);
    PMPI_Comm_free_keyval(&layer.indirect_key);
    PMPI_Group_free(&layer.world_group);
    PMPI_Comm_free(&layer.trial);
    PMPI_Comm_free(&layer.self);
    PMPI_Comm_free(&layer.world);
    return MPI_SUCCESS;
}

static int make_private(MPI_Comm comm, MPI_Comm *copy)
{
    REQUIRE(PMPI_Comm_dup(comm, copy));
    return PMPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN);
}

static bool is_asked_for(const char *setting)
{
    const char *value = getenv(setting);
    return value && *value && strcmp(value, "off") != 0;
}

/* Collective. Whether any rank asks for the checker, the profiler, a trace or lazy mode. Such a run
 * is useless without the layer, so a failure to join is then an error. */
static bool is_inspected(void)
{
    int is_here = is_asked_for("FARSIDE_CHECK") || is_asked_for("FARSIDE_PROFILE") ||
                  is_asked_for("FARSIDE_TRACE") || is_asked_for("FARSIDE_LAZY");
    int is_anywhere = is_here;
    PMPI_Allreduce(&is_here, &is_anywhere, 1, MPI_INT, MPI_MAX, layer.world);
    return is_anywhere;
}

static int join(void)
{
    int error = layer_join();
    if (error != MPI_SUCCESS && is_inspected())
        return error;
    if (error != MPI_SUCCESS && layer.rank == 0)
        layer_say("warning: every window is left to the host MPI: %s", latest_cause());
    if (layer.job && layer.job->ops->version != FACE_VERSION)
        return refuse(MPI_ERR_OTHER, "libfarside and its MPI layer are of different releases");
    if (layer.job) {
        layer.job->face.names_calls = true;
        layer.job->face.fails_as_a_whole = true;
        layer.job->face.posts_may_wait = true;
        layer.job->face.allows_read_only = true;
        layer.job->face.bystanders = &host_threads;
        layer.job->face.has_one_caller = !layer.is_concurrent;
        layer.observers = face_observers(layer.job);
        layer.job->face.adopts_late = !layer.is_concurrent && !layer.observers;
        host_writes_check();
    }
    return MPI_SUCCESS;
}

static int start(void)
{
    int level;
    int key;
    if (layer.is_started)
        return MPI_SUCCESS;
    REQUIRE(PMPI_Query_thread(&level));
    layer.is_concurrent = level == MPI_THREAD_MULTIPLE;
    REQUIRE(make_private(MPI_COMM_WORLD, &layer.world));
    REQUIRE(make_private(MPI_COMM_SELF, &layer.self));
    REQUIRE(make_private(MPI_COMM_SELF, &layer.trial));
    REQUIRE(PMPI_Comm_group(layer.world, &layer.world_group));
    REQUIRE(PMPI_Comm_rank(layer.world, &layer.rank));
    REQUIRE(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL));
    REQUIRE(PMPI_Comm_set_attr(last_comm(), key, NULL));
    REQUIRE(PMPI_Comm_free_keyval(&key));
    REQUIRE(PMPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &layer.indirect_key,
                                    NULL));
    REQUIRE(
        PMPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &layer.world_key, NULL));
    REQUIRE(PMPI_Comm_set_attr(MPI_COMM_WORLD, layer.world_key, NULL));
    REQUIRE(layouts_open());
    REQUIRE(requests_open());
    const char *report = getenv("FARSIDE_MPI_REPORT");
    layer.wants_report = report && *report;
    layer.is_started = true;
    REQUIRE(join());
    if (layer.job)
        REQUIRE_CORE(far_context_create(layer.job, 0, &layer.ordered));
    layer.context = layer.is_concurrent ? NULL : layer.ordered;
    return MPI_SUCCESS;
}

static int start_or_raise(const char *call)
{
    if (!layer.is_started)
        host_threads_after_init();
    int error = start();
    return error == MPI_SUCCESS ? error : raise_on_communicator(MPI_COMM_WORLD, call, error);
}

INTERPOSE(Init, int *argc, char ***argv)
{
    host_check_alone();
    host_threads_before_init();
    REQUIRE(HOST(Init)(argc, argv));
    return start_or_raise(__func__);
}

INTERPOSE(Init_thread, int *argc, char ***argv, int required, int *provided)
{
    host_check_alone();
    host_threads_before_init();
    REQUIRE(HOST(Init_thread)(argc, argv, required, provided));
    return start_or_raise(__func__);
}

/* Open MPI 5 has these, though it declares an older standard. */
#ifdef MPI_SESSION_NULL
INTERPOSE(Session_init, MPI_Info info, MPI_Errhandler handler, MPI_Session *session)
{
    REQUIRE(HOST(Session_init)(info, handler, session));
    layer.sessions++;
    return MPI_SUCCESS;
}

INTERPOSE(Session_finalize, MPI_Session *session)
{
    REQUIRE(HOST(Session_finalize)(session));
    layer.sessions--;
    return MPI_SUCCESS;
}
#endif
