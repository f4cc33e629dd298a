/* Whether a tool, such as a profiler, stands between the program and this library. */
#ifndef FARSIDE_SHMEM_INTERPOSER_H
#define FARSIDE_SHMEM_INTERPOSER_H

#include <stdbool.h>

/* True if the executable, or a library that is searched before this one, defines a shmem_ call. */
bool interposer_is_present(void);

#endif
