/* A window on a session's communicator outlives MPI_Finalize, and one on the world is served. */
#include "support/check.h"
#include <mpi.h>

#ifdef MPI_SESSION_NULL
static int is_served(MPI_Win win)
{
    MPI_Info info;
    int length;
    int is_set;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_valuelen(info, "farside_served", &length, &is_set);
    MPI_Info_free(&info);
    return is_set;
}

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Win win;
    int *cell;
    int me;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Init(NULL, NULL);
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    CHECK(is_served(win));
    MPI_Win_free(&win);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &me);
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, comm, &cell, &win);
    CHECK(!is_served(win));
    MPI_Finalize();

    int value = 7 + me;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_INT, !me, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(*cell, 7 + !me);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return 0;
}
#else
int main(void)
{
    puts("this MPI has no sessions");
    return EXIT_SKIPPED;
}
#endif
