/* farside mpi: becomes the user's program, with the right libfarside-mpi preloaded. */
#include "commands.h"
#include "mpi_choice.h"

#include "base/error.h"
#include "base/text.h"
#include "mpi/library_name.h"
#include <elf.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char usage[] =
    "Usage: mpiexec -n N farside mpi [OPTION...] PROGRAM [ARGUMENT...]\n\n"
    "Runs an MPI program with its one-sided calls served by Farside.\n\n"
    "  --report             at the end, print who served each window, by which way, and why\n"
    "  --check              look for races, deadlock and collectives that disagree\n"
    "  --lazy[=SEED]        let every operation take effect as late as it may\n"
    "  --profile FILE.html  write a page on traffic and waiting\n"
    "  --trace FILE.json    write a timeline for Perfetto\n"
    "  --mpi NAME           use this build of the layer, instead of finding the one that suits\n"
    "  --list               print the builds, and the MPI library of each\n"
    "  -h, --help           print this\n";

static bool is_linked_statically(const char *path)
{
    ElfW(Ehdr) header;
    FILE *file = fopen(path, "re");
    bool is_static = file && fread(&header, sizeof header, 1, file) == 1 &&
                     memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                     fseek(file, (long)header.e_phoff, SEEK_SET) == 0;
    for (int i = 0; is_static && i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        is_static = fread(&segment, sizeof segment, 1, file) == 1 && segment.p_type != PT_INTERP;
    }
    if (file)
        fclose(file);
    return is_static;
}

static bool append_to(const char *variable, const char *item, size_t length)
{
    const char *before = getenv(variable);
    char *after;
    before = before ? before : "";
    if (asprintf(&after, "%s%s%.*s", before, *before ? ":" : "", (int)length, item) < 0)
        return false;
    bool is_set = setenv(variable, after, 1) == 0;
    free(after);
    return is_set;
}

/* It comes last, so that a profiling tool that is preloaded too sees the program's calls. */
static bool preload(const char *library)
{
    const char *name = file_name_of(library);
    if (strchr(library, ':')) {
        say("%s cannot be preloaded, because its path has a colon", library);
        return false;
    }
    /* LD_PRELOAD is split at spaces too, and LD_LIBRARY_PATH is not. */
    bool is_set = strchr(library, ' ')
                      ? append_to("LD_LIBRARY_PATH", library, (size_t)(name - library)) &&
                            append_to("LD_PRELOAD", name, strlen(name))
                      : append_to("LD_PRELOAD", library, strlen(library));
    /* AddressSanitizer objects to any preloaded library, though the layer replaces none of its
     * calls. */
    static const char any_order[] = "verify_asan_link_order=0";
    is_set = is_set && append_to("ASAN_OPTIONS", any_order, strlen(any_order));
    if (!is_set)
        say("out of memory for the environment");
    return is_set;
}

static int list_builds(const struct builds *builds)
{
    for (size_t i = 0; i < builds->count; i++) {
        char library[PATH_MAX];
        printf("%-12s%s\n", builds->items[i].name,
               linked_mpi(builds->items[i].path, library) ? library : "(its MPI is not found)");
    }
    return EXIT_SUCCESS;
}

static int run(const struct builds *builds, const char *chosen, char **arguments)
{
    char program[PATH_MAX];
    if (!find_program(arguments[0], program)) {
        say("there is no program \"%s\"", arguments[0]);
        return EXIT_NOT_FOUND;
    }
    if (is_linked_statically(program)) {
        say("%s is linked statically, so nothing can be preloaded into it", program);
        return EXIT_FAILURE;
    }
    const struct build *build = chosen ? build_named(builds, chosen) : build_for(builds, program);
    if (!build || !preload(build->path))
        return EXIT_FAILURE;
    execvp(program, arguments);
    say("cannot run %s: %s", program, strerror(errno));
    return EXIT_CANNOT_RUN;
}

int command_mpi(int argc, char **argv)
{
    static struct builds builds;
    const char *chosen = NULL;
    bool lists = false;
    int next = 1;
    while (next < argc && argv[next][0] == '-') {
        const char *option = argv[next++];
        if (strcmp(option, "--") == 0)
            break;
        if (strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0) {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (strcmp(option, "--report") == 0) {
            setenv("FARSIDE_MPI_REPORT", "1", 1);
        } else if (strcmp(option, "--check") == 0) {
            setenv("FARSIDE_CHECK", "on", 1);
        } else if (strcmp(option, "--lazy") == 0) {
            setenv("FARSIDE_LAZY", "on", 1);
        } else if (starts_with(option, "--lazy=")) {
            setenv("FARSIDE_LAZY", option + strlen("--lazy="), 1);
        } else if (strcmp(option, "--profile") == 0 && next < argc) {
            setenv("FARSIDE_PROFILE", argv[next++], 1);
        } else if (strcmp(option, "--trace") == 0 && next < argc) {
            setenv("FARSIDE_TRACE", argv[next++], 1);
        } else if (strcmp(option, "--list") == 0) {
            lists = true;
        } else if (strcmp(option, "--mpi") == 0 && next < argc) {
            chosen = argv[next++];
        } else {
            say("the option %s is unknown or incomplete; see farside mpi --help", option);
            return EXIT_USAGE;
        }
    }
    if (!lists && next == argc) {
        say("no program was given; see farside mpi --help");
        return EXIT_USAGE;
    }
    builds_find(&builds);
    if (builds.count == 0) {
        say("this Farside has no MPI layer: install Open MPI or MPICH with its headers, and build "
            "Farside again");
        return EXIT_FAILURE;
    }
    return lists ? list_builds(&builds) : run(&builds, chosen, argv + next);
}
