/* What oshrun and `farside mpi` find out about a program before they run it. */
#ifndef FARSIDE_TOOL_PROGRAMS_H
#define FARSIDE_TOOL_PROGRAMS_H

#include "base/compiler.h"
#include <limits.h>

enum { CAPTURE_SIZE = 64 * 1024 };

bool find_program(const char *name, char path[PATH_MAX]);
/* `output` has CAPTURE_SIZE bytes. */
void capture(const char *const *arguments, char *output);
/* The first wanted library that a program or a library would load; false if there is none. */
bool linked_library(const char *file, bool (*is_wanted)(const char *path), char library[PATH_MAX]);
bool linked_mpi(const char *file, char library[PATH_MAX]);

#endif
