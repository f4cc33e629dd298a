/* The card's atomics through UCX.
 *
 * UCP gives atomics to a card only if it has all of add, and, or, xor, swap and compare-and-swap.
 * Otherwise it emulates them on the target's processor, and says nothing. The cards that UCX calls
 * coherent have only the first and the last, so atomics through UCP are always exclusive. */
#include "transport/ucx/port.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* UCP cannot be asked about atomics, so this searches its report on an endpoint, or else on the
 * worker, for `text` and then the number of a lane or a resource. */
static bool report_has(const struct ucx_port *port, ucp_ep_h endpoint, const char *text)
{
    char *report = NULL;
    size_t size;
    FILE *stream = open_memstream(&report, &size);
    if (!stream)
        return false;
    if (endpoint)
        ucp_ep_print_info(endpoint, stream);
    else
        ucp_worker_print_info(port->worker, stream);
    fclose(stream);
    const char *found = report ? strstr(report, text) : NULL;
    bool is_numbered = found && isdigit((unsigned char)found[strlen(text)]);
    free(report);
    return is_numbered;
}

enum card_atomics ucx_find_atomics(const struct ucx_port *port)
{
    return port->port.has_card && report_has(port, NULL, " atomics: ") ? CARD_ATOMICS_EXCLUSIVE
                                                                       : CARD_ATOMICS_NONE;
}

int ucx_atomic(struct port *any_port, int process, const void *address, struct card_atomic *atomic,
               const struct remote_buffer *remote, void *token)
{
    struct ucx_port *port = ucx_port_of(any_port);
    struct peer *peer;
    int status = ucx_find_peer(port, process, address, &peer);
    if (status != FAR_OK)
        return status;
    peer->has_atomic_lane = peer->has_atomic_lane || report_has(port, peer->endpoint, " amo#");
    if (!peer->has_atomic_lane) /* an emulated atomic would not be atomic with the card's */
        return FAR_ERR_PEER;
    struct unfinished *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return FAR_ERR_BUSY;
    *transfer = (struct unfinished){.peer = peer, .token = token};
    ucp_rkey_h key;
    status = ucx_take_key(peer, remote, &transfer->key, &key);
    if (status != FAR_OK) {
        free(transfer);
        return status;
    }
    const ucp_request_param_t word = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                      UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                      .datatype = ucp_dt_make_contig(CARD_WORD),
                                      .reply_buffer = &atomic->old};
    atomic->old = atomic->operand; /* a compare-and-swap takes its new value from there */
    ucs_status_ptr_t result = ucp_atomic_op_nbx(
        peer->endpoint, atomic->compares ? UCP_ATOMIC_OP_CSWAP : UCP_ATOMIC_OP_ADD,
        atomic->compares ? &atomic->expected : &atomic->operand, 1, remote->address, key, &word);
    if (UCS_PTR_IS_PTR(result))
        transfer->request = result;
    else
        transfer->status = UCS_PTR_STATUS(result);
    list_append(&port->transfers, &transfer->link);
    return FAR_OK;
}
