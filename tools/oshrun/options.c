/* Reads oshrun's command line, which takes the spellings of Open MPI's mpirun and of Hydra. A name
 * counts only in full, since an abbreviation of one launcher's option is often another's option. */
#include "options.h"

#include "base/error.h"
#include "base/number.h"
#include "base/sleep.h"
#include "base/text.h"
#include "base/writable.h"
#include "deal.h"
#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

static const char help[] =
    "Usage: oshrun [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM [ARGUMENT]...]...\n"
    "Runs programs as the PEs of one job, on this machine unless hosts are given.\n"
    "\n"
    "  -n N, -np N          start N PEs (default: 1); more PEs than cores are fine\n"
    "  -N N, -ppn N         start N PEs on each host\n"
    "  --host NAME[:N],...  run on these hosts, with N slots each (default: 1), by way of Hydra\n"
    "                       or Open MPI's mpirun. -n then defaults to one PE a slot\n"
    "  --hostfile FILE      the same, from lines of NAME, NAME:N or NAME slots=N max_slots=N\n"
    "  --map-by PART        deal the PEs out by slot, hwthread, core, numa, socket or node;\n"
    "                       ppr:N:PART puts N on each, and :PE=N gives each PE N cores\n"
    "  --bind-to PART       keep each PE on one such part, and its memory nearby. The default\n"
    "                       is core when the PEs fit. A PE's threads share its core, so\n"
    "                       give PEs with many threads --bind-to none\n"
    "  -x NAME[=VALUE]      set a variable for the PEs, which inherit all others too\n"
    "  -wdir FOLDER         start the program in this folder\n"
    "  --label              start each line of output with its PE's number\n"
    "  --timeout SECONDS    end the job after this long, with status 124\n"
    "  --enable-recovery    report a PE's death, and let the others go on\n"
    "  --check              look for races, deadlock, stray accesses and unequal collectives\n"
    "  --lazy[=SEED]        let every operation take effect as late as it may\n"
    "  --profile FILE.html  write a page on traffic and waiting\n"
    "  --trace FILE.json    write a timeline for Perfetto\n"
    "  -h, --help           print this\n"
    "  -V, --version        print the version\n"
    "\n"
    "`man oshrun` lists the other options of Open MPI's mpirun and of Hydra that it takes.\n"
    "Lines of output stay whole. PE 0 reads standard input. Signals are passed on.\n"
    "A PE that is killed, or fails without finalizing, ends the whole job by default.\n"
    "The exit status is that of the first PE to fail, or 128 plus the signal that killed it.\n"
    "\n"
    "Example: oshcc ring.c -o ring && oshrun -n 4 ./ring\n"
    "`farside info` lists the settings.\n";

/* clang-format off */
enum meaning {
    PES, PPN, PER_NODE, PER_SOCKET, HOST, HOST_FILE, MAP_BY, RANK_BY, BIND_TO, WIDTH,
    HWTHREADS, REPORT_BINDINGS, EXPORT, ENV, GENV, ENV_LIST, MCA, SETTING, FOR_HYDRA, LAZY, FOLDER,
    LABEL, PATTERN, MERGE, READER, TIMEOUT, RECOVERY, HELP, VERSION, ALWAYS_SO
};
/* clang-format on */

