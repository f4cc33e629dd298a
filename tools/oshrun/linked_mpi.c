/* Looks for MPI among the libraries of every program that the command line names. An argument
 * counts too, since the first word may be a wrapper such as env or valgrind. */
#include "linked_mpi.h"

#include "../programs.h"
#include "base/text.h"
#include "inspect/source/object_file.h"
#include "mpi/library_name.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool may_bring_mpi(const char *name)
{
    static const char *const plain[] = {
        "libfarside.", "libc.",      "libm.",     "libdl.",   "librt.",       "libpthread.",
        "ld-",         "libstdc++.", "libgcc_s.", "libgomp.", "libgfortran.", "libquadmath."};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (starts_with(name, plain[i]))
            return false;
    }
    return true;
}

/* Asking the loader takes a process, which most programs are spared. */
static bool is_worth_asking(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct image image = image_map(descriptor);
    bool is_worth = image_needs(image, may_bring_mpi);
    image_unmap(image);
    close(descriptor);
    return is_worth;
}

static bool is_part_of_open_mpi(const char *path)
{
    return starts_with(file_name_of(path), "libopen-pal") ||
           starts_with(file_name_of(path), "libopen_mpi");
}

static bool find_in_word(const struct program *program, const char *word, struct linked_mpi *mpi)
{
    char path[PATH_MAX];
    char real[PATH_MAX];
    bool is_in_folder = program->folder && *word != '/' &&
                        snprintf(path, sizeof path, "%s/%s", program->folder, word) < PATH_MAX &&
                        access(path, F_OK) == 0;
    if (!(is_in_folder || find_program(word, path)) || !is_worth_asking(path) ||
        !realpath(path, real) || !linked_mpi(real, path) || !realpath(path, mpi->library))
        return false;
    mpi->is_open_mpi = linked_library(real, is_part_of_open_mpi, path);
    return true;
}

bool linked_mpi_find(const struct options *options, struct linked_mpi *mpi)
{
    for (int i = 0; i < options->program_count; i++) {
        for (char **word = options->programs[i].command; *word; word++) {
            if (find_in_word(&options->programs[i], *word, mpi))
                return true;
        }
    }
    return false;
}
