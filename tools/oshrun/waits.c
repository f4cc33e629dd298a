/* What each PE was waiting for when the job timed out, or when the user pressed Ctrl-\. */
#include "job.h"

#include "base/sleep.h"
#include "inspect/source/site.h"
#include "output.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A poll is published again and again for as long as it goes on. */
#define POLL_LASTS (500 * MILLISECOND)

struct roster_entry {
    const char *otherwise; /* printed if it has no wait records */
    int count;
    struct wait_record *records;
};

static bool is_current(const struct wait_record *record, int64_t now)
{
    return record->state == WAIT_RECORD_WAITING ||
           (record->state == WAIT_RECORD_POLLING && now - record->since_ns < POLL_LASTS);
}

static void copy_records(const struct slot *slot, struct roster_entry *entry)
{
    int64_t now = clock_ns();
    entry->records = calloc(WAIT_RECORD_EACH, sizeof *entry->records);
    for (int i = 0; entry->records && i < WAIT_RECORD_EACH; i++) {
        if (!is_current(&slot->wait_record[i], now))
            continue;
        struct wait_record *copy = &entry->records[entry->count++];
        memcpy(copy, &slot->wait_record[i], sizeof *copy);
        copy->text[sizeof copy->text - 1] = copy->path[sizeof copy->path - 1] = '\0';
    }
}

void waits_record(struct job *job)
{
    const struct board *board = job->board;
    bool has_joined = false;
    bool has_stayed_out = false;
    for (int pe = 0; pe < job->options.pes; pe++) {
        has_joined |= board->slots[pe].jobs > 0;
        has_stayed_out |= board->slots[pe].jobs == 0;
    }
    if (job->roster || !has_joined)
        return;
    job->roster = calloc((size_t)job->options.pes, sizeof *job->roster);
    for (int pe = 0; job->roster && pe < job->options.pes; pe++) {
        struct roster_entry *entry = &job->roster[pe];
        if (board->slots[pe].jobs == 0) {
            entry->otherwise = job->children[pe] ? "is in no job" : "has ended";
            continue;
        }
        entry->otherwise = has_stayed_out && board->arrivals > 0
                               ? "waits for the others to join"
                               : "is busy, or waits outside Farside";
        copy_records(&board->slots[pe], entry);
    }
}

static bool are_alike(const struct roster_entry *a, const struct roster_entry *b)
{
    if (a->count == 0 || b->count == 0)
        return a->count == b->count && a->otherwise == b->otherwise;
    const struct wait_record *x = a->records;
    const struct wait_record *y = b->records;
    return a->count == 1 && b->count == 1 && x->offset == y->offset &&
           strcmp(x->text, y->text) == 0 && strcmp(x->path, y->path) == 0;
}

static void print_entry(const struct roster_entry *entry, int first, int last)
{
    char who[48];
    char site[SITE_TEXT_SIZE];
    char line[2 * ERROR_MESSAGE_SIZE];
    if (first == last)
        snprintf(who, sizeof who, "PE %d", first);
    else
        snprintf(who, sizeof who, "each of PEs %d to %d", first, last);
    if (entry->count == 0) {
        snprintf(line, sizeof line, "%s %s", who, entry->otherwise);
        output_say(line);
    }
    for (int i = 0; i < entry->count; i++) {
        const struct wait_record *record = &entry->records[i];
        const char *last_word = strrchr(record->text, ' '); /* the call, if the text names one */
        site_describe_place(record->path, record->offset, last_word ? last_word + 1 : NULL, site);
        snprintf(line, sizeof line, "%s %s at %s", who, record->text, site);
        output_say(line);
    }
}

void waits_print(const struct job *job)
{
    for (int first = 0, last; job->roster && first < job->options.pes; first = last + 1) {
        last = first;
        while (last + 1 < job->options.pes &&
               are_alike(&job->roster[first], &job->roster[last + 1]))
            last++;
        print_entry(&job->roster[first], first, last);
    }
}
