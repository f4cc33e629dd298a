/* Writes the command line of Hydra or of Open MPI's mpirun. Its words are gathered in one stream,
 * with a zero byte after each. */
#include "translate.h"

#include "../programs.h"
#include "base/text.h"
#include "binding.h"
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static FILE *line;

/* Ends the word that has been begun, after adding this to it. */
static PRINTF_LIKE(1, 2) void word(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(line, format, arguments);
    va_end(arguments);
    fputc('\0', line);
}

static void option(const char *name, const char *value)
{
    word("%s", name);
    word("%s", value);
}

static int clamp(int64_t value, int most)
{
    return value < 0 ? 0 : value > most ? most : (int)value;
}

static void list_hosts(const struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        fprintf(line, "%s%s:%d", i ? "," : "", hosts->list[i].name, hosts->list[i].pes);
    fputc('\0', line);
}

/* ---- Hydra ---- */

/* Lists the hosts for PEs that go round them, `step` at a time. Hydra goes round by itself, and
 * starts a process for each entry. So later rounds are listed only if they differ. */
static void list_rounds(const struct options *options, int step)
{
    const struct hosts *hosts = &options->hosts;
    int64_t round = (int64_t)step * hosts->count;
    bool are_alike = true;
    for (int i = 0; i < hosts->count; i++)
        are_alike &=
            hosts->list[i].pes ==
            options->pes / round * step + clamp(options->pes % round - (int64_t)i * step, step);
    int listed = 0;
    for (int64_t done = 0; listed < options->pes && (done == 0 || !are_alike); done += step) {
        for (const struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
            int share = clamp(host->pes - done, step);
            if (share > 0)
                fprintf(line, "%s%s:%d", listed ? "," : "", host->name, share);
            listed += share;
        }
    }
    fputc('\0', line);
}

/* Hydra passes on the whole environment by itself. */
static void begin_for_hydra(const struct options *options)
{
    const struct mapping *mapping = &options->mapping;
    if (options->outlives_pes)
        word("-disable-auto-cleanup");
    word("-hosts");
    if (options->hosts.count > 1 && (mapping->by_node || mapping->goes_round))
        list_rounds(options, mapping->by_node ? 1 : mapping->per_node);
    else
        list_hosts(&options->hosts);
    enum part bind_to = mapping->bind_to != PART_UNSAID ? mapping->bind_to : mapping->map_by;
    if (bind_to > PART_NONE && mapping->width > 1) {
        word("-bind-to");
        word("%s:%d", part_names[bind_to], mapping->width);
    } else if (bind_to != PART_UNSAID) {
        option("-bind-to", part_names[bind_to]);
    }
    if (bind_to > PART_NONE && mapping->map_by != PART_UNSAID &&
        (mapping->width == 1 ? mapping->map_by != bind_to : mapping->map_by > bind_to))
        option("-map-by", part_names[mapping->map_by]);
    if (options->label)
        option("-prepend-pattern",
               strcmp(options->label, LABEL_TAG) == 0 ? "[1,%r]:" : options->label);
}

/* ---- mpirun ---- */

static void add_mapping_for_mpirun(const struct mapping *mapping)
{
    bool is_wide = mapping->width > 1 && mapping->bind_to != PART_NONE;
    word("--map-by");
    if (mapping->per_part > 0)
        fprintf(line, "ppr:%d:%s", mapping->per_part, part_names[mapping->map_by]);
    else if (mapping->map_by > (is_wide ? PART_CORE : PART_NONE))
        fputs(part_names[mapping->map_by], line);
    else
        fputs(mapping->by_node ? "node" : "slot", line);
    if (is_wide)
        fprintf(line, ":PE=%d", mapping->width);
    fputc('\0', line);
    if (mapping->counts_hwthreads)
        word("--use-hwthread-cpus");
    if (mapping->bind_to != PART_UNSAID) {
        word("--bind-to");
        word("%s%s", part_names[mapping->bind_to],
             mapping->bind_to == PART_NONE ? "" : ":overload-allowed");
    }
    if (mapping->reports)
        word("--report-bindings");
}

static void begin_for_mpirun(const struct options *options)
{
    word("--host");
    list_hosts(&options->hosts);
    add_mapping_for_mpirun(&options->mapping);
    if (geteuid() == 0)
        word("--allow-run-as-root");
    if (options->label)
        word("--tag-output");
    if (options->reader == NO_READER) {
        option("--stdin", "none");
    } else if (options->reader > 0) {
        word("--stdin");
        word("%d", options->reader);
    }
}

