/* Every placement of a few processes gives a map that agrees with it, by a rule if it has one. */
#include "core/node_map.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MOST = 24 };

/* `labels` names each process's node, in any order. Returns the rule's block. */
static int check_placement(const int *labels, int processes)
{
    int tables[4 * MOST + 1];
    for (int process = 0; process < processes; process++)
        for (tables[process] = 0; labels[tables[process]] != labels[process];)
            tables[process]++;
    struct node_map map;
    node_map_make(&map, processes, tables);
    int seen = 0;
    for (int node = 0; node < map.node_count; node++) {
        int first = node_member(&map, node, 0);
        assert_true(node == 0 || first > node_member(&map, node - 1, 0));
        int index = 0;
        for (int process = 0; process < processes; process++) {
            if (labels[process] != labels[first])
                continue;
            assert_int_equal(node_of(&map, process), node);
            assert_int_equal(index_in_node(&map, process), index);
            assert_int_equal(node_member(&map, node, index++), process);
        }
        assert_int_equal(node_size(&map, node), index);
        seen += index;
    }
    assert_int_equal(seen, processes);
    assert_true((map.block == 0) == (map.tables != NULL));
    return map.block;
}

static void any_placement_is_mapped(void **state)
{
    (void)state;
    int labels[7];
    for (int code = 0; code < 1 << 2 * COUNT_OF(labels); code++) {
        for (size_t i = 0; i < COUNT_OF(labels); i++)
            labels[i] = code >> 2 * i & 3;
        check_placement(labels, COUNT_OF(labels));
    }
}

static void block_and_cyclic_placements_need_no_table(void **state)
{
    (void)state;
    int labels[MOST];
    for (int processes = 1; processes <= MOST; processes++)
        for (int block = 1; block <= processes; block++)
            for (int nodes = 1; nodes <= processes; nodes++) {
                for (int i = 0; i < processes; i++)
                    labels[i] = i / block % nodes;
                assert_int_not_equal(check_placement(labels, processes), 0);
            }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_placement_is_mapped),
                                       cmocka_unit_test(block_and_cyclic_placements_need_no_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
