/* The budget, on mock cgroup trees of both versions. */
#include "memory/budget.h"
#include "memory/cgroup.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>
#include <ftw.h>

static char folder[64];

static int enter_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/farside-budget-XXXXXX");
    return !mkdtemp(folder) || chdir(folder) || mkdir("top", 0700) || mkdir("top/job", 0700) ||
           mkdir("top/job/step", 0700);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void expect_room(size_t total, size_t left)
{
    struct room room = cgroup_narrow((struct room){9000, 8000}, "groups", "mounts");
    assert_int_equal(room.total, total);
    assert_int_equal(room.left, left);
}

static void the_tightest_ancestor_counts_and_cache_is_left(void **state)
{
    (void)state;
    put("groups", "0::/job/step\n");
    put("mounts", "1 1 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / top rw shared:9 - cgroup2 none rw\n");
    put("top/job/step/memory.max", "max\n");
    expect_room(9000, 8000);
    put("top/job/memory.max", "1000\n");
    put("top/job/memory.current", "900\n");
    put("top/job/memory.stat", "file 700\nshmem 400\ninactive_file 200\nactive_file 100\n");
    expect_room(1000, 400);
    put("top/job/step/memory.max", "500\n");
    put("top/job/step/memory.current", "600\n");
    expect_room(500, 0);
}

static void version_1_wins_and_a_container_hides_its_root(void **state)
{
    (void)state;
    put("groups", "5:cpu,cpuacct:/other\n4:hugetlb,memory:/box/job\n0::/\n");
    put("mounts", "1 1 0:1 / top/job/step rw - cgroup cgroup rw,cpu\n"
                  "2 1 0:2 /bo top/job/step rw - cgroup cgroup rw,memory\n"
                  "3 1 0:2 /box top rw - cgroup cgroup rw,hugetlb,memory\n");
    put("top/job/memory.limit_in_bytes", "9223372036854771712\n");
    put("top/memory.limit_in_bytes", "2000\n");
    put("top/memory.usage_in_bytes", "1500\n");
    put("top/memory.stat", "active_file 1\ntotal_inactive_file 200\ntotal_active_file 100\n");
    expect_room(2000, 800);
}

static void missing_or_odd_files_limit_nothing(void **state)
{
    (void)state;
    expect_room(9000, 8000);
    put("groups", "nonsense\n4:memory:/\n");
    put("mounts", " - \n - cgroup\n1 - cgroup a memory\n");
    expect_room(9000, 8000);
}

static void this_node_has_a_budget(void **state)
{
    (void)state;
    size_t node = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    assert_in_range(budget_memory_total(), 1, node);
    assert_in_range(budget_memory_left(), 1, budget_memory_total());
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(the_tightest_ancestor_counts_and_cache_is_left),
        IN_FOLDER(version_1_wins_and_a_container_hides_its_root),
        IN_FOLDER(missing_or_odd_files_limit_nothing),
        cmocka_unit_test(this_node_has_a_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
