/* How a call of the Fortran interface is defined. */
#ifndef FARSIDE_SHMEM_FORTRAN_H
#define FARSIDE_SHMEM_FORTRAN_H

#include "shmem/state.h"

/* Begins the definition of p##name##_, for which name##_ is another name: Fortran compilers add the
 * underscore. They pass every argument by its address. */
#define DEFINE_FORTRAN(result, name, ...)                                   \
    __attribute__((visibility("default"))) result p##name##_(__VA_ARGS__);  \
    extern __typeof__(p##name##_) name##_                                   \
        __attribute__((weak, alias("p" #name "_"), visibility("default"))); \
    result p##name##_(__VA_ARGS__)

#endif
