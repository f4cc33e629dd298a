/* Before each collective, one reduction compares the members' arguments and joins their clocks. */
#include "base/allocate.h"
#include "base/element.h"
#include "base/hash.h"
#include "inspect/check/checker.h"

enum { SIGNATURE_WORDS = 2, FEW_WORDS = 64, TEXT_SIZE = CALL_TEXT_SIZE + 160, MOST_LISTED = 8 };

/* The name that all members must have called, or "" where several will do. Reductions are told
 * apart by their arguments, and the calls that set something up by their kind. */
static const char *required_name(const struct event *event, const char *name)
{
    static const char *const parts[] = {"_broadcast", "collect", "_alltoall", "shmem_barrier"};
    for (size_t i = 0; event->collective != COLLECTIVE_LEAVE && i < COUNT_OF(parts); i++)
        if (strncmp(name, "shmem_", strlen("shmem_")) == 0 && strstr(name, parts[i]))
            return name;
    return "";
}

static bool has_common_size(const struct event *event, const char *name)
{
    if (event->collective == COLLECTIVE_GATHER)
        return strstr(name, "fcollect") != NULL;
    return event->collective != COLLECTIVE_EXPOSE;
}

static uint64_t signature_of(const struct event *event, const char *name)
{
    const uint64_t parts[] = {event->collective,
                              has_common_size(event, name) ? event->size : 0,
                              event->offset,
                              (uint64_t)event->rank,
                              (uint64_t)event->mode,
                              event->type,
                              event->op};
    uint64_t signature = hash_add_text(0, required_name(event, name));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        signature = hash_add(signature, parts[i]);
    return signature;
}

static void describe_arguments(const struct event *event, char *text, size_t room)
{
    switch (event->collective) {
    case COLLECTIVE_BROADCAST:
        snprintf(text, room, ", for %zu bytes from root %d", event->size, event->rank);
        break;
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_SCAN:
        snprintf(text, room, ", for the %s of %zu of %s", element_op_name(event->op),
                 event->size / element_size(event->type), element_name((far_type)event->type));
        break;
    case COLLECTIVE_GATHER:
    case COLLECTIVE_ALLTOALL:
        snprintf(text, room, ", for %zu bytes", event->size);
        break;
    case COLLECTIVE_ALLOCATE:
        if (event->offset == SIZE_MAX)
            snprintf(text, room, ", for %zu bytes", event->size);
        else
            snprintf(text, room, ", to leave %zu bytes in the block at offset %zu of the heap",
                     event->size, event->offset);
        break;
    default:
        break;
    }
}

struct statement {
    char text[TEXT_SIZE];
};

/* Prints each distinct call once, under the first process that made it. */
static void print_statements(const far_team *team, const struct statement *all)
{
    struct finding finding;
    FILE *stream = finding_begin(&finding);
    fputs("the PEs disagree on a collective\n", stream);
    for (int rank = 0, listed = 0; rank < team->size && listed < MOST_LISTED; rank++) {
        int alike = 0;
        int first = -1;
        for (int other = team->size - 1; other >= 0; other--)
            if (strcmp(all[other].text, all[rank].text) == 0) {
                alike++;
                first = other;
            }
        if (first != rank)
            continue;
        listed++;
        fprintf(stream, "  PE %d", team_process(team, rank));
        if (alike > 1)
            fprintf(stream, " and %d more", alike - 1);
        fprintf(stream, ": %s\n", all[rank].text);
    }
    finding_print(&finding);
}

static _Noreturn COLD void report(struct checker *checker, const struct event *event, call_id call)
{
    far_team *team = event->team;
    struct statement mine = {0};
    struct statement *all = allocate_or_wait((size_t)team->size * sizeof *all);
    size_t used = strlen(call_text(checker, checker->rank, call, mine.text));
    describe_arguments(event, mine.text + used, sizeof mine.text - used);
    if (far_gather(team, all, &mine, sizeof mine) == FAR_OK && team->rank == 0)
        print_statements(team, all);
    free(all);
    fflush(NULL);
    (void)far_barrier(team);
    finding_end_job(checker);
}

static uint64_t *words_for(const struct checker *checker, uint64_t few[FEW_WORDS], size_t *count)
{
    *count = SIGNATURE_WORDS + (checker->sees_all ? (size_t)checker->size : 0);
    uint64_t *words = *count <= FEW_WORDS ? few : allocate_or_wait(*count * sizeof *words);
    return memset(words, 0, *count * sizeof *words);
}

static void contribute(struct checker *checker, uint64_t *words)
{
    if (!checker->sees_all)
        return;
    spin_lock(&checker->lock);
    clock_catch_up(checker);
    clock_release(checker, (moment *)words + SIGNATURE_WORDS);
    spin_unlock(&checker->lock);
}

static void learn(struct checker *checker, const uint64_t *words)
{
    if (!checker->sees_all)
        return;
    spin_lock(&checker->lock);
    clock_acquire(checker, (const moment *)words + SIGNATURE_WORDS);
    spin_unlock(&checker->lock);
}

void agreement_reach(struct checker *checker, const struct event *event, call_id call)
{
    far_team *team = event->team;
    if (team->size == 1)
        return;
    uint64_t few[FEW_WORDS];
    size_t count;
    uint64_t *words = words_for(checker, few, &count);
    words[0] = signature_of(event, event_call(team->job, event));
    words[1] = ~words[0];
    /* A broadcast synchronises the members only with its root. */
    if (event->collective != COLLECTIVE_BROADCAST || team->rank == event->rank)
        contribute(checker, words);
    /* If this fails, so will the collective itself. */
    if (far_reduce(team, words, words, count, FAR_UINT64, FAR_MAX) == FAR_OK) {
        if (words[0] != ~words[1])
            report(checker, event, call);
        learn(checker, words);
    }
    if (words != few)
        free(words);
}

void agreement_join_by_host(struct checker *checker, const struct event *event)
{
    uint64_t few[FEW_WORDS];
    size_t count;
    uint64_t *words = words_for(checker, few, &count);
    contribute(checker, words);
    event->combine(words, count, event->argument);
    learn(checker, words);
    if (words != few)
        free(words);
}
