/* Decides which pages of a range can be shared. It trusts only the kernel's list of mappings,
 * because the program may have freed or remapped adopted pages; adopted.c only counts their
 * users. */
#include "memory/adopt/share.h"

#include "base/error.h"
#include "base/sleep.h"
#include "memory/adopt/adopted.h"
#include "memory/adopt/statics.h"
#include "memory/adopt/transaction.h"
#include "memory/backing.h"
#include "memory/budget.h"
#include "memory/huge.h"
#include "memory/pages.h"
#include "memory/pool.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ARENA_ALIGNMENT (64 * MIB)

enum { PAGES_TO_PROBE = 4, MAPPINGS_PER_ADOPTION = 3 };

struct survey {
    struct range bytes;
    int protection;                  /* the least that every page needs */
    struct transaction *transaction; /* NULL if nothing may be adopted */
    struct range longest; /* the longest run of pages that are in the pool or can move there */
    bool needs_move;
    share_reason reason; /* why the first of the other pages was left out */
};

static void leave_out(struct survey *survey, share_reason reason)
{
    if (survey->reason == SHARE_WHOLE)
        survey->reason = reason;
}

static share_reason obstacle_in(struct transaction *transaction, const struct mapping *mapping)
{
    if (mapping->kind == MAPPING_STACK)
        return SHARE_STACK;
    if ((mapping->kind != MAPPING_ANONYMOUS && mapping->kind != MAPPING_DETACHED) ||
        mapping->protection != READ_WRITE)
        return SHARE_NOT_PRIVATE;
    if (statics_forbid(pointer_to(mapping->pages.begin), range_size(mapping->pages)))
        return SHARE_RUNTIME;
    if (transaction_obstacle(transaction) != SHARE_WHOLE)
        return transaction->obstacle;
    if (transaction->process.locked)
        return SHARE_PINNED;
    return process_runs_on(&transaction->process, mapping->whole, mapping->pages) ? SHARE_STACK
                                                                                  : SHARE_WHOLE;
}

/* The first page of a glibc arena begins with a pointer to the arena's locks and lists, which
 * follow it. A forked child resets those before it has its own copy of the page, so that page must
 * stay private. */
UNCHECKED static bool starts_arena(uintptr_t page)
{
    return page % ARENA_ALIGNMENT == 0 &&
           *(const volatile uintptr_t *)(void *)pointer_to(page) - page < KIB;
}

static struct range movable_pages(struct survey *survey, const struct mapping *mapping)
{
    struct range pages = mapping->pages;
    share_reason obstacle = obstacle_in(survey->transaction, mapping);
    if (obstacle != SHARE_WHOLE) {
        leave_out(survey, obstacle);
        return (struct range){0, 0};
    }
    if (pages.begin < survey->bytes.begin && starts_arena(pages.begin)) {
        leave_out(survey, SHARE_EDGES);
        pages.begin += page_size();
    }
    struct range quiet = survey->transaction->quiet;
    if (!range_covers(quiet, pages)) {
        pages = range_overlap(pages, quiet);
        leave_out(survey, range_is_empty(quiet) ? SHARE_THREADS : SHARE_EDGES);
    }
    survey->needs_move |= !range_is_empty(pages);
    return pages;
}

static int fail_unusable(struct range bytes, const char *cause)
{
    return fail(FAR_ERR_ARGUMENT, "the %zu bytes at %p are not all %s", range_size(bytes),
                (void *)pointer_to(bytes.begin), cause);
}

static bool is_mapped(struct range pages)
{
    return msync(pointer_to(pages.begin), range_size(pages), MS_ASYNC) == 0;
}

/* With no /proc, only whether the pages are mapped can be known. */
static int survey_blind(struct survey *survey, struct range pages)
{
    survey->longest = (struct range){0, 0};
    if (survey->reason == SHARE_WHOLE || survey->reason == SHARE_XPMEM)
        survey->reason = SHARE_REFUSED;
    return is_mapped(pages) ? FAR_OK : fail_unusable(survey->bytes, "mapped");
}

