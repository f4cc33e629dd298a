/* A target's compare-and-swap loop through its own card. */
#include "rma/target/loopback.h"

#include "base/allocate.h"
#include "base/word.h"
#include "net/ports.h"
#include "rma/target/grant.h"

struct loopback {
    struct transfer_token token;
    struct grant *grant;
    struct card_atomic atomic;
    _Atomic int status; /* FAR_ERR_BUSY until the card has ended it; then it may be freed */
};

static void end_attempt(struct transfer_token *token, int status)
{
    struct loopback *loopback = CONTAINER_OF(token, struct loopback, token);
    grant_release(loopback->grant);
    loopback->status = status;
}

/* The processor's view of the word is only a guess, which the card then checks. */
static struct card_atomic plan(const char *word, const struct update *update)
{
    struct card_atomic atomic = {.operand = word_from(update->operands, CARD_WORD)};
    if (update->op == FAR_SUM && element_is_integer(update->type))
        return atomic;
    atomic.compares = true;
    if (update->expected) {
        atomic.expected = word_from(update->expected, CARD_WORD);
        return atomic;
    }
    atomic.expected = atomic.operand = word_load(word, CARD_WORD);
    update_alone((char *)&atomic.operand,
                 &(struct update){update->type, update->op, update->operands, NULL, NULL},
                 CARD_WORD);
    return atomic;
}

static int start_attempt(far_region *region, size_t offset, const struct update *update,
                         struct loopback **result)
{
    far_job *job = region->job;
    struct grant *grant;
    struct remote_buffer word;
    TRY(grant_acquire(region, (struct range){offset, offset + CARD_WORD}, &grant, &word));
    if (!grant) {
        update_lock_free(region->base + offset, update, CARD_WORD);
        return FAR_OK;
    }
    struct loopback *loopback = allocate_or_wait(sizeof *loopback);
    *loopback =
        (struct loopback){{end_attempt}, grant, plan(region->base + offset, update), FAR_ERR_BUSY};
    struct port_state *port_state = &job->network->ports[0];
    port_lock(port_state);
    int status =
        job->network->module->atomic(port_state->port, job->rank, network_address(job, job->rank),
                                     &loopback->atomic, &word, &loopback->token);
    port_unlock(port_state);
    network_alert_agent(job);
    if (status != FAR_OK) {
        grant_release(grant);
        free(loopback);
        return status == FAR_ERR_BUSY ? FAR_ERR_BUSY : FAR_ERR_SYSTEM;
    }
    *result = loopback;
    return FAR_ERR_BUSY;
}

int loopback_update(far_region *region, size_t offset, const struct update *update,
                    struct loopback **loopback)
{
    if (!*loopback)
        return start_attempt(region, offset, update, loopback);
    int status = (*loopback)->status;
    if (status == FAR_ERR_BUSY)
        return status;
    struct card_atomic ended = (*loopback)->atomic;
    loopback_drop(loopback);
    TRY(status);
    if (ended.compares && !update->expected && ended.old != ended.expected)
        return start_attempt(region, offset, update, loopback);
    if (update->old)
        word_to(update->old, CARD_WORD, ended.old);
    return FAR_OK;
}

bool loopback_drop(struct loopback **loopback)
{
    if (*loopback && (*loopback)->status == FAR_ERR_BUSY)
        return false;
    free(*loopback);
    *loopback = NULL;
    return true;
}