static const struct known {
    /* Each takes one dash or two, unless it is written with its dashes. */
    const char *names;
    enum meaning meaning;
    const char *value; /* implied by the option; NULL if it has to be given */
    const char *variable;
} known[] = {
    {"n np -c", PES, NULL, NULL},
    {"ppn perhost", PPN, NULL, NULL},
    {"-N npernode", PER_NODE, NULL, NULL},
    {"pernode", PER_NODE, "1", NULL},
    {"npersocket", PER_SOCKET, NULL, NULL},
    {"-H host hosts", HOST, NULL, NULL},
    {"-f hostfile machinefile", HOST_FILE, NULL, NULL},
    {"map-by", MAP_BY, NULL, NULL},
    {"bynode", MAP_BY, "node", NULL},
    {"byslot", MAP_BY, "slot", NULL},
    {"bycore", MAP_BY, "core", NULL},
    {"rank-by", RANK_BY, NULL, NULL},
    {"bind-to", BIND_TO, NULL, NULL},
    {"bind-to-core", BIND_TO, "core", NULL},
    {"bind-to-socket", BIND_TO, "socket", NULL},
    {"cpus-per-proc cpus-per-rank", WIDTH, NULL, NULL},
    {"use-hwthread-cpus", HWTHREADS, "", NULL},
    {"report-bindings", REPORT_BINDINGS, "", NULL},
    {"-x", EXPORT, NULL, NULL},
    {"env", ENV, NULL, NULL},
    {"genv", GENV, NULL, NULL},
    {"envlist genvlist", ENV_LIST, NULL, NULL},
    {"mca gmca", MCA, NULL, NULL},
    {"launcher bootstrap", FOR_HYDRA, NULL, "HYDRA_LAUNCHER"},
    {"launcher-exec bootstrap-exec", FOR_HYDRA, NULL, "HYDRA_LAUNCHER_EXEC"},
    {"iface", FOR_HYDRA, NULL, "HYDRA_IFACE"},
    {"wdir wd", FOLDER, NULL, NULL},
    {"--label -l prepend-rank", LABEL, LABEL_RANK, NULL},
    {"tag-output", LABEL, LABEL_TAG, NULL},
    {"prepend-pattern", PATTERN, NULL, NULL},
    {"merge-stderr-to-stdout", MERGE, "", NULL},
    {"stdin", READER, NULL, NULL},
    {"timeout", TIMEOUT, NULL, NULL},
    {"enable-recovery disable-auto-cleanup", RECOVERY, "on", NULL},
    {"disable-recovery enable-auto-cleanup", RECOVERY, "", NULL},
    /* With one dash, these are options of Hydra's that mean something else. */
    {"--check", SETTING, "on", "FARSIDE_CHECK"},
    {"--lazy", LAZY, "on", "FARSIDE_LAZY"},
    {"--profile", SETTING, NULL, "FARSIDE_PROFILE"},
    {"--trace", SETTING, NULL, "FARSIDE_TRACE"},
    {"-h help", HELP, "", NULL},
    {"-V version", VERSION, "", NULL},
    {"oversubscribe allow-run-as-root envall genvall -q quiet", ALWAYS_SO, "", NULL},
};

struct reader {
    struct options *options;
    struct program *program;
    char **rest;      /* the words that are still unread */
    const char *word; /* the option, as it was typed */
    bool is_alone;    /* the command line has no other word */
};

#define REFUSE(...)       \
    do {                  \
        say(__VA_ARGS__); \
        exit(EXIT_USAGE); \
    } while (0)

static void must(int status)
{
    if (status != FAR_OK)
        REFUSE("%s", far_error_message());
}

static void *must_have(void *memory)
{
    if (!memory)
        REFUSE("out of memory for the options");
    return memory;
}

/* ---- Values ---- */

static const char *next_value(struct reader *reader)
{
    if (!*reader->rest)
        REFUSE("%s needs a value; see oshrun --help", reader->word);
    return *reader->rest++;
}

static int read_count(const struct reader *reader, const char *text)
{
    int count;
    if (!number_read_whole(text, &count) || count < 1)
        REFUSE("%s is \"%s\", but must be a number, at least 1", reader->word, text);
    return count;
}

static int64_t read_timeout(const char *text)
{
    uint64_t ns;
    if (!number_read_scaled(text, SECOND, &ns) || ns > INT64_MAX / 2)
        REFUSE("--timeout is \"%s\", but must be a number of seconds, such as 30 or 0.5", text);
    return (int64_t)ns;
}

