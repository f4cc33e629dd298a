/* oshrun's options, in the words of Hydra or of Open MPI's mpirun. */
#ifndef FARSIDE_OSHRUN_TRANSLATE_H
#define FARSIDE_OSHRUN_TRANSLATE_H

#include "options.h"

/* `*words` gets the launcher's command line, which ends in NULL. */
int translate(struct options *options, const char *launcher, bool is_hydra, char ***words);

#endif
