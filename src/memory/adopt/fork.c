/* Gives a forked child private copies of all adopted memory, and detaches it from the pool.
 *
 * The copies are made before the fork, because the parent continues at once. The child then moves
 * them into place. Until it has, it shares those pages, which may hold this folder's variables. */
#include "base/error.h"
#include "base/signals.h"
#include "memory/adopt/adopted.h"
#include "memory/adopt/move.h"
#include "memory/adopt/statics.h"
#include "memory/alloc.h"
#include "memory/backing.h"
#include "memory/cma_gate.h"
#include "memory/commit.h"
#include "memory/held.h"
#include "memory/huge.h"
#include "memory/pool.h"
#include "memory/quiesce.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COPIES_PER_BATCH = 64, EXIT_NO_COPY = 127 };

struct private_copy {
    struct mapping mapping;
    char *bytes;
};

/* Batches come from mmap, because malloc's heap may lie in adopted pages. */
struct batch {
    struct batch *next;
    size_t count;
    struct private_copy copies[COPIES_PER_BATCH];
};

static FAST_THREAD_LOCAL struct {
    struct batch *batches;
    bool incomplete;
    sigset_t signals;
    int handshake[2]; /* the child closes this pipe once its memory is private; or -1 */
} forking;

static void add_copy(const struct mapping *mapping)
{
    struct batch *batch = forking.batches;
    if (!batch || batch->count == COPIES_PER_BATCH) {
        batch =
            mmap(NULL, sizeof *batch, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (batch == MAP_FAILED) {
            forking.incomplete = true;
            return;
        }
        batch->next = forking.batches;
        forking.batches = batch;
    }
    char *bytes = move_copy(mapping);
    if (bytes)
        batch->copies[batch->count++] = (struct private_copy){*mapping, bytes};
    else
        forking.incomplete = true;
}

/* If /proc is unreadable, `mappings` is NULL, and the pages are assumed to be still in the pool. */
static void copy_shared(struct mappings *mappings, struct range rest, bool statics)
{
    struct mapping mapping = {rest, rest, PROT_READ | PROT_WRITE, .kind = MAPPING_POOL};
    if (!mappings && (!statics || pool_holds(pointer_to(rest.begin), range_size(rest))))
        add_copy(&mapping);
    while (mappings && mappings_next_run(mappings, &rest, &mapping))
        if (mapping.kind == MAPPING_POOL || (statics && mapping.kind == MAPPING_ORPHANED))
            add_copy(&mapping);
}

static void copy_statics(struct mappings *mappings)
{
    struct static_segment segments[MAX_STATIC_SEGMENTS];
    int count = statics_segments(segments);
    for (int i = 0; i < count; i++)
        copy_shared(mappings,
                    range_around(range_at(segments[i].base, segments[i].size), page_size()), true);
}

static void copy_adopted(struct mappings *mappings)
{
    for (const struct adopted_run *run = adopted_from(0); run; run = adopted_from(run->pages.end)) {
        struct range rest = run->pages;
        for (struct range part; held_next_outside(&rest, &part);)
            copy_shared(mappings, part, false);
    }
}

static void copy_with(void (*copy)(struct mappings *))
{
    struct mappings mappings;
    bool open = mappings_open(&mappings);
    copy(open ? &mappings : NULL);
    if (open) {
        forking.incomplete |= mappings.failed;
        mappings_close(&mappings);
    }
}

static void copy_block(struct range pages)
{
    copy_shared(NULL, pages, true);
}

static void before_fork(void)
{
    int saved = errno;
    alloc_lock();
    backing_lock();
    forking.signals = signals_block_all();
    forking.batches = NULL;
    forking.incomplete = false;
    copy_with(copy_statics);
    alloc_each_private(copy_block);
    if (adopted_from(0))
        copy_with(copy_adopted);
    /* The parent waits for the child, because libc resets the locks of stdio streams in the child
     * before any handler runs, and those locks may lie in an adopted page. */
    if (!adopted_from(0) || pipe2(forking.handshake, O_CLOEXEC) != 0)
        forking.handshake[0] = -1;
    errno = saved;
}

static void finish(bool parent)
{
    int saved = errno;
    if (forking.handshake[0] >= 0) {
        char nothing;
        close(forking.handshake[1]);
        while (parent && read(forking.handshake[0], &nothing, 1) < 0 && errno == EINTR)
            continue;
        close(forking.handshake[0]);
    }
    while (forking.batches) {
        struct batch *batch = forking.batches;
        forking.batches = batch->next;
        munmap(batch, sizeof *batch);
    }
    backing_unlock();
    alloc_unlock();
    signals_restore(&forking.signals);
    errno = saved;
}

static void in_parent(void)
{
    for (struct batch *batch = forking.batches; batch; batch = batch->next)
        for (struct private_copy *copy = batch->copies; copy < batch->copies + batch->count; copy++)
            munmap(copy->bytes, range_size(copy->mapping.pages));
    finish(true);
}

static void in_child(void)
{
    for (struct batch *batch = forking.batches; batch; batch = batch->next)
        for (struct private_copy *copy = batch->copies; copy < batch->copies + batch->count; copy++)
            forking.incomplete |= !move_replace(&copy->mapping, copy->bytes);
    if (forking.incomplete) {
        /* A handler cannot make fork fail, and running on would write to the parent's memory. */
        say("a forked child ends, because there is no room for its copy of the parent's memory");
        _exit(EXIT_NO_COPY);
    }
    backing_abandon();
    held_clear();
    adopted_forget();
    alloc_reset_in_child();
    commit_reset_in_child();
    huge_reset_in_child();
    quiesce_reset_in_child();
    cma_gates_reset_in_child();
    finish(false);
}

/* This runs early, because the first handlers to be registered run closest to the fork itself. */
__attribute__((constructor(101))) static void at_load(void)
{
    int saved = errno;
    /* An allocator such as jemalloc registers its fork handlers on first use, and must do so before
     * this file. Otherwise it would be locked while these handlers free memory, or while they wait
     * for a thread that allocates. */
    void *volatile first_use = malloc(1);
    free(first_use);
    fork_is_handled = pthread_atfork(before_fork, in_parent, in_child) == 0;
    statics_adopt_at_load();
    errno = saved;
}
