/* Which cards are found in a made-up /sys/class, and which are nearest on a synthetic machine. */
#include "transport/cards.h"
#include "support/check.h"

#include <dlfcn.h>
#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static char classes[] = "cards.XXXXXX";
static struct cards cards;

static void write_file(const char *card, const char *attribute, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", classes, card, attribute);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    CHECK(file && fprintf(file, "%s\n", text) > 0 && fclose(file) == 0);
}

static void add_card(const char *name, const char *state, const char *rate, const char *layer,
                     const char *cpus)
{
    char card[128];
    snprintf(card, sizeof card, "infiniband/%s", name);
    write_file(card, "ports/1/state", state);
    write_file(card, "ports/1/rate", rate);
    write_file(card, "ports/1/link_layer", layer);
    if (cpus)
        write_file(card, "device/local_cpulist", cpus);
}

static void expect(uint32_t set, const char *wanted)
{
    char names[1024] = "";
    for (int i = 0, at = 0; i < __builtin_popcount(set); i++)
        at += sprintf(names + at, "%s%s", i ? "," : "", card_in_turn(&cards, set, i));
    if (strcmp(names, wanted) != 0)
        FAIL("the cards are %s, and not %s", names, wanted);
}

static void expect_found(const char *interface, const char *wanted)
{
    cards_find(classes, interface, &cards);
    expect(cards_all(&cards), wanted);
}

static void expect_nearest(unsigned first_cpu, unsigned last_cpu, const char *wanted)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (unsigned cpu = first_cpu; cpu <= last_cpu; cpu++)
        CPU_SET(cpu, &cpus);
    expect(cards_nearest(classes, &cards, &cpus), wanted);
}

static void only_the_quickest_live_cards_count(void)
{
    expect_found(NULL, "");
    add_card("a_slow", "4: ACTIVE", "25 Gb/sec (1X EDR)", "InfiniBand", "0-3");
    expect_found(NULL, "a_slow");
    add_card("down", "1: DOWN", "400 Gb/sec (4X NDR)", "InfiniBand", "0-3");
    add_card("hfi1_0", "4: ACTIVE", "400 Gb/sec (4X NDR)", "InfiniBand", "0-3");
    add_card("roce", "4: ACTIVE", "200 Gb/sec (4X HDR)", "Ethernet", "0-3");
    add_card("mlx5_0", "4: ACTIVE", "200 Gb/sec (4X HDR)", "InfiniBand", "0-3");
    add_card("mlx5_1", "4: ACTIVE", "200 Gb/sec (4X HDR)", "InfiniBand", "0-3");
    add_card("mlx5_2", "4: ACTIVE", "200 Gb/sec (4X HDR)", "InfiniBand", "4-7");
    add_card("mlx5_10", "4: ACTIVE", "200 Gb/sec (4X HDR)", "InfiniBand", "12-15");
    expect_found("roce,,down,", "roce,down");
    expect_found(NULL, "mlx5_0,mlx5_1,mlx5_2,mlx5_10");
    CHECK(strcmp(card_in_turn(&cards, 0xa, 5), "mlx5_10") == 0);
}

static void the_nearest_cards_are_taken(void)
{
    setenv("HWLOC_SYNTHETIC", "pack:2 numa:2 core:4 pu:1", 1);
    expect_nearest(1, 1, "mlx5_0,mlx5_1");
    expect_nearest(4, 7, "mlx5_2");
    expect_nearest(9, 9, "mlx5_10"); /* its NUMA node has no card, but its package has */
    expect_nearest(0, 7, "mlx5_0,mlx5_1,mlx5_2");
    expect_nearest(0, 15, "mlx5_0,mlx5_1,mlx5_2,mlx5_10");
    add_card("unplaced", "4: ACTIVE", "1 Gb/sec", "Ethernet", NULL);
    expect_found("unplaced,mlx5_2", "unplaced,mlx5_2");
    expect_nearest(0, 0, "mlx5_2");
    expect_nearest(8, 8, "unplaced,mlx5_2");

    setenv("HWLOC_SYNTHETIC", "pack:1 core:16 pu:1", 1);
    expect_found("mlx5_0,mlx5_10", "mlx5_0,mlx5_10");
    expect_nearest(8, 8, "mlx5_0,mlx5_10");

    setenv("HWLOC_SYNTHETIC", "pack:1 numa:2 core:8 pu:1", 1);
    write_file("cxi/cxi0", "device/local_cpulist", "8-15");
    write_file("cxi/cxi1", "device/local_cpulist", "0-7");
    expect_found(NULL, "cxi0,cxi1");
    expect_nearest(2, 3, "cxi1");
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about;
    (void)kind;
    (void)place;
    return remove(path);
}

int main(void)
{
    bool has_hwloc = false;
#ifdef HWLOC_LIBRARY
    has_hwloc = dlopen(HWLOC_LIBRARY, RTLD_LAZY) != NULL;
#endif
    CHECK(mkdtemp(classes));
    only_the_quickest_live_cards_count();
    if (has_hwloc)
        the_nearest_cards_are_taken();
    else
        expect_nearest(1, 1, "mlx5_0,mlx5_1,mlx5_2,mlx5_10");
    CHECK_EQUAL(nftw(classes, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return 0;
}
