/* Writing the report. */
#include "mpi/report.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum way { DIRECT, XPMEM, PARTLY_DIRECT, AGENT, WIRE, BY_ATTACHMENT, WAYS };

static const char *const way_names[WAYS] = {"direct", "direct by XPMEM", "partly direct", "agent",
                                            "wire",   "direct or agent"};

struct line {
    struct link in_report;
    char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link lines = {&lines, &lines};

static const char *call_of(int flavor)
{
    if (flavor == MPI_WIN_FLAVOR_CREATE)
        return "MPI_Win_create";
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE)
        return "MPI_Win_allocate";
    return flavor == MPI_WIN_FLAVOR_SHARED ? "MPI_Win_allocate_shared" : "MPI_Win_create_dynamic";
}

static void add(MPI_Comm comm, int flavor, const char *server, const char *details)
{
    int rank;
    int size;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    size_t room = strlen(details) + 128;
    struct line *line = rank == 0 ? malloc(sizeof *line + room) : NULL;
    if (!line)
        return;
    snprintf(line->text, room, "%s on %d rank%s: served by %s: %s", call_of(flavor), size,
             size == 1 ? "" : "s", server, details);
    pthread_mutex_lock(&lock);
    list_append(&lines, &line->in_report);
    pthread_mutex_unlock(&lock);
}

void report_obstacle(MPI_Comm comm, int flavor, const char *obstacle)
{
    if (layer.wants_report)
        add(comm, flavor, "the host MPI", obstacle);
}

void report_objection(MPI_Comm comm, int flavor, int objector)
{
    char cause[CAUSE_SIZE] = "";
    char details[CAUSE_SIZE + 32];
    snprintf(cause, sizeof cause, "%s", latest_cause());
    PMPI_Bcast(cause, sizeof cause, MPI_CHAR, objector, comm);
    snprintf(details, sizeof details, "rank %d: %s", objector, cause);
    add(comm, flavor, "the host MPI", details);
}

static enum way way_of(const struct window *window, int member, const far_region_info *info)
{
    if (info->way == FAR_WAY_WIRE)
        return WIRE;
    if (face_maps_by_xpmem(window->region, member))
        return XPMEM;
    if (window->is_dynamic)
        return BY_ATTACHMENT;
    if (info->way == FAR_WAY_AGENT)
        return AGENT;
    return info->direct_size == info->size ? DIRECT : PARTLY_DIRECT;
}

/* Counts every pair of an origin and another rank, and gives one reason for each way. */
void report_served(MPI_Comm comm, const struct window *window)
{
    int rank = far_team_rank(window->team);
    int64_t pairs[WAYS] = {0};
    int witnesses[WAYS];
    char reasons[WAYS][CAUSE_SIZE / 2] = {""};
    for (int way = 0; way < WAYS; way++)
        witnesses[way] = INT_MAX;
    for (int i = 0; i < (int)window->size; i++) {
        far_region_info info;
        if ((i == rank && window->size > 1) ||
            far_region_query(window->region, window_member(window, i), &info) != FAR_OK)
            continue;
        enum way way = way_of(window, window_member(window, i), &info);
        if (pairs[way]++ == 0 && info.reason) {
            snprintf(reasons[way], sizeof reasons[way], " (rank %d: %s)", i, info.reason);
            witnesses[way] = rank;
        }
    }
    PMPI_Allreduce(MPI_IN_PLACE, pairs, WAYS, MPI_INT64_T, MPI_SUM, comm);
    PMPI_Allreduce(MPI_IN_PLACE, witnesses, WAYS, MPI_INT, MPI_MIN, comm);
    char details[sizeof reasons + 64 * WAYS] = "";
    for (int way = 0; way < WAYS; way++) {
        if (witnesses[way] != INT_MAX)
            PMPI_Bcast(reasons[way], sizeof reasons[way], MPI_CHAR, witnesses[way], comm);
        size_t used = strlen(details);
        if (pairs[way] > 0)
            snprintf(details + used, sizeof details - used, "%s%s for %lld pair%s%s",
                     used ? ", " : "", way_names[way], (long long)pairs[way],
                     pairs[way] == 1 ? "" : "s", reasons[way]);
    }
    add(comm, window->flavor, "Farside", details);
}

void report_print(void)
{
    int number = 0;
    if (layer.wants_report && layer.rank == 0 && list_is_empty(&lines))
        layer_say("process 0 was the first rank of no window");
    LIST_EACH (item, &lines) {
        struct line *line = CONTAINER_OF(item, struct line, in_report);
        layer_say("window %d.%d: %s", layer.rank, ++number, line->text);
        free(line);
    }
    list_init(&lines);
}