static int survey_pages(struct survey *survey)
{
    struct range pages = range_around(survey->bytes, page_size());
    struct mappings mappings;
    if (!mappings_open(&mappings))
        return survey_blind(survey, pages);
    struct range rest = pages;
    struct range run = {0, 0};
    const char *fault = NULL;
    for (uintptr_t at = rest.begin; !fault && at < rest.end; at = rest.begin) {
        struct mapping mapping;
        struct range found = {0, 0};
        if (!mappings_next(&mappings, &rest, &mapping) || mapping.pages.begin != at)
            fault = "mapped";
        else if ((mapping.protection & survey->protection) != survey->protection)
            fault = survey->protection == PROT_READ ? "readable" : "readable and writable";
        else if (mapping.kind == MAPPING_POOL)
            found = mapping.pages;
        else if (survey->transaction)
            found = movable_pages(survey, &mapping);
        /* XPMEM cannot map a device, and a write through it may never reach a disk. */
        else if (survey->reason == SHARE_XPMEM &&
                 (mapping.writes_through || !(mapping.protection & PROT_WRITE)))
            survey->reason = SHARE_NOT_PRIVATE;
        run = (struct range){run.end == found.begin ? run.begin : found.begin, found.end};
        if (range_size(run) > range_size(survey->longest))
            survey->longest = run;
    }
    mappings_close(&mappings);
    if (mappings.failed)
        return survey_blind(survey, pages);
    return fault ? fail_unusable(survey->bytes, fault) : FAR_OK;
}

static bool move_all_in(struct range rest)
{
    struct mappings mappings;
    if (!mappings_open(&mappings))
        return false;
    bool moved = true;
    for (struct mapping mapping; moved && !range_is_empty(rest);)
        moved = mappings_next_run(&mappings, &rest, &mapping) &&
                (mapping.kind == MAPPING_POOL || move_in(&mapping));
    mappings_close(&mappings);
    return moved;
}

/* Moves the longest run into the pool and counts a user of it. Returns the reason if that fails. */
static share_reason take_pages(struct survey *survey)
{
    if (!adopted_make_room(survey->longest))
        return SHARE_REFUSED;
    adopted_acquire(survey->longest);
    if (!survey->needs_move || move_all_in(survey->longest))
        return SHARE_WHOLE;
    adopted_release(survey->longest);
    return SHARE_REFUSED;
}

/* On entry, `share->reason` says why nothing may be adopted, or is SHARE_WHOLE. */
static int acquire_locked(struct range bytes, enum share_needs needs,
                          struct transaction *transaction, struct share *share)
{
    struct survey survey = {.bytes = bytes,
                            .protection = needs == NEEDS_WRITING ? READ_WRITE : PROT_READ,
                            .transaction = transaction,
                            .reason = share->reason};
    TRY(survey_pages(&survey));
    share->reason = survey.reason;
    if (range_is_empty(survey.longest))
        return FAR_OK;
    share_reason failure = take_pages(&survey);
    if (failure != SHARE_WHOLE) {
        share->reason = failure;
        return FAR_OK;
    }
    struct range shared = range_overlap(survey.longest, bytes);
    share->begin = pointer_to(shared.begin);
    share->size = range_size(shared);
    share->epoch = adopted_epoch();
    if (share->size == range_size(bytes))
        share->reason = SHARE_WHOLE;
    return FAR_OK;
}

static int acquire_adopting(struct range bytes, enum share_needs needs, struct share *share)
{
    struct transaction transaction;
    transaction_begin(&transaction, bytes, share->others);
    int result = acquire_locked(bytes, needs, &transaction, share);
    restore_idle(&transaction, range_around(bytes, page_size()));
    transaction_end(&transaction);
    return result;
}

/* Faulting a few pages in is the quickest proof that they can be written. */
static bool proves_writable(struct range pages)
{
    if (range_size(pages) > PAGES_TO_PROBE * page_size())
        return false;
    if (pages_advise(pages, MADV_POPULATE_WRITE) == 0)
        return true;
    /* That advice is unknown before Linux 5.14. */
    for (uintptr_t at = pages.begin; at < pages.end; at += page_size())
        if (!word_is_writable(at))
            return false;
    return true;
}

