/* Bounce buffers: pool memory that a collective borrows for one call, so idle teams hold none. */
#ifndef FARSIDE_COLLECTIVE_BOUNCE_H
#define FARSIDE_COLLECTIVE_BOUNCE_H

#include "base/compiler.h"

#define BOUNCE_SIZE (256 * KIB)

int bounce_take(char **buffer);
/* NULL is allowed. */
void bounce_give_back(char *buffer);

#endif
