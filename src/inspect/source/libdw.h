/* The calls of elfutils' libdw, which is loaded when a site is first named. */
#ifndef FARSIDE_INSPECT_SOURCE_LIBDW_H
#define FARSIDE_INSPECT_SOURCE_LIBDW_H

#include "base/compiler.h"

#ifdef LIBDW_LIBRARY
#include <dwarf.h>
#include <elfutils/libdw.h>

/* clang-format off */
#define LIBDW_FUNCTIONS(X) \
    X(dwarf_begin) X(dwarf_end) X(dwarf_get_units) X(dwarf_haspc) \
    X(dwarf_getsrc_die) X(dwarf_linesrc) X(dwarf_lineno) X(dwarf_child) \
    X(dwarf_siblingof) X(dwarf_tag) X(dwarf_attr) X(dwarf_formudata) \
    X(dwarf_getsrcfiles) X(dwarf_filesrc) X(dwarf_attr_integrate) X(dwarf_formaddr) \
    X(dwarf_formref_die) X(dwarf_formstring) X(dwarf_hasattr)
/* clang-format on */

extern struct libdw {
#define DECLARE_LIBDW(name) __typeof__(&name) name;
    LIBDW_FUNCTIONS(DECLARE_LIBDW)
    bool is_loaded;
} libdw;

enum { MOST_TAIL_CALLS = 4 };

struct tail_calls {
    const char *function; /* that the site calls, if that is not Farside's or MPI's; or NULL */
    int count;            /* zero if they cannot be found */
    uint64_t addresses[MOST_TAIL_CALLS];
};

/* Finds the jumps by which the call that returns to `address`, in `unit`, can have reached the
 * library. `call` is the name of the library's call, or NULL. */
void tail_calls_find(Dwarf *file, Dwarf_Die *unit, uint64_t address, const char *call,
                     struct tail_calls *found);
#endif

#endif
