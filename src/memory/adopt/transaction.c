/* Locking for adoption. Reading /proc is slow, so the process is inspected only once a page has to
 * move. */
#include "memory/adopt/transaction.h"

#include "memory/backing.h"
#include "memory/cma_gate.h"
#include "memory/quiesce.h"
#include <sys/syscall.h>
#include <unistd.h>

void transaction_begin(struct transaction *transaction, struct range bytes,
                       struct other_threads others)
{
    *transaction = (struct transaction){
        .has_quiesced = !quiesce_is_inside(), .bytes = bytes, .others = others};
    if (transaction->has_quiesced)
        quiesce_close();
    backing_lock();
}

void transaction_end(struct transaction *transaction)
{
    if (transaction->inspected)
        cma_gates_open();
    backing_unlock();
    if (transaction->has_quiesced)
        quiesce_open();
}

static size_t count_living(const struct bystanders *bystanders)
{
    size_t count = 0;
    for (size_t i = 0; bystanders && i < bystanders->count; i++)
        count += syscall(SYS_tgkill, getpid(), bystanders->threads[i], 0) == 0;
    return count;
}

static struct range find_quiet_pages(const struct transaction *transaction)
{
    /* A callback cannot quiesce the agents, so there they count like any other thread. */
    size_t others = transaction->process.threads - 1 -
                    (size_t)(transaction->has_quiesced ? quiesce_agents() : 0);
    if (others == 0)
        return (struct range){0, UINTPTR_MAX};
    /* Only whole pages are safe, since other threads' data may share the first or the last page. */
    if (transaction->has_quiesced &&
        (transaction->others.undisturbed || others == count_living(transaction->others.bystanders)))
        return range_within(transaction->bytes, page_size());
    return (struct range){0, 0};
}

/* Any transaction may restore pages that were adopted late, so from then on all take this care. */
static bool has_adopted_unasked;

static share_reason inspect(struct transaction *transaction)
{
    /* Valgrind would lose track of which bytes are allocated and which are initialised. */
    if (process_under_valgrind() || process_has_static_libc())
        return SHARE_RUNTIME;
    if (backing_descriptor() < 0 || !process_inspect(&transaction->process))
        return SHARE_REFUSED;
    bool is_careful = transaction->others.is_unasked || has_adopted_unasked;
    if (transaction->process.pinned ||
        (is_careful && (cma_gates_are_bypassed() || process_may_have_dma())) || !cma_gates_close())
        return SHARE_PINNED;
    has_adopted_unasked = transaction->is_careful = is_careful;
    transaction->quiet = find_quiet_pages(transaction);
    return SHARE_WHOLE;
}

share_reason transaction_obstacle(struct transaction *transaction)
{
    if (!transaction->inspected)
        transaction->obstacle = inspect(transaction);
    transaction->inspected = true;
    return transaction->obstacle;
}
