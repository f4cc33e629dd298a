/* A module around a real one that does the worst that module.h allows: it shuffles messages and
 * is busy for no reason. Before each message it also delivers forgeries of it. */
#include "unruly.h"

#include "base/sleep.h"
#include "core/message.h"
#include "support/check.h"
#include "transport/module.h"
#include <dlfcn.h>
#include <string.h>

enum { POOL = 12, FORGERIES = 4, ENOUGH_TO_SHUFFLE = 500 };
#define HOLD_FOR (200 * MICROSECOND)

struct unruly unruly;
struct module farside_module;
static struct module real;

/* All of the first port. */
static struct port *first;
static struct packed_profile {
    struct message *message;
    size_t size;
} pool[POOL], delivered[1 + FORGERIES];
static size_t pooled, arrivals, overtakings;
static int64_t held_since;
static struct {
    int process;
    const void *address;
    bool to_remote_buffer;
    void *local, *token;
    struct remote_buffer remote_buffer;
} held;

static size_t liveness(size_t sides)
{
    static _Atomic uint64_t rolls;
    uint64_t bits = ++rolls * UINT64_C(0x9e3779b97f4a7c15);
    return ((bits ^ bits >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32) % sides;
}

static int open_port(const struct port_request *request, struct port **port)
{
    int status = real.open(request, port);
    if (status == FAR_OK)
        (*port)->takes_runs = false; /* so that each message is shuffled and forged by itself */
    if (status == FAR_OK && !request->first)
        first = *port;
    return status;
}

static void forget_delivered(void)
{
    for (size_t i = 0; i < COUNT_OF(delivered); i++)
        free(delivered[i].message);
    memset(delivered, 0, sizeof delivered);
}

static void close_port(struct port *port)
{
    if (port == first) {
        CHECK(arrivals < ENOUGH_TO_SHUFFLE || overtakings > 0);
        forget_delivered();
        while (pooled > 0)
            free(pool[--pooled].message);
    }
    real.close(port);
}

static int send_message(struct port *port, int process, const void *address, const void *message,
                        size_t size)
{
    CHECK(size <= MAX_MESSAGE);
    return liveness(16) == 0 ? FAR_ERR_BUSY : real.send(port, process, address, message, size);
}

static struct packed_profile copy(const void *bytes, size_t size)
{
    void *message = malloc(size);
    CHECK(message);
    return (struct packed_profile){memcpy(message, bytes, size), size};
}

/* Each would take the true message's turn, and change something, if it were let in. */
static void forge(struct packed_profile original, struct packed_profile forgeries[FORGERIES])
{
    for (int i = 0; i < FORGERIES; i++) {
        forgeries[i] = copy(original.message, i == 0 ? sizeof(struct message) - 1 : original.size);
        if (i > 0 && original.size > sizeof(struct message))
            ((char *)forgeries[i].message)[original.size - 8] ^= 1;
    }
    forgeries[1].message->secret ^= UINT64_C(1) << liveness(64);
    forgeries[2].message->from = 1000;
    forgeries[3].message->port = 1000;
}

static int deliver_one(struct port_event *events)
{
    size_t chosen = liveness(pooled);
    overtakings += chosen > 0;
    delivered[FORGERIES] = pool[chosen];
    memmove(&pool[chosen], &pool[chosen + 1], (--pooled - chosen) * sizeof *pool);
    forge(delivered[FORGERIES], delivered);
    for (size_t i = 0; i < COUNT_OF(delivered); i++)
        events[i] = (struct port_event){
            .kind = PORT_ARRIVED, .data = delivered[i].message, .size = delivered[i].size};
    return COUNT_OF(delivered);
}

static void take(const struct port_event *arrival)
{
    const struct message *message = arrival->data;
    if ((message->kind == MESSAGE_BATCH && atomic_exchange(&unruly.loses_a_batch, false)) ||
        (message->kind == MESSAGE_REPLY && atomic_exchange(&unruly.loses_a_reply, false)))
        return;
    if (pooled == 0)
        held_since = clock_ns();
    pool[pooled++] = copy(arrival->data, arrival->size);
    arrivals++;
}

static int poll_port(struct port *port, struct port_event *events, int limit)
{
    if (port != first)
        return real.poll(port, events, limit);
    CHECK(limit >= (int)COUNT_OF(delivered));
    forget_delivered();
    if (held.token && !unruly.holds_transfer &&
        real.transfer(port, held.process, held.address, held.to_remote_buffer, held.local, NULL,
                      &held.remote_buffer, held.token) == FAR_OK)
        held.token = NULL;
    while (pooled < POOL && real.poll(port, events, 1) == 1) {
        if (events->kind == PORT_TRANSFERRED && unruly.fails_transfers)
            events->status = FAR_ERR_SYSTEM;
        if (events->kind != PORT_ARRIVED)
            return 1;
        take(events);
    }
    bool is_due = pooled == POOL || (pooled > 0 && clock_ns() - held_since > HOLD_FOR);
    return is_due ? deliver_one(events) : 0;
}

static int arm(struct port *port)
{
    return port == first && (pooled > 0 || held.token) ? FAR_ERR_BUSY : real.arm(port);
}

static int transfer(struct port *port, int process, const void *address, bool to_remote_buffer,
                    void *local, void *registration, const struct remote_buffer *remote_buffer,
                    void *token)
{
    if (liveness(4) == 0)
        return FAR_ERR_BUSY;
    if (unruly.refuses_transfers)
        return FAR_ERR_SYSTEM;
    if (!unruly.holds_transfer || held.token)
        return real.transfer(port, process, address, to_remote_buffer, local, registration,
                             remote_buffer, token);
    held = (__typeof__(held)){process, address, to_remote_buffer, local, token, *remote_buffer};
    unruly.has_held_transfer = true;
    return FAR_OK;
}

__attribute__((constructor)) static void wrap(void)
{
    void *library = dlopen(REAL_MODULE, RTLD_NOW);
    CHECK(library);
    farside_module = real = *(const struct module *)dlsym(library, "farside_module");
    farside_module.open = open_port;
    farside_module.close = close_port;
    farside_module.send = send_message;
    farside_module.poll = poll_port;
    farside_module.arm = arm;
    farside_module.transfer = transfer;
}
