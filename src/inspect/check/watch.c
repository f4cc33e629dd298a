/* The checker's hooks: what each operation and each event means for its records. */
#include "base/element.h"
#include "base/error.h"
#include "base/hash.h"
#include "inspect/check/checker.h"
#include "rma/origin/observed.h"
#include <string.h>

static struct checker *checker_of(struct observer *observer)
{
    return CONTAINER_OF(observer, struct checker, observer);
}

/* Streams and kernels store to their peers' memory unobserved, as a program does through
 * shmem_ptr. */
static void notice_devices(struct checker *checker)
{
    if (UNLIKELY(checker->observer.job->face.has_devices) && !checker->first_area->has_pointers_out)
        checker->first_area->has_pointers_out = true;
}

/* ---- Operations ---- */

static void touch(struct checker *checker, const struct access *access)
{
    blocks_check(checker, access);
    /* An access that is out of range is not recorded, because the core will refuse it. */
    if (checker->sees_all &&
        (access->region->is_dynamic ||
         range_fits(access->offset, access->size, region_part(access->region, access->rank)->size)))
        shadow_record(checker, access);
}

static void touch_each_range(struct checker *checker, const struct posting *posting,
                             struct access access)
{
    const far_strides *strides = posting->strides;
    if (strides && strides->remote_stride != (ptrdiff_t)strides->block) {
        access.size = strides->block;
        size_t count = posting->size == 0 ? 0 : strides->remote_stride == 0 ? 1 : strides->count;
        size_t limit =
            access.region->is_dynamic ? SIZE_MAX : region_part(access.region, access.rank)->size;
        for (size_t i = 0; i < count && access.offset < limit; i++) {
            touch(checker, &access);
            access.offset += (size_t)strides->remote_stride;
        }
    } else if (posting->pieces) {
        for (size_t i = 0; i < posting->count; i++) {
            access.offset = posting->pieces[i].offset;
            access.size = posting->pieces[i].size;
            touch(checker, &access);
        }
    } else {
        touch(checker, &access);
    }
}

static void touch_signal(struct checker *checker, const struct posting *posting,
                         struct access access)
{
    int process = region_process(posting->region, posting->rank);
    if (posting->signal->region) {
        access.region = posting->signal->region;
        access.rank = team_rank_of(access.region->team, process);
    }
    access.offset = posting->signal->offset;
    access.size = access.element = sizeof(uint64_t);
    access.kind = ACCESS_ATOMIC | ACCESS_WRITE;
    access.is_real = false;
    if (access.rank >= 0 && access.region->job == posting->region->job)
        touch(checker, &access);
}

static struct access access_of(const struct checker *checker, const struct posting *posting,
                               call_id call)
{
    struct access access = {posting->region,
                            posting->rank,
                            posting->offset,
                            posting->size,
                            .is_of_other_domain = posting->context->is_of_other_domain,
                            .call = call};
    if (posting->kind == POSTING_UPDATE) {
        access.kind = ACCESS_ATOMIC | (posting->op == FAR_READ ? ACCESS_READ : ACCESS_WRITE);
        access.element = element_size(posting->type);
        access.is_real = posting->type >= FAR_FLOAT || checker->area->calls[call].is_on_reals;
    } else {
        access.kind = posting->kind == POSTING_PUT ? ACCESS_WRITE : ACCESS_READ;
    }
    return access;
}

/* An operation that has a completion, a signal or a notification counts as complete at once, as
 * does a blocking fetch. */
static stamp stamp_for(struct checker *checker, const struct posting *posting, int process)
{
    const far_completion *completion = posting->completion;
    bool fetches = posting->kind == POSTING_GET || posting->old;
    bool is_prompt = completion_reports(completion) || posting->signal || posting->notice ||
                     (fetches && !completion);
    const far_completion *late_fetch = posting->old ? completion : NULL;
    stamp pending =
        !is_prompt || late_fetch ? clock_pend(checker, posting->context, process, late_fetch) : 0;
    return is_prompt ? clock_now(checker) : pending;
}

static COLD void report_refusal(struct checker *checker, const struct access *access, int status)
{
    spin_lock(&checker->lock);
    if (finding_claim(checker, call_hash(checker, checker->rank, access->call))) {
        struct finding finding;
        char call[CALL_TEXT_SIZE];
        fprintf(finding_begin(&finding), "%s\n  PE %d calls %s\n  %s\n",
                status == FAR_ERR_RANGE ? "access past the end of a region" : "misaligned atomic",
                checker->rank, call_text(checker, checker->rank, access->call, call),
                far_error_message());
        finding_print(&finding);
    }
    spin_unlock(&checker->lock);
}

