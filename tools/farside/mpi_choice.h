/* Which build of libfarside-mpi suits a program. */
#ifndef FARSIDE_TOOL_MPI_CHOICE_H
#define FARSIDE_TOOL_MPI_CHOICE_H

#include "../programs.h"

enum { MOST_BUILDS = 32 };

struct build {
    char name[NAME_MAX + 1];
    char path[PATH_MAX];
};

struct builds {
    size_t count;
    struct build items[MOST_BUILDS];
};

/* Those that are installed beside this program. */
void builds_find(struct builds *builds);

/* Both say why, if they give NULL. */
const struct build *build_named(const struct builds *builds, const char *name);
const struct build *build_for(const struct builds *builds, const char *program);

#endif
