/* Recognises memory from glibc's malloc. */
#ifndef FARSIDE_MEMORY_ADOPT_MALLOC_BLOCK_H
#define FARSIDE_MEMORY_ADOPT_MALLOC_BLOCK_H

#include "memory/range.h"

/* Whether these whole pages lie in malloc's main heap, or in a block that it gave a mapping of its
 * own. False if that cannot be told. It needs the backing's lock. */
bool is_in_malloc_block(struct range pages);

#endif
