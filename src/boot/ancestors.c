/* Reads the ancestors in /proc. A process that has taken its rank marks itself with a named
 * mapping, which needs no change to its environment and survives the closing of descriptors. */
#include "boot/ancestors.h"

#include "base/number.h"
#include "base/text.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MARK "farside-place"

typedef bool record_test(const char *record, void *argument);

static bool has_record(pid_t process, const char *file, char separator, record_test *test,
                       void *argument)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", process, file);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return false;
    char *record = NULL;
    size_t room = 0;
    bool found = false;
    while (!found && getdelim(&record, &room, separator, stream) > 0)
        found = test(record, argument);
    free(record);
    fclose(stream);
    return found;
}

static bool names_parent(const char *line, void *parent)
{
    static const char key[] = "PPid:";
    return starts_with(line, key) && number_read_whole(line + strlen(key), parent);
}

static bool is_as_here(const char *entry, void *variable)
{
    const char *name = *(const char **)variable;
    const char *value = getenv(name);
    size_t length = strlen(name);
    return value && strncmp(entry, name, length) == 0 && entry[length] == '=' &&
           strcmp(entry + length + 1, value) == 0;
}

static bool is_mark(const char *mapping, void *unused)
{
    (void)unused;
    return strstr(mapping, "/memfd:" MARK) != NULL;
}

/* Returns the parent's pid if it was started with the same values of the variables, or else
 * zero. */
static pid_t parent_alike(pid_t process, const char *const variables[])
{
    int parent = getppid();
    if (process != getpid() && !has_record(process, "status", '\n', names_parent, &parent))
        return 0;
    for (const char *name; (name = *variables); variables++) {
        if (!has_record(parent, "environ", '\0', is_as_here, (void *)&name))
            return 0;
    }
    return parent;
}

int ancestors_distance(const char *const variables[])
{
    const char *first = variables[0];
    if (!has_record(getpid(), "environ", '\0', is_as_here, (void *)&first))
        return INT_MAX;
    int distance = 0;
    for (pid_t process = getpid(); (process = parent_alike(process, variables));)
        distance++;
    return distance;
}

bool ancestors_place_is_taken(const char *const variables[], pid_t launcher)
{
    pid_t process = getpid();
    while ((process = parent_alike(process, variables))) {
        if (has_record(process, "maps", '\n', is_mark, NULL))
            return true;
        if (process == launcher)
            break;
    }
    return false;
}

void ancestors_take_place(void)
{
    int mark = memfd_create(MARK, MFD_CLOEXEC);
    if (mark < 0)
        return;
    (void)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, mark, 0);
    close(mark);
}
