/* The standard's place for extensions. Farside has none here: see farside.h instead. */
#ifndef FARSIDE_SHMEMX_H
#define FARSIDE_SHMEMX_H

#include "shmem.h"

#endif
