/* Putting a site in words, with elfutils' libdw if it is there. */
#include "inspect/site.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#ifdef LIBDW_LIBRARY
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <pthread.h>
#include <stdlib.h>

/* clang-format off */
#define LIBDW_FUNCTIONS(X) \
    X(dwfl_begin) X(dwfl_end) X(dwfl_report_elf) X(dwfl_report_end) \
    X(dwfl_module_addrinfo) X(dwfl_module_getdwarf) X(dwarf_get_units) X(dwarf_haspc) \
    X(dwarf_getsrc_die) X(dwarf_linesrc) X(dwarf_lineno) X(dwarf_child) \
    X(dwarf_siblingof) X(dwarf_tag) X(dwarf_attr) X(dwarf_formudata) \
    X(dwarf_getsrcfiles) X(dwarf_filesrc)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(&name) name;
    LIBDW_FUNCTIONS(DECLARE)
    bool is_loaded;
} libdw;

static void load_libdw(void)
{
    void *library = dlopen(LIBDW_LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define FIND(name) &&(*(void **)&libdw.name = dlsym(library, #name))
    libdw.is_loaded = library LIBDW_FUNCTIONS(FIND);
}

/* libdw's own search may go to a server, which a job must not do unasked. */
static int find_no_other_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word sum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)sum;
    (void)found;
    return -1;
}

/* The latest file stays open, since most sites are in one. */
static Dwfl_Module *open_module(const char *path)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_no_other_file};
    static char open_path[SITE_PATH_SIZE];
    static Dwfl *session;
    static Dwfl_Module *module;
    if (session && strcmp(path, open_path) == 0)
        return module;
    if (session)
        libdw.dwfl_end(session);
    snprintf(open_path, sizeof open_path, "%s", path);
    session = libdw.dwfl_begin(&callbacks);
    module = session ? libdw.dwfl_report_elf(session, path, path, -1, 0, true) : NULL;
    if (session)
        libdw.dwfl_report_end(session, NULL, NULL);
    return module;
}

/* The inline calls of shmem.h are no part of the user's program. */
static void add_line(char text[SITE_TEXT_SIZE], const char *file, Dwarf_Word line)
{
    size_t used = strlen(text);
    if (file && line > 0 && strcmp(basename(file), "shmem_inline.h") != 0)
        snprintf(text + used, SITE_TEXT_SIZE - used, "%s%s:%" PRIu64, used ? ", inlined at " : "",
                 basename(file), line);
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return libdw.dwarf_formudata(libdw.dwarf_attr(entry, name, &attribute), &value) == 0 ? value
                                                                                         : 0;
}

/* Adds the inlined calls under `scope` that hold the address, from the innermost outward. Scopes
 * without it are searched too, because a function may be nested in one that lies elsewhere. */
static bool add_inlined_calls(Dwarf_Die *scope, Dwarf_Files *files, Dwarf_Addr address,
                              char text[SITE_TEXT_SIZE])
{
    Dwarf_Die child;
    for (int end = libdw.dwarf_child(scope, &child); !end;
         end = libdw.dwarf_siblingof(&child, &child)) {
        bool is_below = add_inlined_calls(&child, files, address, text);
        bool is_here = libdw.dwarf_tag(&child) == DW_TAG_inlined_subroutine &&
                       libdw.dwarf_haspc(&child, address) > 0;
        if (is_here)
            add_line(text,
                     libdw.dwarf_filesrc(files, number_of(&child, DW_AT_call_file), NULL, NULL),
                     number_of(&child, DW_AT_call_line));
        if (is_here || is_below)
            return true;
    }
    return false;
}

/* Each unit is asked in turn, since clang writes no index of their addresses. */
static void add_lines(Dwfl_Module *module, Dwarf_Addr address, char text[SITE_TEXT_SIZE])
{
    Dwarf_Addr bias;
    Dwarf *dwarf = libdw.dwfl_module_getdwarf(module, &bias);
    Dwarf_CU *at = NULL;
    Dwarf_Die unit;
    while (dwarf && libdw.dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0) {
        if (libdw.dwarf_haspc(&unit, address - bias) <= 0)
            continue;
        Dwarf_Line *line = libdw.dwarf_getsrc_die(&unit, address - bias);
        Dwarf_Files *files;
        int number;
        if (line && libdw.dwarf_lineno(line, &number) == 0)
            add_line(text, libdw.dwarf_linesrc(line, NULL, NULL), (Dwarf_Word)number);
        if (libdw.dwarf_getsrcfiles(&unit, &files, NULL) == 0)
            add_inlined_calls(&unit, files, address - bias, text);
        return;
    }
}

static void describe_code(Dwfl_Module *module, uint64_t offset, char text[SITE_TEXT_SIZE])
{
    Dwarf_Addr within_call = offset - 1;
    GElf_Off past;
    GElf_Sym symbol;
    add_lines(module, within_call, text);
    const char *function =
        libdw.dwfl_module_addrinfo(module, within_call, &past, &symbol, NULL, NULL, NULL);
    if (function && !*text)
        snprintf(text, SITE_TEXT_SIZE, "%s+%#" PRIx64, function, past + 1);
}

/* gcc adds ".1" or the like to the name of a function's variable. */
static void describe_variable(Dwfl_Module *module, uint64_t offset, char text[SITE_TEXT_SIZE])
{
    GElf_Off past;
    GElf_Sym symbol;
    const char *name = libdw.dwfl_module_addrinfo(module, offset, &past, &symbol, NULL, NULL, NULL);
    if (!name || past >= symbol.st_size)
        return;
    const char *dot = strrchr(name, '.');
    int length = (int)(dot && dot[1] >= '0' && dot[1] <= '9' ? (size_t)(dot - name) : strlen(name));
    if (past == 0)
        snprintf(text, SITE_TEXT_SIZE, "%.*s", length, name);
    else
        snprintf(text, SITE_TEXT_SIZE, "%.*s+%" PRIu64, length, name, past);
}

static void describe(const char *path, uint64_t offset, bool is_code, char text[SITE_TEXT_SIZE])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    *text = '\0';
    pthread_once(&once, load_libdw);
    if (!libdw.is_loaded || !*path)
        return;
    pthread_mutex_lock(&lock);
    Dwfl_Module *module = open_module(path);
    if (module)
        (is_code ? describe_code : describe_variable)(module, offset, text);
    pthread_mutex_unlock(&lock);
}
#else
static void describe(const char *path, uint64_t offset, bool is_code, char text[SITE_TEXT_SIZE])
{
    (void)path, (void)offset, (void)is_code;
    *text = '\0';
}
#endif

void site_describe_place(const char *path, uint64_t offset, char text[SITE_TEXT_SIZE])
{
    describe(path, offset, true, text);
    if (!*path)
        snprintf(text, SITE_TEXT_SIZE, "an unknown place");
    else if (!*text)
        snprintf(text, SITE_TEXT_SIZE, "%.300s+%#" PRIx64, basename(path), offset);
}

bool site_describe_variable_place(const char *path, uint64_t offset, char text[SITE_TEXT_SIZE])
{
    describe(path, offset, false, text);
    return *text != '\0';
}
