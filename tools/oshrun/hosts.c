/* Reads hosts as Open MPI's files and Hydra's write them: NAME, NAME slots=N or NAME:N. */
#include "hosts.h"

#include "base/error.h"
#include "base/number.h"
#include "base/text.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define LARGEST_FILE (64 * MIB)

enum { LONGEST_NAME = 255 };

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, SPACES);
}

static struct host *find(const struct hosts *hosts, const char *name, size_t length)
{
    /* Backward, because a batch system's file repeats a name on the following lines. */
    for (int i = hosts->count - 1; i >= 0; i--) {
        struct host *host = &hosts->list[i];
        if (strncmp(host->name, name, length) == 0 && !host->name[length])
            return host;
    }
    return NULL;
}

static int add(struct hosts *hosts, const char *name, size_t length, int slots)
{
    if (slots > INT_MAX - hosts->slots)
        return fail(FAR_ERR_ARGUMENT, "there are more than %d slots in all", INT_MAX);
    struct host *host = find(hosts, name, length);
    if (!host) {
        struct host *list = realloc(hosts->list, ((size_t)hosts->count + 1) * sizeof *list);
        if (!list)
            return fail_memory("the hosts");
        hosts->list = list;
        host = &list[hosts->count];
        *host = (struct host){.name = strndup(name, length)};
        if (!host->name)
            return fail_memory("the hosts");
        hosts->count++;
    }
    host->slots += slots;
    hosts->slots += slots;
    return FAR_OK;
}

/* `text` is what follows the name. */
static int parse_slots(const char *text, int *slots)
{
    static const char key[] = "slots";
    const char *sign = text = skip_spaces(text);
    *slots = 1;
    if (!*text)
        return FAR_OK;
    if (starts_with(text, key))
        sign = skip_spaces(text + strlen(key));
    if (*sign != (sign == text ? ':' : '=') || !number_read_whole(sign + 1, slots) || *slots < 1)
        return fail(FAR_ERR_ARGUMENT,
                    "\"%.80s\" follows the host's name, where only slots=N or :N may, with N at "
                    "least 1",
                    text);
    return FAR_OK;
}

/* Launchers put names on ssh's command line, so no name may mean anything there. */
static int parse_entry(struct hosts *hosts, const char *entry)
{
    const char *name = skip_spaces(entry);
    size_t length = strcspn(name, SPACES ":");
    if (strspn(name, LETTERS_AND_DIGITS) == 0 || strspn(name, LETTERS_AND_DIGITS ".-_") < length ||
        length > LONGEST_NAME)
        return fail(FAR_ERR_ARGUMENT,
                    "\"%.80s\" is no host name, which is a letter or digit, and then up to %d "
                    "letters, digits, dots, hyphens and underscores",
                    name, LONGEST_NAME - 1);
    int slots;
    TRY(parse_slots(name + length, &slots));
    return add(hosts, name, length, slots);
}

static int parse_lines(struct hosts *hosts, const char *path, char *rest)
{
    for (size_t number = 1; *rest; number++) {
        char *line = rest;
        rest += strcspn(rest, "\r\n");
        rest += strncmp(rest, "\r\n", 2) == 0 ? 2 : *rest != '\0';
        /* On any line, since files get joined. */
        if (starts_with(line, BYTE_ORDER_MARK))
            line += strlen(BYTE_ORDER_MARK);
        line[strcspn(line, "#\r\n")] = '\0';
        int status = *skip_spaces(line) ? parse_entry(hosts, line) : FAR_OK;
        if (status != FAR_OK)
            return fail(status, "%s:%zu: %s", path, number, far_error_message());
    }
    return FAR_OK;
}

int hosts_parse_file(struct hosts *hosts, const char *path, const char *text, size_t size)
{
    if (memchr(text, '\0', size))
        return fail(FAR_ERR_ARGUMENT, "%s has zero bytes, as UTF-16 does: save it as UTF-8", path);
    char *copy = strndup(text, size);
    if (!copy)
        return fail_memory("the hosts");
    int slots_before = hosts->slots;
    int status = parse_lines(hosts, path, copy);
    free(copy);
    if (status == FAR_OK && hosts->slots == slots_before)
        return fail(FAR_ERR_ARGUMENT, "%s names no host", path);
    return status;
}

static int read_stream(struct hosts *hosts, const char *path, FILE *stream)
{
    char *text = malloc(LARGEST_FILE);
    if (!text)
        return fail_memory("the hosts");
    size_t size = fread(text, 1, LARGEST_FILE, stream);
    int status;
    if (ferror(stream))
        status = fail_errno("cannot read the host file %s", path);
    else if (size == LARGEST_FILE)
        status = fail(FAR_ERR_ARGUMENT, "%s is too large to be a host file", path);
    else
        status = hosts_parse_file(hosts, path, text, size);
    free(text);
    return status;
}

int hosts_read_file(struct hosts *hosts, const char *path)
{
    FILE *stream = fopen(path, "re");
    if (!stream)
        return fail_errno("cannot open the host file %s", path);
    int status = read_stream(hosts, path, stream);
    fclose(stream);
    return status;
}

int hosts_parse_list(struct hosts *hosts, const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        return fail_memory("the hosts");
    int status = FAR_OK;
    for (char *rest = copy; rest && status == FAR_OK;)
        status = parse_entry(hosts, strsep(&rest, ","));
    free(copy);
    return status == FAR_OK ? FAR_OK : fail(status, "--host: %s", far_error_message());
}

void hosts_deal(struct hosts *hosts, int pes)
{
    int rounds = pes / hosts->slots;
    int left = pes % hosts->slots;
    for (struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
        int more = left < host->slots ? left : host->slots;
        host->slots = host->slots * rounds + more;
        left -= more;
    }
    hosts->slots = pes;
}

void hosts_free(struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        free(hosts->list[i].name);
    free(hosts->list);
    *hosts = (struct hosts){0};
}
