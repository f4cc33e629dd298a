/* Who has hooked libc's munmap.
 *
 * The registration caches of UCX, libfabric and Open MPI learn of freed pages by overwriting the
 * first instructions of munmap and the like. Only one can have them: the others' caches go stale
 * without a word. */
#ifndef FARSIDE_TRANSPORT_LIBC_HOOKS_H
#define FARSIDE_TRANSPORT_LIBC_HOOKS_H

#include "base/compiler.h"

/* A hash of those instructions as they are now, which is never zero. */
uint64_t libc_hooks_hash(void);
/* Whether they differ from libc's file. It is true also if that cannot be told. */
bool libc_is_hooked(void);

#endif