int watch_posting(struct observer *observer, const struct posting *posting)
{
    struct checker *checker = checker_of(observer);
    int process = region_process(posting->region, posting->rank);
    uintptr_t site = site_above(posting->frame);
    notice_devices(checker);
    spin_lock(&checker->lock);
    struct access access =
        access_of(checker, posting, call_intern(checker, posting_call(posting), site));
    if (checker->sees_all) {
        clock_catch_up(checker);
        access.when = stamp_for(checker, posting, process);
    }
    touch_each_range(checker, posting, access);
    if (posting->signal)
        touch_signal(checker, posting, access);
    if (checker->sees_all && (access.kind & ACCESS_WRITE || posting->notice))
        clock_tell(checker, process,
                   access.kind == ACCESS_WRITE && posting->size > sizeof(uint64_t) &&
                       !posting->signal && !posting->notice);
    spin_unlock(&checker->lock);

    int status = observer_pass(observer, posting);
    if (status == FAR_ERR_RANGE || status == FAR_ERR_ALIGNMENT)
        report_refusal(checker, &access, status);
    if (checker->sees_all && posting->old && status == FAR_OK) {
        spin_lock(&checker->lock);
        shadow_see(checker, &access);
        clock_hear(checker, process);
        spin_unlock(&checker->lock);
    }
    return status;
}

/* ---- Events ---- */

/* Describes a local range as an access to the region that holds it. Returns false if no region
 * does. */
static bool find_own(far_job *job, const void *address, size_t size, struct access *access)
{
    if (!address)
        return false;
    bool is_found = false;
    pthread_mutex_lock(&job->objects.lock);
    LIST_EACH (item, &job->objects.region_list) {
        const far_region *region = CONTAINER_OF(item, far_region, in_job);
        size_t offset = (uintptr_t)address - (uintptr_t)region->base;
        if (offset < region->size) {
            *access =
                (struct access){region, region->team->rank, offset, size, .call = access->call};
            is_found = true;
            break;
        }
    }
    pthread_mutex_unlock(&job->objects.lock);
    return is_found;
}

static call_id intern_call_of(struct checker *checker, const struct event *event)
{
    uintptr_t site = site_of_caller();
    spin_lock(&checker->lock);
    call_id call = call_intern(checker, event_call(checker->observer.job, event), site);
    spin_unlock(&checker->lock);
    return call;
}

static void check_own(struct checker *checker, const void *address, size_t size, call_id call)
{
    struct access access = {.call = call};
    if (!checker->observer.job->face.names_calls ||
        !find_own(checker->observer.job, address, size, &access))
        return;
    spin_lock(&checker->lock);
    blocks_check(checker, &access);
    spin_unlock(&checker->lock);
}

static void begin_collective(struct checker *checker, const struct event *event)
{
    far_job *job = checker->observer.job;
    call_id call = intern_call_of(checker, event);
    bool is_root = event->collective == COLLECTIVE_BROADCAST && event->team->rank == event->rank;
    if (event->collective == COLLECTIVE_ALLOCATE) {
        spin_lock(&checker->lock);
        blocks_check_change(checker, event->offset, call);
        spin_unlock(&checker->lock);
    }
    agreement_reach(checker, event, call);
    if (event->collective != COLLECTIVE_BROADCAST || is_root)
        check_own(checker, event->source, event->size, call);

    /* A gather of unequal parts is only known to write as much as this process gives. */
    size_t size = event->size;
    if (event->collective == COLLECTIVE_GATHER && strstr(event_call(job, event), "fcollect"))
        size *= (size_t)event->team->size;
    struct access access = {.call = call};
    if ((is_root && event->destination == event->source) ||
        !find_own(job, event->destination, size, &access))
        return;
    spin_lock(&checker->lock);
    access.kind = ACCESS_WRITE;
    if (checker->sees_all) {
        clock_catch_up(checker);
        access.when = clock_now(checker);
    }
    touch(checker, &access);
    spin_unlock(&checker->lock);
}

/* Returns a lock's two clocks: first that of its exclusive holders, then that of its shared
 * holders. */
static moment *lock_clocks(struct checker *checker, const struct event *event, int rank)
{
    const struct region_part *home = region_part(event->region, rank);
    size_t slot = hash_add(home->id, event->is_word ? event->offset + 1 : 0) % LOCK_CLOCKS;
    return checker->peers[region_process(event->region, rank)].lock_clocks +
           slot * 2 * (size_t)checker->size;
}

static void pass_lock(struct checker *checker, const struct event *event)
{
    bool is_shared = event->mode == FAR_LOCK_SHARED;
    int end = event->rank == FAR_ALL ? (int)event->region->members : event->rank + 1;
    clock_catch_up(checker);
    for (int rank = event->rank == FAR_ALL ? 0 : event->rank; rank < end; rank++) {
        moment *alone = lock_clocks(checker, event, rank);
        moment *shared = alone + checker->size;
        if (event->kind == EVENT_UNLOCK) {
            clock_release(checker, is_shared ? shared : alone);
            continue;
        }
        clock_acquire(checker, alone);
        if (!is_shared)
            clock_acquire(checker, shared);
    }
}