static void read_reader(struct reader *reader, const char *text)
{
    if (strcmp(text, "none") == 0)
        reader->options->reader = NO_READER;
    else if (!number_read_whole(text, &reader->options->reader))
        REFUSE("%s is \"%s\", but must be a PE's number or none", reader->word, text);
    if (reader->options->reader != 0)
        reader->options->needs_mpirun = reader->word;
}

static void read_pattern(struct reader *reader, const char *text)
{
    for (const char *sign = text; (sign = strchr(sign, '%')); sign++) {
        if (sign[1] != 'r' && sign[1] != 'h')
            REFUSE("%s has \"%.2s\", but oshrun takes only %%r and %%h", reader->word, sign);
    }
    reader->options->label = text;
    reader->options->needs_hydra = reader->word;
}

/* ---- Variables ---- */

static void append(char ***list, char *item)
{
    size_t count = count_strings(*list);
    *list = (char **)must_have(realloc((void *)*list, (count + 2) * sizeof item));
    (*list)[count] = item;
    (*list)[count + 1] = NULL;
}

static char *assignment(const char *prefix, const char *name, const char *value)
{
    char *entry;
    return must_have(asprintf(&entry, "%s%s=%s", prefix, name, value) < 0 ? NULL : entry);
}

static void set_for_all(struct options *options, char *entry)
{
    if (putenv(entry) != 0)
        REFUSE("no room in the environment for %s", entry);
    append(&options->exported, entry);
}

/* Hydra takes both NAME VALUE and NAME=VALUE. */
static char *read_variable(struct reader *reader, const char *text)
{
    if (strcspn(text, "=") == 0)
        REFUSE("%s is \"%s\", but must begin with a variable's NAME", reader->word, text);
    return strchr(text, '=') ? must_have(strdup(text)) : assignment("", text, next_value(reader));
}

static void export_names(struct reader *reader, const char *names)
{
    for (char *rest = must_have(strdup(names)); rest;) {
        char *name = strsep(&rest, ",");
        if (!getenv(name))
            say("warning: %s %s names a variable that is not set", reader->word, name);
        append(&reader->options->exported, name);
    }
}

/* ---- Options ---- */

static void print_and_exit_if_alone(const struct reader *reader, enum meaning meaning)
{
    if (meaning == HELP)
        fputs(help, stdout);
    else
        printf("oshrun (Farside) %s\n", far_version());
    int status = fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    if (reader->is_alone)
        exit(status);
    if (meaning == HELP)
        REFUSE("%s only prints the help, so nothing was run", reader->word);
}

static void apply(struct reader *reader, const struct known *option, const char *value)
{
    struct options *options = reader->options;
    struct program *program = reader->program;
    struct mapping *mapping = &options->mapping;
    switch (option->meaning) {
    case PES:
        program->pes = read_count(reader, value);
        break;
    case PPN:
    case PER_NODE:
        mapping->per_node = read_count(reader, value);
        mapping->goes_round = option->meaning == PPN;
        break;
    case PER_SOCKET:
        mapping->per_part = read_count(reader, value);
        mapping->map_by = PART_SOCKET;
        break;
    case HOST:
        must(hosts_parse_list(&program->listed, value));
        break;
    case HOST_FILE:
        must(hosts_read_file(&program->filed, value));
        break;
    case MAP_BY:
        must(mapping_read_map_by(mapping, value));
        break;
    case RANK_BY:
        mapping->rank_by = value;
        break;
    case BIND_TO:
        must(mapping_read_bind_to(mapping, value));
        break;
    case WIDTH:
        mapping->cpus = read_count(reader, value);
        break;
    case HWTHREADS:
        mapping->counts_hwthreads = true;
        break;
    case REPORT_BINDINGS:
        mapping->reports = true;
        options->needs_mpirun = reader->word;
        break;
    case EXPORT:
        if (*value && !strchr(value, '='))
            export_names(reader, value);
        else
            append(&program->variables, read_variable(reader, value));
        break;
    case ENV:
        append(&program->variables, read_variable(reader, value));
        break;
    case GENV:
        set_for_all(options, read_variable(reader, value));
        break;
    case ENV_LIST:
        export_names(reader, value);
        break;
    case MCA:
        set_for_all(options, assignment("OMPI_MCA_", value, next_value(reader)));
        break;
    case FOR_HYDRA:
        options->needs_hydra = reader->word;
        set_for_all(options, assignment("", option->variable, value));
        break;
    case SETTING:
    case LAZY:
        set_for_all(options, assignment("", option->variable, value));
        break;
    case FOLDER:
        program->folder = value;
        break;
    case LABEL:
        options->label = value;
        break;
    case PATTERN:
        read_pattern(reader, value);
        break;
    case MERGE:
        dup2(STDOUT_FILENO, STDERR_FILENO);
        break;
    case READER:
        read_reader(reader, value);
        break;
    case TIMEOUT:
        options->timeout_ns = read_timeout(value);
        break;
    case RECOVERY:
        options->outlives_pes = *value;
        break;
    case HELP:
    case VERSION:
        print_and_exit_if_alone(reader, option->meaning);
        break;
    case ALWAYS_SO:
        break;
    }
}

