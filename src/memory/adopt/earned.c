/* The price of late adoption, and the conditions that it has beyond those of share.c. */
#include "memory/adopt/earned.h"

#include "base/error.h"
#include "base/sleep.h"
#include "memory/adopt/malloc_block.h"
#include "memory/adopt/usage.h"
#include "memory/backing.h"
#include "memory/process.h"

/* Whatever their traffic, a process's late adoptions cost no more than this, and a twentieth of its
 * processor time. That bounds the loss if every window ends just after it was adopted. */
#define FIRST_ALLOWANCE (20 * MILLISECOND)
enum { ALLOWANCE_DIVISOR = 20, MOST_REFUSALS = 16 };

static int64_t spent_ns;

/* An estimate for adopting and restoring together. */
static int64_t cost_of(struct range pages)
{
    return MILLISECOND + (int64_t)(range_size(pages) / 2 * 3);
}

static bool can_afford(int64_t cost_ns)
{
    int64_t used_ns = clock() * (SECOND / CLOCKS_PER_SEC);
    return spent_ns + cost_ns <= FIRST_ALLOWANCE + used_ns / ALLOWANCE_DIVISOR;
}

/* Reading an untouched page takes no memory if it is private, but does if it is shared. */
static bool is_mostly_used(struct range pages)
{
    struct usage usage;
    size_t unused = range_size(pages);
    usage_open(&usage, &(struct mapping){.pages = pages, .kind = MAPPING_ANONYMOUS});
    for (struct range run, rest = pages; usage_next(&usage, &rest, &run);)
        unused -= range_size(run);
    usage_close(&usage);
    return unused <= range_size(pages) / 16 + MIB;
}

/* A thread that keeps running is an MPI library's progress thread, which fills receive buffers. */
static bool are_asleep(const struct bystanders *bystanders)
{
    for (size_t i = 0; bystanders && i < bystanders->count; i++)
        if (thread_is_running(bystanders->threads[i]))
            return false;
    return true;
}

/* Threads or pins that appear later can keep adopted pages from becoming anonymous memory again.
 * Another allocator, or the program, might then purge or grow them and find old data. glibc's
 * malloc never relies on a purge, and copies a block that is several mappings. A block stays
 * several mappings, because the page with its header is not among the whole pages inside it. */
static bool is_harmless(struct range pages, const struct bystanders *bystanders)
{
    backing_lock();
    bool is_known = is_in_malloc_block(pages);
    backing_unlock();
    return is_known && are_asleep(bystanders) && is_mostly_used(pages);
}

bool share_earn(struct share *share, struct range bytes, uintptr_t address, int64_t ns)
{
    struct range pages = range_within(bytes, page_size());
    if (share->size > 0 || !range_has(pages, address) || share->refusals > MOST_REFUSALS)
        return false;
    share->earned_ns += ns;
    /* The price doubles with each refusal, so the time that the checks take stays small. */
    int64_t cost_ns = cost_of(pages);
    if (share->earned_ns >> share->refusals < cost_ns || !can_afford(cost_ns))
        return false;
    struct share adopted;
    struct share_request request = {.may_adopt = true, .others = share->others};
    request.others.is_unasked = true;
    if (!is_harmless(pages, share->others.bystanders) ||
        share_acquire(pointer_to(pages.begin), range_size(pages), &request, &adopted) != FAR_OK ||
        adopted.size == 0) {
        share->refusals++;
        return false;
    }
    spent_ns += cost_ns;
    *share = adopted;
    return true;
}
