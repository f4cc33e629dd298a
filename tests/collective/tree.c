/* The arrival tree follows synthetic machines. Each case pretends to bind a node's processes. */
#include "collective/node_tree.h"

#include <dlfcn.h>
#include <farside.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

enum { MOST = 512 };

static struct peers peers;
static struct vertex tree[2 * MOST];

static void build(const char *machine)
{
    static int neighbours[MOST];
    for (int i = 0; i < MOST; i++)
        neighbours[i] = i;
    char variable[64];
    snprintf(variable, sizeof variable, "HWLOC_SYNTHETIC=%s", machine);
    /* Another thread may be in getenv. Adding any variable would replace this array. */
    char **original = environ;
    char *variables[] = {variable, NULL};
    environ = variables;
    int status = node_tree_build(&peers, neighbours, peers.neighbour_count, tree);
    bool is_untouched = environ == variables;
    environ = original;
    assert_int_equal(status, FAR_OK);
    assert_true(is_untouched);
}

/* Process i gets the `width` processors from i * step % cpus on. */
static void bind_processes(int count, int step, int cpus, int width)
{
    static struct inbox inboxes[MOST];
    peers = (struct peers){.neighbour_count = count, .inboxes = inboxes};
    for (int i = 0; i < count; i++) {
        inboxes[i].domains = 0;
        CPU_ZERO(&inboxes[i].cpus);
        for (int cpu = 0; cpu < width; cpu++)
            CPU_SET((size_t)(i * step % cpus + cpu), &inboxes[i].cpus);
    }
}

/* Also checks that the links agree. */
static int members_under(int vertex)
{
    if (vertex < peers.neighbour_count)
        return 1;
    int members = 0;
    int children = 0;
    for (int child = tree[vertex].first_child; child != NO_VERTEX;
         child = tree[child].next_sibling, children++) {
        assert_int_equal(tree[child].parent, vertex);
        members += members_under(child);
    }
    assert_int_equal(children, tree[vertex].children);
    assert_in_range(children, 2, MOST_CHILDREN);
    return members;
}

/* How many members arrive at the lowest counter that two of them share. */
static int meeting_of(int a, int b)
{
    for (int above_a = a; above_a != NO_VERTEX; above_a = tree[above_a].parent)
        for (int above_b = b; above_b != NO_VERTEX; above_b = tree[above_b].parent)
            if (above_a == above_b)
                return members_under(above_a);
    return 0;
}

static void need_hwloc(void)
{
#ifdef HWLOC_LIBRARY
    if (dlopen(HWLOC_LIBRARY, RTLD_LAZY))
        return;
#endif
    print_message("there is no hwloc\n");
    skip();
}

static void unbound_members_meet_in_rank_order_without_hwloc(void **state)
{
    (void)state;
    for (int count = 2; count <= MOST; count += count < 40 ? 1 : 59) {
        bind_processes(count, 0, 64, 64);
        build("pack:2 l3:4 pu:8");
        assert_int_equal(members_under(count), count);
        assert_int_equal(tree[count].parent, NO_VERTEX);
        assert_int_equal(meeting_of(0, 1), min_size((size_t)count, MOST_CHILDREN));
    }
    assert_null(dlopen("libhwloc.so.15", RTLD_LAZY | RTLD_NOLOAD));
}

static void caches_meet_before_numa_domains_and_packages(void **state)
{
    (void)state;
    need_hwloc();
    bind_processes(MOST, 1, MOST, 1);
    build("pack:2 numa:4 l3:8 core:4 pu:2");
    assert_int_equal(meeting_of(0, 7), 8);
    assert_int_equal(meeting_of(7, 8), 64);
    assert_int_equal(meeting_of(63, 64), 256);
    assert_int_equal(meeting_of(255, 256), MOST);
}

static void ranks_may_be_dealt_across_domains(void **state)
{
    (void)state;
    need_hwloc();
    bind_processes(12, 7, 12, 1); /* 0, 7, 2, 9, 4, 11, 6, 1, 8, 3, 10, 5 */
    build("pack:2 l3:2 pu:3");
    assert_int_equal(meeting_of(0, 7), 3);
    assert_int_equal(meeting_of(0, 4), 6);
    assert_int_equal(meeting_of(0, 1), 12);
}

static void a_cache_may_hold_large_numa_domains(void **state)
{
    (void)state;
    need_hwloc();
    bind_processes(160, 1, 160, 1);
    build("pack:2 l3:1 numa:2 pu:40");
    assert_int_equal(meeting_of(0, 15), 16);
    assert_int_equal(meeting_of(0, 39), 40);
    assert_int_equal(meeting_of(39, 40), 80);
    assert_int_equal(meeting_of(79, 80), 160);
}

static void members_bound_to_packages_meet_there(void **state)
{
    (void)state;
    need_hwloc();
    bind_processes(10, 8, 16, 8);
    build("pack:2 l3:2 pu:4");
    assert_int_equal(meeting_of(0, 8), 5);
    assert_int_equal(meeting_of(0, 1), 10);
}

static void the_layout_is_read_once_for_a_node(void **state)
{
    (void)state;
    need_hwloc();
    bind_processes(12, 1, 12, 1);
    build("pack:2 pu:6");
    build("pack:3 pu:4");
    assert_int_equal(meeting_of(0, 5), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unbound_members_meet_in_rank_order_without_hwloc),
        cmocka_unit_test(caches_meet_before_numa_domains_and_packages),
        cmocka_unit_test(ranks_may_be_dealt_across_domains),
        cmocka_unit_test(a_cache_may_hold_large_numa_domains),
        cmocka_unit_test(members_bound_to_packages_meet_there),
        cmocka_unit_test(the_layout_is_read_once_for_a_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
