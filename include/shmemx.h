/* The standard's place for extensions. Farside adds no function. */
#ifndef FARSIDE_SHMEMX_H
#define FARSIDE_SHMEMX_H

#include "shmem.h"

#endif
