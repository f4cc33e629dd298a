/* The layer's state, and pausing in a call that polls. */
#include "mpi/layer.h"

struct layer layer;
FAST_THREAD_LOCAL struct layer_thread layer_thread;

static int never(void *argument)
{
    (void)argument;
    return 0;
}

int layer_pause(far_team *team, int64_t ns)
{
    layer_thread.polls = 0;
    layer_adopt_earned();
    int status = far_wait(team, never, NULL, ns);
    return status == FAR_ERR_TIMEOUT ? MPI_SUCCESS : from_core(status);
}
