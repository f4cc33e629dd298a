/* Telling from its file that the program was built for CUDA, before it has made any call of it. */
#ifndef FARSIDE_MEMORY_DEVICE_PROGRAM_H
#define FARSIDE_MEMORY_DEVICE_PROGRAM_H

#include <stdbool.h>

/* Whether the executable itself has device code, or allocates device memory. Its libraries do not
 * count, because an MPI may bring CUDA along for a program that has no use for it. */
bool program_uses_cuda(void);

#endif
