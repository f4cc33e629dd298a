/* Makes adopted pages private again once no share needs them. The program may have freed the pages
 * already, so only those that are still mapped from the pool are moved. */
#include "memory/adopt/adopted.h"
#include "memory/adopt/transaction.h"
#include "memory/backing.h"
#include "memory/budget.h"
#include "memory/held.h"
#include "memory/pages.h"

static bool detach(const struct mapping *mapping, struct range pages)
{
    struct mapping part = *mapping;
    part.pages = pages;
    size_t size = range_size(pages);
    return size == 0 || ((size < GIB || size < budget_memory_left()) && move_detach(&part));
}

static bool make_private(const struct transaction *transaction, const struct mapping *mapping)
{
    struct range pages = mapping->pages;
    if (transaction->process.threads == 1)
        return move_out_alone(mapping);
    struct mapping quiet = *mapping;
    quiet.pages = range_overlap(pages, transaction->quiet);
    /* Another thread could begin a direct read into a page just before it is detached. */
    if (transaction->is_careful && !range_covers(quiet.pages, pages))
        return false;
    if (range_is_empty(quiet.pages))
        return detach(mapping, pages);
    return move_out(&quiet) && detach(mapping, (struct range){pages.begin, quiet.pages.begin}) &&
           detach(mapping, (struct range){quiet.pages.end, pages.end});
}

static bool restore_mapping(struct transaction *transaction, const struct mapping *mapping)
{
    if (transaction_obstacle(transaction) != SHARE_WHOLE)
        return false;
    /* MADV_DONTNEED changes no byte of a shared mapping, and fails if the mapping is locked. */
    bool is_locked =
        transaction->process.locked && pages_advise(mapping->pages, MADV_DONTNEED) != 0;
    bool is_private = make_private(transaction, mapping);
    if (is_locked)
        (void)mlock(pointer_to(mapping->pages.begin), range_size(mapping->pages));
    return is_private;
}

static bool restore_pages(struct transaction *transaction, struct range pages)
{
    struct mappings mappings;
    if (!mappings_open(&mappings))
        return false;
    bool restored = true;
    /* A reservation may have taken the place of memory that was freed. */
    for (struct range part; restored && held_next_outside(&pages, &part);) {
        struct range rest = part;
        for (struct mapping mapping; restored && mappings_next_run(&mappings, &rest, &mapping);)
            restored = mapping.kind != MAPPING_POOL || restore_mapping(transaction, &mapping);
        restored = restored && !mappings.failed;
        if (restored)
            backing_punch(part);
    }
    mappings_close(&mappings);
    return restored;
}

/* Returns the first stretch of adjoining idle runs in `rest`, or an empty range. */
static struct range next_idle(struct range rest)
{
    const struct adopted_run *run = adopted_from(rest.begin);
    while (run && run->users > 0 && run->pages.end < rest.end)
        run = adopted_from(run->pages.end);
    if (!run || run->users > 0)
        return (struct range){0, 0};
    struct range idle = run->pages;
    while ((run = adopted_from(idle.end)) && run->users == 0 && run->pages.begin == idle.end)
        idle.end = run->pages.end;
    return idle;
}

static void restore_within(struct transaction *transaction, struct range rest)
{
    while (adopted_idle() > 0 && !range_is_empty(rest)) {
        struct range run = next_idle(rest);
        if (range_is_empty(run))
            return;
        if (restore_pages(transaction, run))
            adopted_remove(run);
        rest.begin = run.end;
    }
}

void restore_idle(struct transaction *transaction, struct range likely)
{
    restore_within(transaction, likely);
    restore_within(transaction, (struct range){0, UINTPTR_MAX});
}

void restore_release_unmapped(void)
{
    struct transaction moves_nothing = {.inspected = true, .obstacle = SHARE_THREADS};
    restore_within(&moves_nothing, (struct range){0, UINTPTR_MAX});
}
