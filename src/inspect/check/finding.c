/* Naming the user's calls to other processes, printing findings once, and failing the job. */
#include "base/hash.h"
#include "inspect/check/check.h"
#include "inspect/check/checker.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic pid_t failing_process;

static uint8_t intern_path(struct checker *checker, const char *path)
{
    struct check_area *area = checker->area;
    for (int i = 0; i <= checker->path_count; i++)
        if (strcmp(area->paths[i], path) == 0)
            return (uint8_t)i;
    if (checker->path_count == PATHS - 1)
        return 0;
    memcpy(area->paths[++checker->path_count], path, SITE_PATH_SIZE);
    return (uint8_t)checker->path_count;
}

static NOINLINE call_id add_call(struct checker *checker, const char *name, uintptr_t site)
{
    struct call *call = &checker->area->calls[++checker->call_count];
    struct site_place place;
    site_locate(site, &place);
    snprintf(call->name, sizeof call->name, "%s", name);
    call->offset = place.offset;
    call->path = intern_path(checker, place.path);
    call->is_on_reals = strstr(name, "_float_") || strstr(name, "_double_");
    return (call_id)checker->call_count;
}

call_id call_intern(struct checker *checker, const char *name, uintptr_t site)
{
    uint64_t hash = (site + (uintptr_t)name) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; hash++) {
        struct known_call *known = &checker->known_calls[hash % COUNT_OF(checker->known_calls)];
        if (known->site == site && known->name && known->name == name)
            return known->id;
        if (known->name)
            continue;
        if (checker->call_count == CALLS - 1)
            return 0;
        *known = (struct known_call){site, name, add_call(checker, name, site)};
        return known->id;
    }
}

const char *call_text(struct checker *checker, int process, call_id call, char text[CALL_TEXT_SIZE])
{
    const struct check_area *area = checker->peers[process].area;
    const struct call *known = &area->calls[call];
    char site[SITE_TEXT_SIZE];
    site_describe_place(area->paths[known->path], known->offset, known->name, site);
    snprintf(text, CALL_TEXT_SIZE, "%s at %s", call ? known->name : "a call", site);
    return text;
}

uint64_t call_hash(struct checker *checker, int process, call_id call)
{
    const struct call *known = &checker->peers[process].area->calls[call];
    return hash_add(known->path, known->offset);
}

bool finding_claim(struct checker *checker, uint64_t key)
{
    struct check_area *first = checker->first_area;
    key |= 1;
    for (size_t probe = 0; probe < FINDINGS; probe++) {
        _Atomic uint64_t *slot = &first->findings[(key / 2 + probe) % FINDINGS];
        uint64_t seen = atomic_load(slot);
        if (seen == 0 && atomic_compare_exchange_strong(slot, &seen, key)) {
            first->has_findings = true;
            failing_process = getpid();
            return true;
        }
        if (seen == key)
            break;
    }
    return false;
}

FILE *finding_begin(struct finding *finding)
{
    finding->stream = open_memstream(&finding->text, &finding->size);
    if (!finding->stream)
        finding->stream = stderr;
    fputs("farside: check: ", finding->stream);
    return finding->stream;
}

void finding_print(struct finding *finding)
{
    if (finding->stream != stderr && fclose(finding->stream) == 0) {
        fputs(finding->text, stderr);
        free(finding->text);
    }
    fflush(stderr);
}

void finding_end_job(struct checker *checker)
{
    struct boot *launcher = checker->observer.job->launcher;
    fflush(NULL);
    observer_notice(checker->observer.job, &(struct event){.kind = EVENT_ENDING});
    if (launcher && launcher->end_all)
        launcher->end_all(launcher, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

void check_fail_at_exit(int status)
{
    if (status == EXIT_SUCCESS && failing_process != 0 && failing_process == getpid()) {
        fflush(NULL);
        _exit(EXIT_FAILURE);
    }
}
