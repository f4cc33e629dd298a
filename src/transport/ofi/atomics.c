/* The card's atomics through libfabric, which never promises that they are coherent. */
#include "transport/ofi/port.h"

#include <rdma/fi_atomic.h>
#include <string.h>

/* The operands are not registered, so the provider must not need that. */
enum card_atomics ofi_find_atomics(struct ofi_port *port)
{
    size_t count;
    bool has_both = port->port.has_card && provider_has_atomics(port->info) &&
                    !(port->info->domain_attr->mr_mode & FI_MR_LOCAL) &&
                    fi_fetch_atomicvalid(port->endpoint, FI_UINT64, FI_SUM, &count) == 0 &&
                    fi_compare_atomicvalid(port->endpoint, FI_UINT64, FI_CSWAP, &count) == 0;
    return has_both ? CARD_ATOMICS_EXCLUSIVE : CARD_ATOMICS_NONE;
}

ssize_t ofi_post_atomic(struct ofi_port *port, struct slot *slot, fi_addr_t peer,
                        struct card_atomic *atomic, const struct remote_buffer *remote)
{
    /* cxi would otherwise answer before the new value has left the card for memory. */
    const uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    struct fi_rma_ioc target = {.addr = remote->address, .count = 1};
    memcpy(&target.key, remote->key, sizeof target.key);
    struct fi_ioc old = {&atomic->old, 1};
    struct fi_msg_atomic message = {.msg_iov = &(struct fi_ioc){&atomic->operand, 1},
                                    .iov_count = 1,
                                    .addr = peer,
                                    .rma_iov = &target,
                                    .rma_iov_count = 1,
                                    .datatype = FI_UINT64,
                                    .op = atomic->compares ? FI_CSWAP : FI_SUM,
                                    .context = &slot->context};
    if (!atomic->compares)
        return fi_fetch_atomicmsg(port->endpoint, &message, &old, NULL, 1, flags);
    return fi_compare_atomicmsg(port->endpoint, &message, &(struct fi_ioc){&atomic->expected, 1},
                                NULL, 1, &old, NULL, 1, flags);
}
