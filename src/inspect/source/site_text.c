/* Naming a site: by its source lines if elfutils' libdw is installed, and otherwise by its
 * symbol. */
#include "inspect/source/site.h"

#include "inspect/source/libdw.h"
#include "inspect/source/object_file.h"
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The latest file stays open, since most sites are in one. */
static struct {
    pthread_mutex_t lock;
    char path[SITE_PATH_SIZE];
    int descriptor;
    struct image image;
    struct Dwarf *lines;
} latest = {.lock = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};

#ifdef LIBDW_LIBRARY
#include <dlfcn.h>

struct libdw libdw;

static void load_libdw(void)
{
    void *library = dlopen(LIBDW_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
#define FIND(name) &&(*(void **)&libdw.name = dlsym(library, #name))
    libdw.is_loaded = library LIBDW_FUNCTIONS(FIND);
}

static bool open_lines(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (latest.lines || !image_has_debug_information(latest.image))
        return latest.lines != NULL;
    pthread_once(&once, load_libdw);
    latest.lines = libdw.is_loaded ? libdw.dwarf_begin(latest.descriptor, DWARF_C_READ) : NULL;
    return latest.lines != NULL;
}

static void close_lines(void)
{
    if (latest.lines)
        libdw.dwarf_end(latest.lines);
    latest.lines = NULL;
}

/* The inline calls of shmem.h are no part of the user's program. */
static void add_line(char text[SITE_TEXT_SIZE], const char *file, Dwarf_Word line)
{
    size_t used = strlen(text);
    if (file && line > 0 && strcmp(basename(file), "shmem_inline.h") != 0 &&
        strcmp(basename(file), "shmem_overloads.h") != 0)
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
 * that do not hold it are searched too, because a function may be nested in one whose code lies
 * elsewhere. An OpenMP region is such a function, and dwarf_getscopes misses it. */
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

/* Each compilation unit is asked in turn. clang writes no index of their addresses, so libdwfl's
 * look-up by address finds nothing in its programs. */
static bool find_unit(uint64_t address, Dwarf_Die *unit)
{
    for (Dwarf_CU *at = NULL;
         libdw.dwarf_get_units(latest.lines, at, &at, NULL, NULL, unit, NULL) == 0;)
        if (libdw.dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

static void add_lines_at(Dwarf_Die *unit, uint64_t address, char text[SITE_TEXT_SIZE])
{
    Dwarf_Line *line = libdw.dwarf_getsrc_die(unit, address);
    Dwarf_Files *files;
    int number;
    if (line && libdw.dwarf_lineno(line, &number) == 0)
        add_line(text, libdw.dwarf_linesrc(line, NULL, NULL), (Dwarf_Word)number);
    if (libdw.dwarf_getsrcfiles(unit, &files, NULL) == 0)
        add_inlined_calls(unit, files, address, text);
}

static void add_lines(uint64_t site, const char *call, char text[SITE_TEXT_SIZE])
{
    Dwarf_Die unit;
    struct tail_calls jumps;
    if (!open_lines() || !find_unit(site - 1, &unit))
        return;
    tail_calls_find(latest.lines, &unit, site, call, &jumps);
    for (int i = 0; i < jumps.count; i++) {
        Dwarf_Die its_unit;
        char one[SITE_TEXT_SIZE] = "";
        size_t used = strlen(text);
        if (find_unit(jumps.addresses[i] - 1, &its_unit))
            add_lines_at(&its_unit, jumps.addresses[i] - 1, one);
        if (*one && strcmp(text, one) != 0)
            snprintf(text + used, SITE_TEXT_SIZE - used, "%s%.300s", used ? " or " : "", one);
    }
    if (*text)
        return;
    add_lines_at(&unit, site - 1, text);
    if (*text && jumps.function) {
        char caller[SITE_TEXT_SIZE];
        memcpy(caller, text, sizeof caller);
        snprintf(text, SITE_TEXT_SIZE, "the end of %.100s, called at %.250s", jumps.function,
                 caller);
    }
}
#else
static void close_lines(void)
{
}

static void add_lines(uint64_t site, const char *call, const char *text)
{
    (void)site, (void)call, (void)text;
}
#endif

static void open_file(const char *path)
{
    if (strcmp(path, latest.path) == 0)
        return;
    close_lines();
    image_unmap(latest.image);
    if (latest.descriptor >= 0)
        close(latest.descriptor);
    snprintf(latest.path, sizeof latest.path, "%s", path);
    latest.descriptor = open(path, O_RDONLY | O_CLOEXEC);
    latest.image = latest.descriptor >= 0 ? image_map(latest.descriptor) : (struct image){0};
}

static void describe_code(uint64_t offset, const char *call, char text[SITE_TEXT_SIZE])
{
    uint64_t within_call = offset - 1;
    uint64_t past;
    add_lines(offset, call, text);
    const char *function = *text ? NULL : image_find_symbol(latest.image, within_call, &past);
    if (function)
        snprintf(text, SITE_TEXT_SIZE, "%s+%#" PRIx64, function, past + 1);
}

/* gcc adds ".1" or the like to the name of a function's variable. */
static void describe_variable(uint64_t offset, char text[SITE_TEXT_SIZE])
{
    uint64_t past;
    const char *name = image_find_symbol(latest.image, offset, &past);
    if (!name)
        return;
    const char *dot = strrchr(name, '.');
    int length = (int)(dot && dot[1] >= '0' && dot[1] <= '9' ? (size_t)(dot - name) : strlen(name));
    if (past == 0)
        snprintf(text, SITE_TEXT_SIZE, "%.*s", length, name);
    else
        snprintf(text, SITE_TEXT_SIZE, "%.*s+%" PRIu64, length, name, past);
}

void site_describe_place(const char *path, uint64_t offset, const char *call,
                         char text[SITE_TEXT_SIZE])
{
    *text = '\0';
    pthread_mutex_lock(&latest.lock);
    open_file(path);
    describe_code(offset, call, text);
    pthread_mutex_unlock(&latest.lock);
    if (!*path)
        snprintf(text, SITE_TEXT_SIZE, "an unknown place");
    else if (!*text)
        snprintf(text, SITE_TEXT_SIZE, "%.300s+%#" PRIx64, basename(path), offset);
}

bool site_describe_variable(uintptr_t address, char text[SITE_TEXT_SIZE])
{
    struct site_place place;
    site_locate(address, &place);
    *text = '\0';
    pthread_mutex_lock(&latest.lock);
    open_file(place.path);
    describe_variable(place.offset, text);
    pthread_mutex_unlock(&latest.lock);
    return *text != '\0';
}
