/* Reads hosts as Open MPI's files and Hydra's write them: NAME, NAME slots=N or NAME:N; and deals
 * PEs out to them. */
#include "hosts.h"

#include "base/error.h"
#include "base/number.h"
#include "base/text.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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
        if (strncasecmp(host->name, name, length) == 0 && !host->name[length])
            return host;
    }
    return NULL;
}

static int add(struct hosts *hosts, const char *name, size_t length, struct host counts)
{
    if (counts.slots > INT_MAX - hosts->slots)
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
    host->is_counted = counts.is_counted || host->slots > 0;
    host->slots += counts.slots;
    host->pes += counts.pes;
    if (__builtin_add_overflow(host->max_slots, counts.max_slots, &host->max_slots))
        host->max_slots = INT_MAX;
    hosts->slots += counts.slots;
    return FAR_OK;
}

/* Reads one field, and moves `*text` to the next. */
static bool parse_field(const char **text, struct host *counts)
{
    static const char *const keys[] = {"slots",     "cpu",       "count",    "max_slots",
                                       "max-slots", "slots_max", "slots-max"};
    size_t length = strcspn(*text, SPACES "=:");
    const char *sign = skip_spaces(*text + length);
    int *count = length == 0 && *sign == ':' ? &counts->slots : NULL;
    for (size_t i = 0; *sign == '=' && i < COUNT_OF(keys); i++) {
        if (strncasecmp(*text, keys[i], length) == 0 && !keys[i][length])
            count = strstr(keys[i], "max") ? &counts->max_slots : &counts->slots;
    }
    if (!count || *count != 0)
        return false;
    char digits[16];
    const char *value = skip_spaces(sign + 1);
    length = strcspn(value, SPACES);
    snprintf(digits, sizeof digits, "%.*s", (int)min_size(length, sizeof digits), value);
    if (length >= sizeof digits || !number_read_whole(digits, count) || *count < 1)
        return false;
    *text = skip_spaces(value + length);
    return true;
}

/* `text` is what follows the name. */
static int parse_fields(const char *text, struct host *counts)
{
    for (text = skip_spaces(text); *text;) {
        if (!parse_field(&text, counts))
            return fail(FAR_ERR_ARGUMENT,
                        "\"%.80s\" follows the host's name, where only slots=N or :N, and "
                        "max_slots=N may, once each and with N at least 1",
                        text);
    }
    counts->is_counted = counts->slots > 0;
    if (counts->slots == 0)
        counts->slots = counts->max_slots > 0 ? counts->max_slots : 1;
    if (counts->max_slots == 0)
        counts->max_slots = INT_MAX;
    if (counts->slots > counts->max_slots)
        return fail(FAR_ERR_ARGUMENT, "%d slots are more than max_slots=%d", counts->slots,
                    counts->max_slots);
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
    struct host counts = {0};
    TRY(parse_fields(name + length, &counts));
    return add(hosts, name, length, counts);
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

static int set_slots(struct hosts *hosts, struct host *host, int slots)
{
    if (__builtin_add_overflow(hosts->slots - host->slots, slots, &hosts->slots))
        return fail(FAR_ERR_ARGUMENT, "there are more than %d slots in all", INT_MAX);
    host->slots = slots;
    return FAR_OK;
}

int hosts_pick(struct hosts *hosts, const struct hosts *file)
{
    for (struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
        const struct host *filed = find(file, host->name, strlen(host->name));
        if (!filed)
            return fail(FAR_ERR_ARGUMENT, "--host names %s, which is not in the host file",
                        host->name);
        host->max_slots = filed->max_slots;
        TRY(set_slots(hosts, host, host->is_counted ? host->slots : filed->slots));
    }
    return FAR_OK;
}

int hosts_set_slots(struct hosts *hosts, int each)
{
    for (struct host *host = hosts->list; host < hosts->list + hosts->count; host++)
        TRY(set_slots(hosts, host, each));
    return FAR_OK;
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

static int room_of(const struct host *host, bool oversubscribes)
{
    return (oversubscribes ? host->max_slots : smaller(host->slots, host->max_slots)) - host->pes;
}

/* How many whole rounds in a row would be alike, but at least one; or zero if no host has room. */
static int count_rounds(const struct hosts *hosts, int left, bool by_node, bool oversubscribes)
{
    int in_a_round = 0;
    int rounds = INT_MAX;
    for (const struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
        int room = room_of(host, oversubscribes);
        int step = by_node ? 1 : host->slots;
        if (room > 0) {
            in_a_round += step;
            rounds = smaller(rounds, room / step);
        }
    }
    if (in_a_round == 0)
        return 0;
    rounds = smaller(rounds, left / in_a_round);
    return rounds > 0 ? rounds : 1;
}

/* Goes round the hosts until none has room, and returns how many PEs are left. */
static int deal_rounds(struct hosts *hosts, int left, bool by_node, bool oversubscribes)
{
    for (int rounds; left > 0 && (rounds = count_rounds(hosts, left, by_node, oversubscribes));) {
        for (struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
            int room = smaller(room_of(host, oversubscribes), left);
            int more = room > 0 ? smaller((by_node ? 1 : host->slots) * rounds, room) : 0;
            host->pes += more;
            left -= more;
        }
    }
    return left;
}

int hosts_deal(struct hosts *hosts, int pes, bool by_node)
{
    int left = deal_rounds(hosts, deal_rounds(hosts, pes, by_node, false), by_node, true);
    if (left > 0)
        return fail(FAR_ERR_ARGUMENT, "%d PEs do not fit, since the hosts' max_slots add up to %d",
                    pes, pes - left);
    return FAR_OK;
}

int hosts_append_dealt(struct hosts *hosts, const struct hosts *dealt)
{
    for (const struct host *host = dealt->list; host < dealt->list + dealt->count; host++) {
        size_t length = strlen(host->name);
        const struct host *earlier = find(hosts, host->name, length);
        if (host->pes == 0)
            continue;
        if (earlier && earlier != &hosts->list[hosts->count - 1])
            return fail(FAR_ERR_ARGUMENT,
                        "the programs on %s must follow each other, with no other host between",
                        host->name);
        TRY(add(hosts, host->name, length, *host));
    }
    return FAR_OK;
}

void hosts_free(struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        free(hosts->list[i].name);
    free(hosts->list);
    *hosts = (struct hosts){0};
}
