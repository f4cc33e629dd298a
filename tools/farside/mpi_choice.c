/* Chooses a build by, in order: the MPI that the program links, the one that its Python's mpi4py
 * links, and the launcher that started this process. */
#include "mpi_choice.h"

#include "../common.h"
#include "base/error.h"
#include "base/text.h"
#include "mpi/library_name.h"
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PREFIX "libfarside-mpi-"
#define SUFFIX ".so"

static int is_build(const struct dirent *entry)
{
    size_t length = strlen(entry->d_name);
    return length > strlen(PREFIX SUFFIX) && starts_with(entry->d_name, PREFIX) &&
           strcmp(entry->d_name + length - strlen(SUFFIX), SUFFIX) == 0;
}

void builds_find(struct builds *builds)
{
    char prefix[PATH_MAX];
    char folder[PATH_MAX + sizeof "/lib"];
    struct dirent **entries = NULL;
    builds->count = 0;
    if (find_prefix(prefix) != FAR_OK)
        return;
    snprintf(folder, sizeof folder, "%s/lib", prefix);
    int count = scandir(folder, &entries, is_build, alphasort);
    for (int i = 0; i < count; i++) {
        const char *file = entries[i]->d_name;
        struct build *build = &builds->items[builds->count];
        if (builds->count < MOST_BUILDS &&
            snprintf(build->path, PATH_MAX, "%s/%s", folder, file) < PATH_MAX) {
            snprintf(build->name, sizeof build->name, "%.*s",
                     (int)(strlen(file) - strlen(PREFIX SUFFIX)), file + strlen(PREFIX));
            builds->count++;
        }
        free(entries[i]);
    }
    free((void *)entries);
}

static const char *list_names(const struct builds *builds)
{
    static char names[ERROR_MESSAGE_SIZE / 2];
    size_t used = 0;
    for (size_t i = 0; i < builds->count && used < sizeof names; i++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "",
                                 builds->items[i].name);
    return names;
}

const struct build *build_named(const struct builds *builds, const char *name)
{
    for (size_t i = 0; i < builds->count; i++)
        if (strcmp(builds->items[i].name, name) == 0)
            return &builds->items[i];
    say("there is no build of libfarside-mpi named \"%s\", only %s", name, list_names(builds));
    return NULL;
}

static bool is_same_file(const char *a, const char *b)
{
    char real_a[PATH_MAX];
    char real_b[PATH_MAX];
    return realpath(a, real_a) && realpath(b, real_b) && strcmp(real_a, real_b) == 0;
}

/* Prefers the build for this very file. Otherwise one for a library of the same name will do, since
 * that has the same binary interface. */
static const struct build *build_for_library(const struct builds *builds, const char *library)
{
    const struct build *compatible = NULL;
    for (size_t i = 0; i < builds->count; i++) {
        char own[PATH_MAX];
        if (!linked_mpi(builds->items[i].path, own))
            continue;
        if (is_same_file(own, library))
            return &builds->items[i];
        if (!compatible && strcmp(file_name_of(own), file_name_of(library)) == 0)
            compatible = &builds->items[i];
    }
    if (!compatible)
        say("no build of libfarside-mpi suits %s, only %s; build Farside with "
            "-DFARSIDE_MPI_COMPILERS= and the path of that MPI's mpicc",
            library, list_names(builds));
    return compatible;
}

/* The program itself, or the interpreter that its first line names. */
static bool find_python(const char *program, char python[PATH_MAX])
{
    char line[PATH_MAX] = "";
    FILE *file = fopen(program, "re");
    bool is_script = file && fgets(line, sizeof line, file) && strncmp(line, "#!", 2) == 0;
    if (file)
        fclose(file);
    char *rest = line + 2;
    const char *word = is_script ? strsep(&rest, " \t\n") : program;
    for (; word; word = is_script ? strsep(&rest, " \t\n") : NULL) {
        if (starts_with(file_name_of(word), "python")) {
            snprintf(python, PATH_MAX, "%s", word);
            return true;
        }
    }
    return false;
}

static bool mpi_of_python(const char *program, char library[PATH_MAX])
{
    static const char question[] =
        "import importlib.util as u; print(u.find_spec('mpi4py.MPI').origin, end='')";
    static char module[CAPTURE_SIZE];
    char python[PATH_MAX];
    if (!find_python(program, python))
        return false;
    capture((const char *[]){python, "-c", question, NULL}, module);
    return *module && linked_mpi(module, library);
}

static size_t common_length(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    return length;
}

/* Of the builds for the launcher's kind of MPI, and for the standard ABI, the one that is
 * installed nearest to it. */
static const struct build *build_for_launcher(const struct builds *builds)
{
    const char *kind = getenv("OMPI_COMM_WORLD_SIZE") ? "openmpi"
                       : getenv("MPI_LOCALNRANKS")    ? "mpich"
                                                      : NULL;
    char link[64];
    char launcher[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/exe", (int)getppid());
    if (!realpath(link, launcher))
        launcher[0] = '\0';
    const struct build *best = NULL;
    size_t best_nearness = 0;
    for (size_t i = 0; kind && i < builds->count; i++) {
        char own[PATH_MAX];
        char real[PATH_MAX];
        bool is_native = starts_with(builds->items[i].name, kind);
        if (!(is_native || starts_with(builds->items[i].name, "abi")) ||
            !linked_mpi(builds->items[i].path, own) || !realpath(own, real))
            continue;
        size_t nearness = 2 * common_length(real, launcher) + is_native;
        if (!best || nearness > best_nearness) {
            best = &builds->items[i];
            best_nearness = nearness;
        }
    }
    return best || kind || builds->count > 1 ? best : &builds->items[0];
}

const struct build *build_for(const struct builds *builds, const char *program)
{
    char real[PATH_MAX];
    char library[PATH_MAX];
    if ((realpath(program, real) && linked_mpi(real, library)) || mpi_of_python(program, library))
        return build_for_library(builds, library);
    const struct build *build = build_for_launcher(builds);
    if (!build)
        say("cannot tell which MPI %s uses; name one of %s with --mpi", program,
            list_names(builds));
    return build;
}
