/* A team's nodes are those that a search of its members finds, and strided teams keep no table. */
#include "core/job.h"
#include "core/team.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST = 12 };

static far_job job = {.objects = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .teams = {&job.objects.teams, &job.objects.teams}}};

/* `labels` names each process's node, in any order. */
static void place(const int *labels, int processes)
{
    static int tables[4 * MOST + 1];
    for (int process = 0; process < processes; process++)
        for (tables[process] = 0; labels[tables[process]] != labels[process];)
            tables[process]++;
    job.size = processes;
    node_map_make(&job.peers.map, processes, tables);
}

static far_team *assemble_on(int process, struct members members)
{
    far_team *team;
    job.rank = process;
    job.peers.node = node_of(&job.peers.map, process);
    job.peers.self = index_in_node(&job.peers.map, process);
    job.peers.neighbour_count = node_size(&job.peers.map, job.peers.node);
    assert_int_equal(team_assemble(&job, members, 1, &team), FAR_OK);
    return team;
}

static bool has_table(const far_team *team)
{
    return team->processes || team->by_process || team->nodes.locals || team->nodes.leaders;
}

static void check_nodes(const far_team *team, const int *processes)
{
    int numbers[MOST] = {0}; /* for each of the job's nodes: the team's number, plus one */
    int count = 0;
    int locals = 0;
    bool consecutive = true;
    bool leads = team->nodes.local_rank == 0;
    for (int rank = 0; rank < team->size; rank++) {
        int node = node_of(&job.peers.map, processes[rank]);
        assert_int_equal(team_process(team, rank), processes[rank]);
        assert_int_equal(team_rank_of(team, processes[rank]), rank);
        if (numbers[node] == 0) {
            numbers[node] = ++count;
            assert_true(!leads || team_leader(team, count - 1) == rank);
        }
        consecutive = consecutive && numbers[node] == count;
        assert_true(!leads || team_node_of(team, rank) == numbers[node] - 1);
        if (node != job.peers.node)
            continue;
        assert_int_equal(team_local_member(team, locals), rank);
        assert_int_equal(team_local_rank_of(team, rank), locals);
        assert_true(rank != team->rank || team->nodes.local_rank == locals);
        locals++;
    }
    assert_int_equal(team->nodes.count, count);
    assert_int_equal(team->nodes.own, numbers[job.peers.node] - 1);
    assert_int_equal(team->nodes.local_size, locals);
    assert_int_equal(team->nodes.consecutive, consecutive);
    assert_int_equal(team->on_one_node, count == 1);
}

static void check_strided(struct members members, bool may_have_table)
{
    int processes[MOST] = {0};
    for (int rank = 0; rank < members.count; rank++)
        processes[rank] = members.first + rank * members.step;
    for (int rank = 0; rank < members.count; rank++) {
        far_team *team = assemble_on(processes[rank], members);
        check_nodes(team, processes);
        bool is_world = members.count == job.size && members.step == 1;
        assert_true(!has_table(team) || (may_have_table && !is_world));
        team_free(team);
    }
}

static void check_all_strided(bool may_have_tables)
{
    for (int first = 0; first < job.size; first++)
        for (int step = 1 - job.size; step < job.size; step++)
            for (int count = 1, last = first; step != 0 && last >= 0 && last < job.size;
                 last += step)
                check_strided((struct members){first, step, count++, NULL}, may_have_tables);
}

static void strided_teams_follow_block_and_cyclic_placements(void **state)
{
    (void)state;
    int labels[MOST];
    for (int processes = MOST - 1; processes <= MOST; processes++)
        for (int block = 1; block <= processes; block++)
            for (int nodes = 1; nodes <= (processes - 1) / block + 1; nodes++) {
                for (int i = 0; i < processes; i++)
                    labels[i] = i / block % nodes;
                place(labels, processes);
                check_all_strided(block > 1 && nodes * block < processes);
            }
}

static void any_team_of_any_placement(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int trial = 0; trial < 200; trial++) {
        int labels[MOST];
        int processes[MOST] = {0};
        for (int i = 0; i < MOST; i++) {
            int other = trial % 2 ? rand_r(&seed) % (i + 1) : i;
            labels[i] = rand_r(&seed) % (1 + trial % 7);
            processes[i] = processes[other];
            processes[other] = i;
        }
        place(labels, MOST);
        if (trial < 14)
            check_all_strided(true);
        int count = 0;
        for (int i = 0; i < MOST; i++)
            if (rand_r(&seed) % 3 != 0)
                processes[count++] = processes[i];
        for (int rank = 0; rank < count; rank++) {
            struct members members = {.count = count, .listed = malloc(sizeof processes)};
            assert_non_null(members.listed);
            for (int i = 0; i < count; i++)
                members.listed[i] = processes[i];
            far_team *team = assemble_on(processes[rank], members);
            check_nodes(team, processes);
            assert_true(trial % 2 || !team->by_process);
            assert_true(team->nodes.local_rank == 0 || !team->nodes.leaders);
            team_free(team);
        }
    }
}

static void a_billion_processes_need_no_table(void **state)
{
    (void)state;
    enum { PROCESSES = 1 << 30, PER_NODE = 128 };
    job.size = PROCESSES;
    job.peers.map = (struct node_map){PROCESSES, PROCESSES / PER_NODE, PER_NODE, NULL};
    far_team *team = assemble_on(PROCESSES - 1, (struct members){0, 3, PROCESSES / 3 + 1, NULL});
    assert_false(has_table(team));
    assert_int_equal(team->nodes.count, PROCESSES / PER_NODE);
    assert_int_equal(team->nodes.local_size, 43);
    assert_int_equal(team_leader(team, team->nodes.own), team->size - 43);
    team_free(team);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strided_teams_follow_block_and_cyclic_placements),
        cmocka_unit_test(any_team_of_any_placement),
        cmocka_unit_test(a_billion_processes_need_no_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