static const struct known *find(const char *word)
{
    const char *bare = word + (word[1] == '-' ? 2 : 1);
    for (const struct known *option = known; option < known + COUNT_OF(known); option++) {
        for (const char *name = option->names; *name; name += *name == ' ') {
            size_t length = strcspn(name, " ");
            const char *typed = *name == '-' ? word : bare;
            if (strncmp(typed, name, length) == 0 && !typed[length])
                return option;
            name += length;
        }
    }
    REFUSE("oshrun has no option %s; see oshrun --help", word);
}

static void read_option(struct reader *reader)
{
    char *word = *reader->rest++;
    char *sign = strchr(word, '=');
    const char *value = NULL;
    reader->word = word;
    if (word[1] == 'n' && isdigit((unsigned char)word[2])) {
        value = word + 2;
        reader->word = "-n";
    } else if (sign) {
        *sign = '\0';
        value = sign + 1;
    }
    const struct known *option = find(reader->word);
    if (value && option->value && option->meaning != LAZY)
        REFUSE("%s takes no value", word);
    if (!value)
        value = option->value;
    apply(reader, option, value ? value : next_value(reader));
}

/* Returns whether another program follows. */
static bool read_program(struct reader *reader)
{
    while (*reader->rest && **reader->rest == '-' && strcmp(*reader->rest, "--") != 0)
        read_option(reader);
    reader->rest += *reader->rest && strcmp(*reader->rest, "--") == 0;
    char **end = reader->program->command = reader->rest;
    while (*end && strcmp(*end, ":") != 0)
        end++;
    if (end == reader->rest)
        REFUSE("no program to run; see oshrun --help");
    bool has_more = *end != NULL;
    *end = NULL;
    reader->rest = end + 1;
    return has_more;
}

void options_read(int argc, char **argv, struct options *options)
{
    struct program *first = must_have(calloc((size_t)argc, sizeof *first));
    *options = (struct options){.programs = first};
    struct reader reader = {.options = options, .rest = argv + 1, .is_alone = argc == 2};
    do
        reader.program = &first[options->program_count++];
    while (read_program(&reader));
    /* The environment is the better way, since other users can read a launcher's command line. */
    if (options->program_count == 1 && first->variables) {
        for (char **entry = first->variables; *entry; entry++)
            set_for_all(options, *entry);
        *first->variables = NULL;
    }
    if (options->outlives_pes) /* mpirun would exit with 0 after a death */
        options->needs_hydra = "--enable-recovery";
    must(mapping_settle(&options->mapping));
    must(deal_pes(options));
    if (options->reader >= options->pes)
        REFUSE("--stdin names PE %d, in a job of %d", options->reader, options->pes);
    if (options->hosts.count == 0 && !first->folder) /* or else PE 0 finds out, where it runs */
        must(writable_check_reports(getenv("FARSIDE_PROFILE"), getenv("FARSIDE_TRACE")));
}
