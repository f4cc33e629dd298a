/* Binds each PE to a core, and its memory nearby, through hwloc if the machine has it. */
#ifndef FARSIDE_OSHRUN_BINDING_H
#define FARSIDE_OSHRUN_BINDING_H

#include "options.h"

/* Decides once, before any PE starts. Says so if --bind-to core cannot be honoured. */
void binding_plan(const struct options *options);
/* Binds the calling process as planned. */
void binding_apply(int pe);

#endif
