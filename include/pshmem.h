/* The OpenSHMEM profiling interface: every function again, with a "p" before its name. */
#ifndef FARSIDE_PSHMEM_H
#define FARSIDE_PSHMEM_H

/* A tool defines shmem_ functions itself, which clang++ refuses after an inline definition. */
#ifndef FAR_SHMEM_NO_INLINE
#define FAR_SHMEM_NO_INLINE
#endif
#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define FAR_PSHMEM_DECLARE(result, name, ...) result pshmem##name(__VA_ARGS__);
#define FAR_PSHMEM_DECLARE_UNPREFIXED(result, name, ...) result p##name(__VA_ARGS__);
FAR_SHMEM_CALLS(FAR_PSHMEM_DECLARE)
FAR_SHMEM_UNPREFIXED_CALLS(FAR_PSHMEM_DECLARE_UNPREFIXED)

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