static void explain_mistake(struct checker *checker, const struct event *event)
{
    call_id call = intern_call_of(checker, event);
    char text[CALL_TEXT_SIZE];
    spin_lock(&checker->lock);
    if (event->region) {
        checker->heap = event->region;
        blocks_check(checker, &(struct access){event->region, event->region->team->rank,
                                               event->offset, event->size, .call = call});
    } else {
        struct finding finding;
        fprintf(finding_begin(&finding), "that was PE %d, in %s\n", checker->rank,
                call_text(checker, checker->rank, call, text));
        finding_print(&finding);
    }
    spin_unlock(&checker->lock);
}

static void report_slip(struct checker *checker, const struct event *event)
{
    call_id call = intern_call_of(checker, event);
    char text[CALL_TEXT_SIZE];
    spin_lock(&checker->lock);
    if (finding_claim(checker, hash_add(call_hash(checker, checker->rank, call), EVENT_SLIP))) {
        struct finding finding;
        fprintf(finding_begin(&finding), "PE %d, in %s: %s\n", checker->rank,
                call_text(checker, checker->rank, call, text), (const char *)event->source);
        finding_print(&finding);
    }
    spin_unlock(&checker->lock);
}

void watch_beginning(struct observer *observer, const struct event *event)
{
    struct checker *checker = checker_of(observer);
    notice_devices(checker);
    if (event->kind == EVENT_COLLECTIVE) {
        begin_collective(checker, event);
    } else if (event->kind == EVENT_MISTAKE) {
        explain_mistake(checker, event);
    } else if (event->kind == EVENT_SLIP) {
        report_slip(checker, event);
    } else if (event->kind == EVENT_POINTER) {
        checker->first_area->has_pointers_out = true;
    } else if (event->kind == EVENT_WATCH && checker->heap) {
        check_own(checker, event->source, event->size, intern_call_of(checker, event));
    } else if (event->kind == EVENT_BLOCK) {
        call_id call = intern_call_of(checker, event);
        spin_lock(&checker->lock);
        blocks_update(checker, event, call);
        spin_unlock(&checker->lock);
    } else if (event->kind == EVENT_UNLOCK && checker->sees_all) {
        spin_lock(&checker->lock);
        pass_lock(checker, event);
        locks_record_released(checker, event);
        spin_unlock(&checker->lock);
    } else if (event->kind == EVENT_HOST && checker->sees_all) {
        if (event->is_patient)
            deadlock_enter_host(checker, event);
        if (event->combine)
            agreement_join_by_host(checker, event);
    }
}

void watch_end(struct observer *observer, const struct event *event, int status)
{
    struct checker *checker = checker_of(observer);
    bool is_completion = event->kind == EVENT_FENCE || event->kind == EVENT_FLUSH;
    if (event->kind == EVENT_HOST)
        deadlock_end_wait(checker, event);
    /* EVENT_ENDING must not take the lock, because a finding holds it while it ends the job. */
    if (!checker->sees_all || event->kind == EVENT_ENDING || (status != FAR_OK && !is_completion))
        return;
    struct access watched = {0};
    bool is_in_region =
        event->kind == EVENT_WATCH && find_own(observer->job, event->source, event->size, &watched);
    call_id call = event->kind == EVENT_LOCK ? intern_call_of(checker, event) : 0;
    spin_lock(&checker->lock);
    switch (event->kind) {
    case EVENT_FENCE:
        clock_complete(checker, event->context, FAR_ALL, true);
        break;
    case EVENT_FLUSH:
        clock_complete(checker, event->context, event->process, false);
        break;
    case EVENT_LOCK:
        pass_lock(checker, event);
        locks_record_taken(checker, event, call);
        break;
    case EVENT_WATCH:
        if (is_in_region)
            shadow_see(checker, &watched);
        clock_acquire(checker, own_peer(checker)->bulk_inbox);
        break;
    case EVENT_TEAM:
        for (int rank = 0; rank < event->team->size; rank++)
            clock_hear(checker, team_process(event->team, rank));
        break;
    case EVENT_HOST:
        for (int process = 0; !event->combine && process < checker->size; process++)
            clock_hear(checker, process);
        break;
    default:
        break;
    }
    spin_unlock(&checker->lock);
}

void watch_wait(struct observer *observer, const struct waiter *waiter, enum wait_phase phase,
                const struct event *event)
{
    if (checker_of(observer)->sees_all)
        deadlock_watch(checker_of(observer), waiter, phase, event);
}
