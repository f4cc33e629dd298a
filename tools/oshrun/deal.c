/* Counts the PEs, and deals them out to the hosts. */
#include "deal.h"

#include "base/number.h"
#include "binding.h"
#include "boot/board.h"
#include <strings.h>
#include <unistd.h>

static bool is_this_machine(const char *name)
{
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0 ||
           strcasecmp(name, own) == 0;
}

/* A count for each node, with no hosts, speaks of the nodes that the batch system has given. */
static int read_allocation(struct hosts *hosts)
{
    const char *file =
        getenv("PBS_NODEFILE") ? getenv("PBS_NODEFILE") : getenv("LSB_DJOB_HOSTFILE");
    const char *text = getenv("SLURM_JOB_NUM_NODES");
    int nodes;
    if (file)
        return hosts_read_file(hosts, file);
    if (text && number_read_whole(text, &nodes) && nodes > 1)
        return fail(FAR_ERR_ARGUMENT,
                    "oshrun does not read Slurm's list of %d nodes: use srun, or add --hostfile "
                    "<(scontrol show hostnames)",
                    nodes);
    return FAR_OK;
}

static bool has_hosts(const struct program *program)
{
    return program->listed.count > 0 || program->filed.count > 0;
}

/* As under mpirun, --host beside --hostfile picks from the file. */
static int settle_hosts(struct program *program)
{
    if (program->listed.count > 0)
        return program->filed.count > 0 ? hosts_pick(&program->listed, &program->filed) : FAR_OK;
    program->listed = program->filed;
    program->filed = (struct hosts){0};
    return FAR_OK;
}

/* Every host is taken to have as many parts as this machine. */
static int count_per_node(const struct mapping *mapping, int *each)
{
    *each = mapping->per_node;
    if (mapping->per_part == 0)
        return FAR_OK;
    int parts = binding_count(mapping->map_by);
    if (parts < 0)
        return fail(parts, "cannot count each %s: %s", part_names[mapping->map_by],
                    far_error_message());
    if (__builtin_mul_overflow(parts, mapping->per_part, each))
        return fail(FAR_ERR_ARGUMENT, "there are more than %d PEs in all", INT_MAX);
    return FAR_OK;
}

/* `*pes` comes in as zero if no count was given. */
static int deal_to(struct hosts *hosts, struct options *options, int *pes)
{
    const struct mapping *mapping = &options->mapping;
    int each;
    TRY(count_per_node(mapping, &each));
    if (hosts->count == 0 && (mapping->per_node > 0 || mapping->per_part > 0 || mapping->by_node))
        TRY(read_allocation(hosts));
    if (hosts->count == 0)
        TRY(hosts_parse_list(hosts, "localhost"));
    if (each > 0)
        TRY(hosts_set_slots(hosts, each));
    if (*pes == 0)
        *pes = hosts->slots;
    if (each > 0 && *pes > hosts->slots && !mapping->goes_round)
        return fail(FAR_ERR_ARGUMENT, "%d PEs do not fit on %d host%s with %d on each", *pes,
                    hosts->count, hosts->count == 1 ? "" : "s", each);
    if (each > 0 && *pes > hosts->slots && hosts->count > 1)
        options->needs_hydra = "-ppn with more PEs than that";
    return hosts_deal(hosts, *pes, mapping->by_node);
}

static int add_pes(struct options *options, int pes)
{
    if (__builtin_add_overflow(options->pes, pes, &options->pes))
        return fail(FAR_ERR_ARGUMENT, "there are more than %d PEs in all", INT_MAX);
    return FAR_OK;
}

static int deal_together(struct options *options)
{
    struct program *first = options->programs;
    for (struct program *program = first; program < first + options->program_count; program++) {
        if (program->pes == 0 && options->program_count > 1)
            program->pes = 1;
        TRY(add_pes(options, program->pes));
    }
    TRY(settle_hosts(first));
    TRY(deal_to(&first->listed, options, &options->pes));
    if (options->program_count == 1)
        first->pes = options->pes;
    return hosts_append_dealt(&options->hosts, &first->listed);
}

static int deal_apart(struct options *options)
{
    struct program *first = options->programs;
    if (options->mapping.by_node || options->mapping.goes_round)
        return fail(FAR_ERR_ARGUMENT, "--map-by node and -ppn need one list of hosts for the job");
    for (struct program *program = first; program < first + options->program_count; program++) {
        if (!has_hosts(program))
            return fail(FAR_ERR_ARGUMENT,
                        "%s has no hosts: give them to the first program only, "
                        "or to each",
                        program->command[0]);
        TRY(settle_hosts(program));
        TRY(deal_to(&program->listed, options, &program->pes));
        TRY(add_pes(options, program->pes));
        TRY(hosts_append_dealt(&options->hosts, &program->listed));
    }
    return FAR_OK;
}

int deal_pes(struct options *options)
{
    bool are_apart = false;
    for (int i = 1; i < options->program_count; i++)
        are_apart |= has_hosts(&options->programs[i]);
    TRY(are_apart ? deal_apart(options) : deal_together(options));
    for (int i = 0; i < options->hosts.count; i++) {
        if (!is_this_machine(options->hosts.list[i].name))
            return FAR_OK;
    }
    hosts_free(&options->hosts);
    if (options->pes > BOARD_MOST_PES)
        return fail(FAR_ERR_ARGUMENT, "%d PEs are too many: oshrun starts up to %d on one machine",
                    options->pes, BOARD_MOST_PES);
    return FAR_OK;
}
