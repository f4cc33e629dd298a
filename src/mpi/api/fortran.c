/* The one Fortran call that does not come through C's: both hosts read attributes by themselves. */
#include "mpi/window.h"
#include <dlfcn.h>
#include <string.h>

/* The standard ABI has no Fortran handles, so bindings on top of it go through C's calls. */
#ifndef MPI_ABI_VERSION

/* mpi_f08 passes its handles like integers too, but may leave `error` out. */
typedef void get_attribute(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, MPI_Fint *is_set,
                           MPI_Fint *error);

/* MPICH's predefined keys are one more in Fortran than in C. */
static int key_in_c(MPI_Fint key)
{
#ifdef MPICH_VERSION
    return key - 1;
#else
    return key;
#endif
}

/* A module of an interpreter brings the bindings with it, where RTLD_NEXT does not look. */
static get_attribute *find_binding(const char *name, const void *caller)
{
    void *symbol = dlsym(RTLD_NEXT, name);
    Dl_info info;
    void *module =
        !symbol && dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (module) {
        symbol = dlsym(module, name);
        dlclose(module);
    }
    get_attribute *binding;
    memcpy(&binding, &symbol, sizeof binding);
    return binding ? binding : (get_attribute *)host_find(name);
}

/* The host goes first, so that `is_set` is whatever its Fortran compiler takes for true. */
#define DEFINE_GET_ATTRIBUTE(name)                                                              \
    __attribute__((visibility("default"))) get_attribute name;                                  \
    void name(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, MPI_Fint *is_set, MPI_Fint *error) \
    {                                                                                           \
        find_binding(#name, __builtin_return_address(0))(win, key, value, is_set, error);       \
        const struct window *window = window_find(PMPI_Win_f2c(*win));                          \
        if (window)                                                                             \
            window_attribute(window, key_in_c(*key), value);                                    \
    }

DEFINE_GET_ATTRIBUTE(mpi_win_get_attr_)
DEFINE_GET_ATTRIBUTE(mpi_win_get_attr_f08_)
DEFINE_GET_ATTRIBUTE(pmpi_win_get_attr_)
#ifdef MPICH_VERSION
DEFINE_GET_ATTRIBUTE(pmpir_win_get_attr_f08_)
#else
DEFINE_GET_ATTRIBUTE(pmpi_win_get_attr_f08_)
#endif

#endif