static bool is_forwarded(const char *entry, const struct options *options)
{
    static const char *const prefixes[] = {"FARSIDE_", "SHMEM_", "SMA_", "FI_", "UCX_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (starts_with(entry, prefixes[i]))
            return true;
    }
    for (char **exported = options->exported; exported && *exported; exported++) {
        size_t length = strcspn(*exported, "=");
        if (strncmp(entry, *exported, length) == 0 && entry[length] == '=')
            return true;
    }
    return false;
}

static void add_variables_for_mpirun(const struct options *options)
{
    for (char **entry = environ; *entry; entry++) {
        /* Pass only the name, since other users can read a command line. */
        if (is_forwarded(*entry, options)) {
            word("-x");
            word("%.*s", (int)strcspn(*entry, "="), *entry);
        }
    }
}

/* ---- Both ---- */

/* mpirun looks for such a program in its working folder, but Hydra and env do not. */
static bool is_only_in_folder(const struct program *program)
{
    const char *name = program->command[0];
    char path[PATH_MAX];
    if (strchr(name, '/') || (find_program(name, path) && !starts_with(path, "./")))
        return false;
    snprintf(path, sizeof path, "%s/%s", program->folder ? program->folder : ".", name);
    return access(path, X_OK) == 0;
}

/* Even with -disable-auto-cleanup, Hydra ends the job if a signal kills its own child. And it tells
 * the others of a failure by SIGUSR1, which would kill them. */
static void add_shell_for_recovery(void)
{
    word("sh");
    option("-c", "trap '' USR1; \"$@\"; exit $?");
    word("farside");
}

static void add_programs(const struct options *options, bool is_hydra)
{
    for (int i = 0; i < options->program_count; i++) {
        const struct program *program = &options->programs[i];
        if (i > 0)
            word(":");
        word("-n");
        word("%d", program->pes);
        if (!is_hydra)
            add_variables_for_mpirun(options);
        if (program->folder)
            option("-wdir", program->folder);
        if (options->outlives_pes)
            add_shell_for_recovery();
        /* Open MPI 5 would give a variable of -x to every program. */
        if (count_strings(program->variables) > 0)
            word("env");
        for (char **entry = program->variables; entry && *entry; entry++)
            word("%s", *entry);
        if (is_only_in_folder(program))
            fputs("./", line);
        for (char **argument = program->command; *argument; argument++)
            word("%s", *argument);
    }
}

/* mpirun takes each slot for a processor, so it has to be told when this machine has too few. */
static int place_here(struct options *options)
{
    if (binding_is_crowded(options->pes)) {
        setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
        if (options->mapping.bind_to == PART_UNSAID)
            options->mapping.bind_to = PART_NONE;
    }
    TRY(hosts_parse_list(&options->hosts, "localhost"));
    return hosts_deal(&options->hosts, options->pes, false);
}

static int check_words(const struct options *options, const char *launcher, bool is_hydra)
{
    if (!is_hydra && options->mapping.width > 1 && options->mapping.bind_to > PART_CORE)
        return fail(FAR_ERR_ARGUMENT, "%s cannot take a count in --bind-to %s", launcher,
                    part_names[options->mapping.bind_to]);
    for (int i = 0; i < options->program_count; i++) {
        const char *name = options->programs[i].command[0];
        if (*name == '-' ||
            (strchr(name, '=') && count_strings(options->programs[i].variables) > 0))
            return fail(FAR_ERR_ARGUMENT, "%s would take the word \"%s\" for one of its own",
                        launcher, name);
    }
    return FAR_OK;
}

int translate(struct options *options, const char *launcher, bool is_hydra, char ***words)
{
    static char *text;
    static size_t size;
    TRY(check_words(options, launcher, is_hydra));
    if (options->hosts.count == 0)
        TRY(place_here(options));
    line = open_memstream(&text, &size);
    if (!line)
        return fail_memory("the launcher's command");
    word("%s", launcher);
    (is_hydra ? begin_for_hydra : begin_for_mpirun)(options);
    add_programs(options, is_hydra);
    *words = fclose(line) == 0 ? (char **)calloc(size + 1, sizeof **words) : NULL;
    if (!*words)
        return fail_memory("the launcher's command");
    for (size_t at = 0, count = 0; at < size; at += strlen(text + at) + 1)
        (*words)[count++] = text + at;
    return FAR_OK;
}
