/* What a test asks of the double of libxpmem. The same tests run on the real library. */
#ifndef FARSIDE_TESTS_XPMEM_LEND_H
#define FARSIDE_TESTS_XPMEM_LEND_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

/* A multiple of every page size. */
#define LENT ((size_t)1 << 16)

struct xpmem_double {
    void (*lend)(void *base, size_t size);
    void (*withdraw_from)(const void *address); /* from NULL is what the owner's death does */
    int (*count_attached)(void);
    _Atomic int *attach_calls;
    _Atomic bool *refuses; /* to attach */
};

/* NULL if Farside has loaded the real library, or none. */
static inline const struct xpmem_double *the_double(void)
{
    void *library = dlopen("libxpmem.so.0", RTLD_NOW | RTLD_NOLOAD);
    return library ? dlsym(library, "xpmem_double") : NULL;
}

/* The pages must hold only zeros. */
static inline void lend(void *base, size_t size)
{
    if (the_double())
        the_double()->lend(base, size);
}

#endif
