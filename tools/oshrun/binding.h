/* Binds each PE to a part of the machine, and its memory nearby, through hwloc if the machine has
 * it. */
#ifndef FARSIDE_OSHRUN_BINDING_H
#define FARSIDE_OSHRUN_BINDING_H

#include "options.h"

/* How many such parts oshrun may use, or an error. */
int binding_count(enum part part);
/* Whether there are more PEs than processors, which takes no hwloc to tell. */
bool binding_is_crowded(int pes);
/* Decides once, before any PE starts. Says so if --bind-to cannot be honoured. */
void binding_plan(const struct options *options);
/* Binds the calling process as planned. */
void binding_apply(int pe);

#endif
