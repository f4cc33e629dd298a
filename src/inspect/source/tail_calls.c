/* A call that is its function's last becomes a jump, and leaves no return address: the stack shows
 * only who called that function. DWARF's call sites tell which function that was, and where it
 * jumps to the library. */
#include "inspect/source/libdw.h"

#ifdef LIBDW_LIBRARY
#include <string.h>
#include <strings.h>

enum { MOST_FUNCTIONS = 32 };

struct function {
    const char *name;
    Dwarf_Die unit; /* in which it was called */
    bool is_external;
};

struct search {
    uint64_t address;
    const char *call;
    struct function functions[MOST_FUNCTIONS]; /* those that the site can have led to */
    int count;
    const struct function *current;
    Dwarf_Die definition; /* of `current` */
    bool has_gaps;        /* some jump cannot be followed */
    Dwarf_Die unit;
    struct tail_calls named, others; /* jumps to `call` itself, and to the rest of the library */
};

typedef void visitor(struct search *search, Dwarf_Die *entry);

static void visit_below(struct search *search, Dwarf_Die *scope, visitor *visit)
{
    Dwarf_Die child;
    for (int end = libdw.dwarf_child(scope, &child); !end;
         end = libdw.dwarf_siblingof(&child, &child))
        visit(search, &child);
}

static bool is_call_site(Dwarf_Die *entry)
{
    int tag = libdw.dwarf_tag(entry);
    return tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site;
}

/* DWARF 5 and GNU's extension of DWARF 4 name each attribute differently. */
static Dwarf_Attribute *either(Dwarf_Die *entry, unsigned name, unsigned other,
                               Dwarf_Attribute *attribute)
{
    return libdw.dwarf_attr(entry, name, attribute) ? attribute
                                                    : libdw.dwarf_attr(entry, other, attribute);
}

/* The return address, or an address that like it lies just past a byte of the call. */
static uint64_t address_of(Dwarf_Die *site)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr address;
    if (libdw.dwarf_formaddr(either(site, DW_AT_call_return_pc, DW_AT_low_pc, &attribute),
                             &address) == 0)
        return address;
    return libdw.dwarf_formaddr(libdw.dwarf_attr(site, DW_AT_call_pc, &attribute), &address) == 0
               ? address + 1
               : 0;
}

static const char *name_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *name = libdw.dwarf_formstring(
        libdw.dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return name ? name
                : libdw.dwarf_formstring(
                      libdw.dwarf_attr_integrate(function, DW_AT_name, &attribute));
}

/* The function of a call site or of an inlined call. Its name is NULL for a call by a pointer. */
static struct function callee_of(const struct search *search, Dwarf_Die *site)
{
    Dwarf_Attribute attribute;
    Dwarf_Die callee;
    if (!libdw.dwarf_formref_die(either(site, DW_AT_call_origin, DW_AT_abstract_origin, &attribute),
                                 &callee))
        return (struct function){0};
    return (struct function){name_of(&callee), search->unit,
                             libdw.dwarf_attr_integrate(&callee, DW_AT_external, &attribute) !=
                                 NULL};
}

/* Fortran adds an underscore, and spells MPI's names in small letters. */
static bool is_the_call(const struct search *search, const char *name)
{
    size_t length = search->call ? strlen(search->call) : 0;
    return length > 0 && strncasecmp(name, search->call, length) == 0 &&
           name[length + strspn(name + length, "_")] == '\0';
}

