/* The standard's place for extensions. shmem.h declares Farside's, for its generic forms. */
#ifndef FARSIDE_SHMEMX_H
#define FARSIDE_SHMEMX_H

#include "shmem.h"

#endif
