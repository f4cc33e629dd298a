/* Splitting teams, and what a team says about itself. */
#include "shmem/suite.h"

static shmem_team_t split(shmem_team_t parent, int start, int stride, int size)
{
    shmem_team_t team = SHMEM_TEAM_WORLD;
    CHECK_EQUAL(shmem_team_split_strided(parent, start, stride, size, NULL, 0, &team), 0);
    return team;
}

/* The team must be these PEs of the world, by its own account and in a real collective. */
static void expect_members(shmem_team_t team, int start, int stride, int size, int *scratch)
{
    int my_rank = -1;
    for (int rank = 0; rank < size; rank++)
        my_rank = start + rank * stride == me ? rank : my_rank;
    CHECK_EQUAL(team == SHMEM_TEAM_INVALID, my_rank < 0);
    CHECK_EQUAL(shmem_team_my_pe(team), my_rank);
    CHECK_EQUAL(shmem_team_n_pes(team), my_rank < 0 ? -1 : size);
    if (my_rank < 0)
        return;

    CHECK_EQUAL(shmem_team_sync(team), 0);
    CHECK_EQUAL(shmem_int_fcollect(team, scratch, &me, 1), 0);
    for (int rank = 0; rank < size; rank++) {
        CHECK_EQUAL(scratch[rank], start + rank * stride);
        CHECK_EQUAL(shmem_team_translate_pe(team, rank, SHMEM_TEAM_WORLD), scratch[rank]);
        CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, scratch[rank], team), rank);
    }
    int outsiders = 0;
    for (int pe = 0; pe < pes; pe++)
        outsiders += shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, team) == -1;
    CHECK_EQUAL(outsiders, pes - size);
    CHECK_EQUAL(shmem_team_translate_pe(team, size, SHMEM_TEAM_WORLD), -1);
    CHECK_EQUAL(shmem_team_translate_pe(team, -1, SHMEM_TEAM_WORLD), -1);
    CHECK_EQUAL(shmem_sync(team), 0);
}

static void predefined_teams(void)
{
    int *scratch = symmetric((size_t)pes * sizeof *scratch);
    expect_members(SHMEM_TEAM_WORLD, 0, 1, pes, scratch);
    int rank = shmem_team_my_pe(SHMEM_TEAM_SHARED);
    CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_SHARED, rank, SHMEM_TEAM_WORLD), me);
    for (int i = 0; i < shmem_team_n_pes(SHMEM_TEAM_SHARED); i++)
        CHECK(shmem_team_ptr(SHMEM_TEAM_SHARED, scratch, i));
    CHECK_EQUAL(shmem_team_sync(SHMEM_TEAM_SHARED), 0);
    shmem_free(scratch);
}

static void strides(void)
{
    int *scratch = symmetric((size_t)pes * sizeof *scratch);
    for (int start = 0; start < pes; start += 1 + pes / 4) {
        for (int stride = -3; stride <= 3; stride++) {
            int room = stride < 0 ? start : pes - 1 - start;
            int size = stride == 0 ? 1 : 1 + room / abs(stride);
            shmem_team_t team = split(SHMEM_TEAM_WORLD, start, stride, size);
            expect_members(team, start, stride, size, scratch);
            shmem_team_destroy(team);
        }
    }
    shmem_free(scratch);
}

static void strides_count_within_the_parent(void)
{
    int *scratch = symmetric((size_t)pes * sizeof *scratch);
    int size = (pes + 1) / 2;
    shmem_team_t parent = split(SHMEM_TEAM_WORLD, pes - 1, -2, size);
    if (parent != SHMEM_TEAM_INVALID && size > 1) {
        shmem_team_t child = split(parent, 1, 2, size / 2);
        shmem_team_destroy(parent);
        expect_members(child, pes - 3, -4, size / 2, scratch);
        shmem_team_destroy(child);
    } else {
        shmem_team_destroy(parent);
    }
    shmem_free(scratch);
}