static bool is_librarys(const struct function *function)
{
    static const char *const prefixes[] = {"shmem", "pshmem", "nvshmem", "far_", "mpi_", "pmpi_"};
    for (size_t i = 0; function->is_external && i < COUNT_OF(prefixes); i++)
        if (strncasecmp(function->name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool are_in_one_unit(const struct function *function, const Dwarf_Die *unit)
{
    return function->is_external || function->unit.addr == unit->addr;
}

static void follow(struct search *search, const struct function *function)
{
    for (int i = 0; i < search->count; i++)
        if (strcmp(search->functions[i].name, function->name) == 0 &&
            are_in_one_unit(&search->functions[i], &function->unit))
            return;
    if (search->count < MOST_FUNCTIONS)
        search->functions[search->count++] = *function;
    else
        search->has_gaps = true;
}

static void find_first_callee(struct search *search, Dwarf_Die *entry)
{
    if (!is_call_site(entry)) {
        visit_below(search, entry, find_first_callee);
    } else if (address_of(entry) == search->address) {
        struct function callee = callee_of(search, entry);
        if (callee.name && !is_the_call(search, callee.name))
            follow(search, &callee);
    }
}

/* Finds the inlined call of the library's that holds an address. Those of shmem.h go on through a
 * pointer, so their call sites name no function. */
static struct function inlined_at(struct search *search, Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;
    for (int end = libdw.dwarf_child(scope, &child); !end;
         end = libdw.dwarf_siblingof(&child, &child)) {
        if (is_call_site(&child) || libdw.dwarf_haspc(&child, address) <= 0)
            continue;
        struct function inner = inlined_at(search, &child, address);
        if (!inner.name && libdw.dwarf_tag(&child) == DW_TAG_inlined_subroutine)
            inner = callee_of(search, &child);
        if (inner.name && is_librarys(&inner))
            return inner;
    }
    return (struct function){0};
}

static void add_jump(struct search *search, Dwarf_Die *site)
{
    struct function callee = callee_of(search, site);
    if (!callee.name)
        callee = inlined_at(search, &search->definition, address_of(site) - 1);
    if (!callee.name) {
        search->has_gaps = true;
    } else if (is_the_call(search, callee.name) || is_librarys(&callee)) {
        struct tail_calls *list =
            is_the_call(search, callee.name) ? &search->named : &search->others;
        if (list->count < MOST_TAIL_CALLS)
            list->addresses[list->count] = address_of(site);
        list->count++;
    } else {
        follow(search, &callee);
    }
}

static void find_jumps(struct search *search, Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    if (is_call_site(entry) && either(entry, DW_AT_call_tail_call, DW_AT_GNU_tail_call, &attribute))
        add_jump(search, entry);
    else if (libdw.dwarf_tag(entry) != DW_TAG_subprogram)
        visit_below(search, entry, find_jumps);
}

/* By name, since the caller's unit may have only a declaration, and the function may have clones.
 */
static void find_definitions(struct search *search, Dwarf_Die *entry)
{
    int tag = libdw.dwarf_tag(entry);
    if (tag == DW_TAG_namespace || tag == DW_TAG_module)
        visit_below(search, entry, find_definitions);
    if (tag != DW_TAG_subprogram)
        return;
    bool has_code =
        libdw.dwarf_hasattr(entry, DW_AT_low_pc) || libdw.dwarf_hasattr(entry, DW_AT_ranges);
    const char *name = has_code ? name_of(entry) : NULL;
    search->definition = *entry;
    if (name && strcmp(name, search->current->name) == 0)
        visit_below(search, entry, find_jumps);
    visit_below(search, entry, find_definitions);
}

void tail_calls_find(Dwarf *file, Dwarf_Die *unit, uint64_t address, const char *call,
                     struct tail_calls *found)
{
    struct search search = {.address = address, .call = call, .unit = *unit};
    visit_below(&search, unit, find_first_callee);
    for (int i = 0; i < search.count; i++) {
        search.current = &search.functions[i];
        for (Dwarf_CU *at = NULL;
             libdw.dwarf_get_units(file, at, &at, NULL, NULL, &search.unit, NULL) == 0;)
            if (are_in_one_unit(search.current, &search.unit))
                visit_below(&search, &search.unit, find_definitions);
    }
    /* A function with a name like the library's is the user's own only if it jumps to `call`. */
    bool is_users = search.count > 0 && (search.named.count > 0 || !is_librarys(search.functions));
    *found = search.named.count > 0 ? search.named : search.others;
    found->function = is_users ? search.functions[0].name : NULL;
    if (!is_users || search.has_gaps || found->count > MOST_TAIL_CALLS)
        found->count = 0;
}
#endif
