/* Reads the values of --map-by and --bind-to, as Open MPI's mpirun and Hydra write them. */
#include "mapping.h"

#include "base/error.h"
#include "base/number.h"
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define PART_LIST "hwthread, core, l1cache, l2cache, l3cache, numa, socket"

enum { LONGEST_VALUE = 256 };

const char *const part_names[PARTS] = {"",        "none",    "hwthread", "core",  "l1cache",
                                       "l2cache", "l3cache", "numa",     "socket"};

static bool is(const char *word, const char *name)
{
    return word && strcasecmp(word, name) == 0;
}

static enum part part_named(const char *word)
{
    for (enum part part = PART_NONE; part < PARTS; part++) {
        if (is(word, part_names[part]))
            return part;
    }
    return is(word, "package") ? PART_SOCKET : PART_UNSAID;
}

static bool read_count(const char *word, int *count)
{
    return word && number_read_whole(word, count) && *count > 0;
}

int mapping_read_map_by(struct mapping *mapping, const char *text)
{
    char copy[LONGEST_VALUE];
    char *rest = copy;
    int each = 0;
    snprintf(copy, sizeof copy, "%s", text);
    const char *word = strsep(&rest, ":");
    if (is(word, "ppr"))
        word = read_count(strsep(&rest, ":"), &each) ? strsep(&rest, ":") : NULL;
    bool is_node = is(word, "node");
    bool is_slot = each == 0 && (is(word, "slot") || (is(word, "") && rest));
    mapping->map_by = part_named(word);
    if (mapping->map_by <= PART_NONE && !is_node && !is_slot)
        return fail(FAR_ERR_ARGUMENT,
                    "--map-by is \"%.80s\", but must be slot, " PART_LIST ", node or ppr:N:PART",
                    text);
    mapping->by_node = is_node && each == 0;
    mapping->per_part = is_node ? 0 : each;
    if (is_node && each > 0)
        mapping->per_node = each;
    while ((word = strsep(&rest, ":,"))) {
        if (is(word, "hwtcpus"))
            mapping->counts_hwthreads = true;
        else if (!is(word, "oversubscribe") &&
                 !(strncasecmp(word, "pe=", 3) == 0 && read_count(word + 3, &mapping->cpus)))
            return fail(FAR_ERR_ARGUMENT,
                        "--map-by has \"%.80s\", but oshrun takes only PE=N, HWTCPUS and "
                        "OVERSUBSCRIBE there",
                        word);
    }
    return FAR_OK;
}

int mapping_read_bind_to(struct mapping *mapping, const char *text)
{
    char copy[LONGEST_VALUE];
    char *rest = copy;
    snprintf(copy, sizeof copy, "%s", text);
    mapping->bind_to = part_named(strsep(&rest, ":"));
    if (mapping->bind_to == PART_UNSAID)
        return fail(FAR_ERR_ARGUMENT, "--bind-to is \"%.80s\", but must be " PART_LIST " or none",
                    text);
    for (const char *word; (word = strsep(&rest, ":,"));) {
        if (!is(word, "overload-allowed") && !is(word, "if-supported") &&
            !read_count(word, &mapping->width))
            return fail(FAR_ERR_ARGUMENT,
                        "--bind-to has \"%.80s\", but oshrun takes only a count, overload-allowed "
                        "and if-supported there",
                        word);
    }
    return FAR_OK;
}

/* PEs are always numbered in the order in which they are dealt out. */
static bool is_order_of_dealing(const struct mapping *mapping, const char *word)
{
    if (mapping->by_node)
        return is(word, "node");
    if (mapping->map_by > PART_CORE && mapping->per_part == 0)
        return part_named(word) == mapping->map_by;
    return is(word, "slot") || is(word, "core");
}

int mapping_settle(struct mapping *mapping)
{
    if (mapping->rank_by && !is_order_of_dealing(mapping, mapping->rank_by))
        return fail(FAR_ERR_ARGUMENT,
                    "--rank-by is \"%.80s\", but oshrun numbers PEs in the order of --map-by",
                    mapping->rank_by);
    if (mapping->cpus > 0 && mapping->bind_to == PART_UNSAID)
        mapping->bind_to = mapping_cpu(mapping);
    if (mapping->cpus > 0 && mapping->bind_to > PART_CORE)
        return fail(FAR_ERR_ARGUMENT, "PE=%d binds to cores, so it cannot go with --bind-to %s",
                    mapping->cpus, part_names[mapping->bind_to]);
    if (mapping->cpus > 0)
        mapping->width = mapping->cpus;
    if (mapping->width == 0)
        mapping->width = 1;
    return FAR_OK;
}
