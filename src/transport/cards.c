/* Listing the cards from /sys, which needs no network library, and placing them with hwloc. */
#include "transport/cards.h"

#include "base/text.h"
#include "base/topology.h"
#include "memory/process.h"
#include <dirent.h>
#include <farside.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEXT_SIZE = 4096 };

static bool read_attribute(const char *classes, const char *class, const char *card,
                           const char *attribute, char text[TEXT_SIZE])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s/%s", classes, class, card, attribute);
    if (!read_text(path, text, TEXT_SIZE))
        return false;
    text[strcspn(text, "\n")] = '\0';
    return true;
}

/* Cards that differ in speed or link layer are seldom on one network, so they differ in score. Zero
 * means unusable. Omni-Path's libraries choose among its cards for themselves. */
static long score_verbs(const char *classes, const char *card)
{
    char text[TEXT_SIZE];
    if (starts_with(card, "hfi1") ||
        !read_attribute(classes, "infiniband", card, "ports/1/state", text) ||
        !starts_with(text, "4:"))
        return 0;
    long gigabits = read_attribute(classes, "infiniband", card, "ports/1/rate", text)
                        ? strtol(text, NULL, 10)
                        : 0;
    bool is_infiniband = read_attribute(classes, "infiniband", card, "ports/1/link_layer", text) &&
                         strcmp(text, "InfiniBand") == 0;
    return 1 + 2 * gigabits + is_infiniband;
}

static void add(struct cards *cards, const char *name, size_t length)
{
    if (length > 0 && cards->count < MAX_CARDS)
        snprintf(cards->names[cards->count++], CARD_NAME_SIZE, "%.*s",
                 (int)min_size(length, CARD_NAME_SIZE - 1), name);
}

static void add_best(const char *classes, const char *class, struct cards *cards)
{
    char path[PATH_MAX];
    struct dirent **entries;
    long best = 1;
    snprintf(path, sizeof path, "%s/%s", classes, class);
    int count = scandir(path, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        long score = *name == '.' ? 0 : strcmp(class, "cxi") == 0 ? 1 : score_verbs(classes, name);
        if (score > best) {
            best = score;
            cards->count = 0;
        }
        if (score == best)
            add(cards, name, strlen(name));
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

bool cards_are_listed(const char *interface)
{
    return interface && strchr(interface, ',');
}

void cards_find(const char *classes, const char *interface, struct cards *cards)
{
    cards->count = 0;
    cards->are_listed = interface != NULL;
    for (const char *name = interface; name && *name; name += *name == ',') {
        add(cards, name, strcspn(name, ","));
        name += strcspn(name, ",");
    }
    if (!interface)
        add_best(classes, "cxi", cards);
    if (!interface && cards->count == 0)
        add_best(classes, "infiniband", cards);
}

#ifdef HWLOC_LIBRARY

/* How many processors are in the smallest part of the machine that has all of these. */
static int size_of_common_part(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t part = hwloc.get_obj_by_depth(topology, 0, 0);
    for (hwloc_obj_t child = part->first_child; child;) {
        bool has_all = hwloc.bitmap_isincluded(cpus, child->cpuset);
        part = has_all ? child : part;
        child = has_all ? child->first_child : child->next_sibling;
    }
    return hwloc.bitmap_weight(part->cpuset);
}

/* hwloc takes a card's place from the same file, but would scan the whole PCI bus to get there. A
 * card that has no place belongs to the whole machine. */
static int distance(hwloc_topology_t topology, const char *classes, const char *card,
                    const cpu_set_t *cpus, hwloc_cpuset_t both)
{
    char list[TEXT_SIZE];
    if (!(read_attribute(classes, "infiniband", card, "device/local_cpulist", list) ||
          read_attribute(classes, "cxi", card, "device/local_cpulist", list)) ||
        !*list || hwloc.bitmap_list_sscanf(both, list) != 0)
        return hwloc.bitmap_weight(hwloc.get_obj_by_depth(topology, 0, 0)->cpuset);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            hwloc.bitmap_set(both, cpu);
    return size_of_common_part(topology, both);
}

static void keep_nearest(const char *classes, const struct cards *cards, const cpu_set_t *cpus,
                         uint32_t *set)
{
    static const hwloc_obj_type_t parts[] = {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_DIE, HWLOC_OBJ_GROUP};
    hwloc_topology_t topology;
    /* A card may lie beside processors that this process's cgroup does not allow. */
    if (topology_open(parts, COUNT_OF(parts), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED, &topology) !=
        FAR_OK)
        return;
    hwloc_cpuset_t both = hwloc.bitmap_alloc();
    for (int i = 0, least = INT_MAX; both && i < cards->count; i++) {
        int far = distance(topology, classes, cards->names[i], cpus, both);
        if (far < least) {
            least = far;
            *set = 0;
        }
        *set |= (uint32_t)(far == least) << i;
    }
    hwloc.bitmap_free(both);
    hwloc.topology_destroy(topology);
}

#endif

uint32_t cards_nearest(const char *classes, const struct cards *cards, const cpu_set_t *cpus)
{
    uint32_t set = cards_all(cards);
#ifdef HWLOC_LIBRARY
    if (cards->count > 1)
        keep_nearest(classes, cards, cpus, &set);
#else
    (void)classes;
    (void)cpus;
#endif
    return set;
}

const char *card_in_turn(const struct cards *cards, uint32_t set, int turn)
{
    for (turn %= __builtin_popcount(set); turn > 0; turn--)
        set &= set - 1;
    return cards->names[__builtin_ctz(set)];
}