static void grids(void)
{
    int *scratch = symmetric((size_t)pes * sizeof *scratch);
    for (int asked = 1; asked <= pes + 1; asked++) {
        shmem_team_t row;
        shmem_team_t column;
        CHECK_EQUAL(shmem_team_split_2d(SHMEM_TEAM_WORLD, asked, NULL, 0, &row, NULL, 0, &column),
                    0);
        int width = asked < pes ? asked : pes;
        int x = me % width;
        int rest = pes - (me - x);
        expect_members(row, me - x, 1, rest < width ? rest : width, scratch);
        shmem_sync_all();
        expect_members(column, x, width, (pes - x + width - 1) / width, scratch);
        CHECK_EQUAL(shmem_team_translate_pe(row, x, column), me / width);
        shmem_team_destroy(row);
        shmem_team_destroy(column);
    }
    shmem_free(scratch);
}

static void configuration(void)
{
    shmem_team_config_t config = {.num_contexts = 3};
    shmem_team_t row;
    shmem_team_t column;
    CHECK_EQUAL(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, &config, SHMEM_TEAM_NUM_CONTEXTS, &row,
                                    &config, 0, &column),
                0);
    CHECK_EQUAL(shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &config), 0);
    CHECK_EQUAL(config.num_contexts, 0);
    CHECK_EQUAL(shmem_team_get_config(row, 0, &config), 0);
    CHECK_EQUAL(config.num_contexts, 0);
    CHECK_EQUAL(shmem_team_get_config(row, 0, NULL), 0);
    CHECK_EQUAL(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &config), 0);
    CHECK_EQUAL(config.num_contexts, 3);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
}

static void invalid_splits(void)
{
    const int triplets[][3] = {{pes, 1, 1}, {-1, 1, 1}, {0, 1, pes + 1}, {0, 1, 0},
                               {0, -1, 2},  {0, 1, -1}, {0, 1 << 30, 5}};
    for (size_t i = 0; i < COUNT(triplets); i++) {
        const int *t = triplets[i];
        shmem_team_t team = SHMEM_TEAM_WORLD;
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, t[0], t[1], t[2], NULL, 0, &team) != 0);
        CHECK(team == SHMEM_TEAM_INVALID);
    }
}

static void the_invalid_team(void)
{
    shmem_team_t row = SHMEM_TEAM_WORLD;
    shmem_team_t column = SHMEM_TEAM_WORLD;
    shmem_team_t team = SHMEM_TEAM_WORLD;
    shmem_team_config_t config;
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;

    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &team) != 0);
    CHECK(shmem_team_split_2d(SHMEM_TEAM_INVALID, 1, NULL, 0, &row, NULL, 0, &column) != 0);
    CHECK(team == SHMEM_TEAM_INVALID && row == team && column == team);
    CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &config) != 0);
    CHECK_EQUAL(shmem_team_translate_pe(team, 0, SHMEM_TEAM_WORLD), -1);
    CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, 0, team), -1);
    CHECK(shmem_team_ptr(team, &me, 0) == NULL);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    shmem_team_destroy(team);
}

static void many_teams_at_once(void)
{
    enum { TEAMS = 40, GENERATIONS = 3 };
    int *scratch = symmetric((size_t)pes * sizeof *scratch);
    shmem_team_t teams[TEAMS];
    for (int generation = 0; generation < GENERATIONS; generation++) {
        for (int i = 0; i < TEAMS; i++)
            teams[i] = split(SHMEM_TEAM_WORLD, 0, 1, 1 + i % pes);
        for (int i = 0; i < TEAMS; i++) {
            expect_members(teams[i], 0, 1, 1 + i % pes, scratch);
            shmem_team_destroy(teams[i]);
        }
    }
    shmem_free(scratch);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(predefined_teams),
        CASE(strides),
        CASE(strides_count_within_the_parent),
        CASE(grids),
        CASE(configuration),
        CASE(invalid_splits),
        CASE(the_invalid_team),
        CASE(many_teams_at_once),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
