/* Shares of what is in the pool already. */
#include "memory/share.h"

#include "memory/pool.h"

int share_acquire(void *base, size_t size, const struct share_request *request, struct share *share)
{
    (void)request;
    bool held = pool_holds(base, size);
    *share = (struct share){
        .begin = base, .size = held ? size : 0, .reason = held ? SHARE_WHOLE : SHARE_REFUSED};
    return 0;
}

void share_release(struct share *share)
{
    share->size = 0;
}

const char *share_reason_text(share_reason reason)
{
    return reason == SHARE_WHOLE ? NULL : "the memory is not in the pool";
}
