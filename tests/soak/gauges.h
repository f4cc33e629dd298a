/* What a process holds must stay flat during a soak: the least of the last quarter may not be much
 * above the most of the first quarter. */
#ifndef FARSIDE_TESTS_GAUGES_H
#define FARSIDE_TESTS_GAUGES_H

#include "support/census.h"
#include "support/world.h"
#include <malloc.h>

static long malloc_kibibytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (long)((heap.uordblks + heap.hblkhd) / KIB);
}

static long resident_kibibytes(void)
{
    return census_status("RssAnon:") + census_status("RssShmem:");
}

static long threads(void)
{
    return census_status("Threads:");
}

static long mappings(void)
{
    return census_mappings("");
}

/* The slack is for bounded caches, which fill as the threads happen to overlap. */
static struct gauge {
    const char *name;
    long (*read)(void);
    long slack, early, late;
} gauges[] = {
    {.name = "descriptors", .read = census_descriptors, .slack = 4},
    {.name = "threads", .read = threads},
    {.name = "mappings", .read = mappings, .slack = 32},
    {.name = "KiB from malloc", .read = malloc_kibibytes, .slack = 256},
    {.name = "KiB resident", .read = resident_kibibytes, .slack = 8192},
};

static void read_gauges(long quarter)
{
    for (struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
        long value = gauge->read();
        if (quarter == 0 && value > gauge->early)
            gauge->early = value;
        if (quarter == 3 && (gauge->late == 0 || value < gauge->late))
            gauge->late = value;
    }
}

/* Prints every gauge, and returns how many have grown. */
static int judge_gauges(void)
{
    int grown = 0;
    for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
        printf("process %d: %s: at most %ld early, at least %ld late\n", me, gauge->name,
               gauge->early, gauge->late);
        grown += gauge->late > gauge->early + gauge->slack;
    }
    return grown;
}

#endif