static int acquire_as_it_is(struct range bytes, enum share_needs needs, struct share *share)
{
    struct range pages = range_around(bytes, page_size());
    backing_lock();
    const struct adopted_run *run = adopted_from(pages.begin);
    bool settled = share->reason != SHARE_XPMEM && (!run || run->pages.begin >= pages.end) &&
                   (needs == NEEDS_MAPPING ? is_mapped(pages)
                                           : needs == NEEDS_WRITING && proves_writable(pages));
    int result = settled ? FAR_OK : acquire_locked(bytes, needs, NULL, share);
    backing_unlock();
    return result;
}

static share_reason prepare_to_adopt(void)
{
    if (!fork_is_handled || pool_descriptor() < 0)
        return SHARE_REFUSED;
    backing_lock();
    bool affordable = budget_take_mappings(MAPPINGS_PER_ADOPTION);
    backing_unlock();
    return affordable ? SHARE_WHOLE : SHARE_MAPPINGS;
}

static _Atomic bool is_written_by_xpmem;

void share_stop_adopting(void)
{
    is_written_by_xpmem = true;
}

int share_acquire(void *base, size_t size, const struct share_request *request, struct share *share)
{
    *share = (struct share){.begin = base, .others = request->others};
    if (size == 0 || pool_holds(base, size)) {
        share->size = size;
        return FAR_OK;
    }
    if (!range_fits((uintptr_t)base, size, BACKING_SIZE))
        return fail(FAR_ERR_ARGUMENT, "the %zu bytes at %p are not all mapped", size, base);
    if (is_written_by_xpmem)
        share->reason = SHARE_XPMEM;
    else if (!request->may_adopt)
        share->reason = SHARE_FORBIDDEN;
    else if (size < request->smallest)
        share->reason = SHARE_SMALL;
    else
        share->reason = prepare_to_adopt();
    struct range bytes = range_at(base, size);
    return share->reason == SHARE_WHOLE ? acquire_adopting(bytes, request->needs, share)
                                        : acquire_as_it_is(bytes, request->needs, share);
}

void share_release(struct share *share)
{
    struct range bytes = range_at(share->begin, share->size);
    struct range pages = range_around(bytes, page_size());
    uint32_t epoch = share->epoch;
    share->epoch = 0;
    share->size = 0;
    if (epoch == 0)
        return;
    backing_lock();
    bool fell_idle = epoch == adopted_epoch() && adopted_release(pages);
    backing_unlock();
    if (!fell_idle)
        return;
    struct transaction transaction;
    transaction_begin(&transaction, bytes, share->others);
    restore_idle(&transaction, pages);
    bool stays_shared = adopted_idle() > 0;
    transaction_end(&transaction);
    if (stays_shared) /* nothing will tell the library when the program frees those pages */
        huge_call_periodically(restore_release_unmapped);
}

const char *share_reason_text(share_reason reason)
{
    static const char *const texts[] = {
        [SHARE_FORBIDDEN] = "adoption is forbidden, or has been neither asked for nor earned",
        [SHARE_SMALL] = "the memory is too small to be worth adopting",
        [SHARE_THREADS] = "other threads could write to the memory while it is adopted",
        [SHARE_EDGES] = "the first or last page also holds data that others could write",
        [SHARE_PINNED] = "the process has pinned or locked memory, a GPU or an io_uring",
        [SHARE_STACK] = "the memory is a thread's stack or its local storage",
        [SHARE_NOT_PRIVATE] = "the memory is a file mapping, shared, executable or in hugetlbfs",
        [SHARE_RUNTIME] = "the program runs under Valgrind, or has libc or an allocator linked in",
        [SHARE_MAPPINGS] = "the process is short of mappings (vm.max_map_count)",
        [SHARE_REFUSED] = "the system refused a step of the adoption",
        [SHARE_XPMEM] = "its owner uses XPMEM, which this process lacks or could not attach by",
    };
    return reason < COUNT_OF(texts) ? texts[reason] : "the memory was not adopted";
}
