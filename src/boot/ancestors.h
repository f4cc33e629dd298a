/* Every descendant of a PE inherits the launcher's variables, so the ancestors have to tell which
 * launcher is innermost and whether the rank is taken. `variables` lists the names that give a
 * process its rank, and ends in NULL. */
#ifndef FARSIDE_BOOT_ANCESTORS_H
#define FARSIDE_BOOT_ANCESTORS_H

#include "base/compiler.h"
#include <sys/types.h>

/* How many ancestors in a row were started with the same values. INT_MAX if this process set
 * them itself, as Open MPI does when it starts alone. */
int ancestors_distance(const char *const variables[]);
/* Whether one of those ancestors has called ancestors_take_place. The search ends at `launcher`, if
 * that pid is known. */
bool ancestors_place_is_taken(const char *const variables[], pid_t launcher);
void ancestors_take_place(void);

#endif
