/* Telling an MPI's main library by its name. `farside mpi` uses this too. */
#ifndef FARSIDE_MPI_LIBRARY_NAME_H
#define FARSIDE_MPI_LIBRARY_NAME_H

#include "base/compiler.h"
#include <string.h>

static inline const char *file_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline bool is_mpi_library(const char *path)
{
    static const char *const names[] = {"libmpi.so", "libmpich.so", "libmpi_abi.so"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(file_name_of(path), names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

#endif
