/* Which memory may be registered, and each port's cache of local buffers. */
#include "net/registration.h"

#include "base/allocate.h"
#include "memory/backing.h"
#include "memory/mappings.h"
#include "memory/pages.h"
#include "memory/pool.h"
#include "memory/process.h"
#include "transport/loader.h"
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* For each port. */
enum { MOST_IDLE = 256 };
#define MOST_IDLE_BYTES (512 * MIB)
/* A port pins most of its buffers only as it connects. rxm then needs 35 MiB. */
#define LEAST_LIMIT (36 * MIB)

/* ---- What may be registered ---- */

/* Returns SIZE_MAX if the limit does not bind: the driver counts no pins, or the process is above
 * the limit already, and so has the privilege to ignore it. */
static size_t binding_limit(size_t *pinned)
{
    char status[4096];
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    (void)getrlimit(RLIMIT_MEMLOCK, &limit);
    *pinned =
        limit.rlim_cur != RLIM_INFINITY && read_text(OWN_PROC("status"), status, sizeof status)
            ? number_after(status, "VmPin:", 0) * KIB
            : 0;
    return *pinned == 0 || *pinned > limit.rlim_cur ? SIZE_MAX : (size_t)limit.rlim_cur;
}

static bool may_ignore_limit(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

int registration_check_limit(const far_job *job)
{
    size_t limit = binding_limit(&(size_t){0});
    if (limit >= LEAST_LIMIT || may_ignore_limit())
        return FAR_OK;
    error_describe("ulimit -l is %zu, but a card needs at least %zu for its buffers", limit / KIB,
                   LEAST_LIMIT / KIB);
    if (job->settings.debug)
        say("process %d: %s", job->rank, far_error_message());
    return FAR_ERR_UNSUPPORTED;
}

/* Pieces stay pinned, so they leave a quarter of the limit to new connections and to the host MPI.
 */
bool registration_is_affordable(size_t size)
{
    size_t pinned;
    size_t limit = binding_limit(&pinned);
    return pinned + size <= limit - limit / 4;
}

enum refusal { READ_ONLY, LIMITED, EXHAUSTED, IN_FILE, UNHOOKED };

/* No library says why it has refused. */
static enum refusal guess_refusal(struct range bytes)
{
    if (!word_is_writable(round_down(bytes.begin, sizeof(uint32_t))))
        return READ_ONLY;
    return binding_limit(&(size_t){0}) != SIZE_MAX ? LIMITED : EXHAUSTED;
}

static COLD void explain_refusal(far_job *job, struct range bytes, enum refusal cause)
{
    static const char *const causes[] = {
        [READ_ONLY] = "they are read-only",
        [LIMITED] = "ulimit -l is too low",
        [EXHAUSTED] = "the card has no key or no memory left",
        [IN_FILE] = "they are a shared mapping of a file",
        [UNHOOKED] = "an MPI that started after Farside has replaced the cache's hooks in libc"};
    if (job->settings.debug &&
        !(atomic_fetch_or(&job->network->refusals_explained, 1 << cause) & 1 << cause))
        say("process %d cannot register %zu bytes at %p, probably because %s; such transfers go in "
            "batches",
            job->rank, range_size(bytes), (void *)pointer_to(bytes.begin), causes[cause]);
}

void *registration_open_plainly(far_job *job, struct port_state *port_state, struct range bytes,
                                enum buffer_use use, struct remote_buffer *remote)
{
    void *handle;
    *remote = (struct remote_buffer){.size = range_size(bytes)};
    if (!port_state->port->is_tcp && transport_has_lost_hooks(job->network->transport))
        explain_refusal(job, bytes, UNHOOKED);
    else if ((use != PEERS_READ_AND_WRITE || registration_is_affordable(remote->size)) &&
             job->network->module->open_remote_buffer(port_state->port, pointer_to(bytes.begin),
                                                      remote->size, use, remote, &handle) == FAR_OK)
        return handle;
    else if (job->settings.debug)
        explain_refusal(job, bytes, guess_refusal(bytes));
    return NULL;
}

/* ---- The cache ---- */

/* The epoch changes when the pool gives back pages, and when a key is revoked. A library's cache
 * may give two registrations one key, which an idle one would then keep valid. */
static uint32_t current_epoch(const far_job *job)
{
    return backing_generation() + atomic_load(&job->network->revocations);
}

static void end(far_job *job, struct registration *registration)
{
    job->network->module->close_remote_buffer(registration->port_state->port, registration->handle);
    free(registration);
}

static struct registration *take_out(struct registration_cache *cache, struct link *item)
{
    struct registration *registration = CONTAINER_OF(item, struct registration, in_idle);
    list_remove(item);
    cache->count--;
    cache->size -= range_size(registration->bytes);
    return registration;
}

static void shed(far_job *job, struct registration_cache *cache, size_t most_bytes)
{
    LIST_EACH (item, &cache->idle) {
        if (cache->count <= MOST_IDLE && cache->size <= most_bytes)
            return;
        end(job, take_out(cache, item));
    }
}

void registrations_close_idle(far_job *job, struct port_state *port_state)
{
    shed(job, &port_state->cache, 0);
}

void registrations_expire(far_job *job, struct port_state *port_state)
{
    uint32_t epoch = current_epoch(job);
    if (port_state->cache.epoch != epoch)
        registrations_close_idle(job, port_state);
    port_state->cache.epoch = epoch;
}

static struct registration *find_idle(far_job *job, struct port_state *port_state,
                                      struct range bytes, enum buffer_use use)
{
    struct registration_cache *cache = &port_state->cache;
    struct registration *found = NULL;
    port_lock(port_state);
    registrations_expire(job, port_state);
    for (struct link *item = cache->idle.previous; !found && item != &cache->idle;) {
        const struct registration *idle = CONTAINER_OF(item, struct registration, in_idle);
        if (idle->bytes.begin <= bytes.begin && bytes.end <= idle->bytes.end &&
            (idle->use == use || idle->use == OWN_READS_AND_WRITES))
            found = take_out(cache, item);
        else
            item = item->previous;
    }
    /* The ports together take at most a quarter of the limit. */
    if (!found)
        cache->most_bytes = min_size(MOST_IDLE_BYTES, binding_limit(&(size_t){0}) / 4 / MAX_PORTS);
    port_unlock(port_state);
    return found;
}

/* ---- Opening and closing ---- */

struct registration *registration_open(far_job *job, struct port_state *port_state,
                                       struct range bytes, enum buffer_use use,
                                       struct remote_buffer *remote)
{
    struct registration made = {
        .port_state = port_state, .bytes = bytes, .use = use, .keeping = KEPT_BY_LIBRARY};
    struct range pages = range_around(bytes, page_size());
    bool is_pooled = pool_holds(pointer_to(pages.begin), range_size(pages));
    if (is_pooled && (use == OWN_READS || use == OWN_READS_AND_WRITES)) {
        struct registration *idle = find_idle(job, port_state, bytes, use);
        if (idle)
            return idle;
        made.keeping = KEPT_HERE;
        made.bytes = pages;
        made.epoch = current_epoch(job);
    } else if (use == PEERS_READ_AND_WRITE ||
               (!is_pooled && !port_state->port->is_tcp && !pages_are_anonymous(pages))) {
        made.keeping = KEPT_NOWHERE;
        /* A card's write dirties no page, so msync would miss it. */
        if (use != PEER_READS && use != OWN_READS && !is_pooled &&
            mappings_may_write_through(pages)) {
            explain_refusal(job, bytes, IN_FILE);
            return NULL;
        }
    }
    struct registration *registration = malloc(sizeof made);
    if (!registration)
        return NULL;
    struct remote_buffer unused;
    port_lock(port_state);
    made.handle =
        registration_open_plainly(job, port_state, made.bytes, use, remote ? remote : &unused);
    port_unlock(port_state);
    if (made.handle)
        return memcpy(registration, &made, sizeof made);
    free(registration);
    return NULL;
}

void registration_close(far_job *job, struct registration *registration)
{
    struct port_state *port_state = registration->port_state;
    struct registration_cache *cache = &port_state->cache;
    if (registration->keeping == KEPT_NOWHERE)
        pages_evict_from_caches(registration->bytes);
    port_lock(port_state);
    registrations_expire(job, port_state);
    if (registration->keeping == KEPT_HERE && registration->epoch == cache->epoch &&
        range_size(registration->bytes) <= cache->most_bytes) {
        list_append(&cache->idle, &registration->in_idle);
        cache->count++;
        cache->size += range_size(registration->bytes);
        shed(job, cache, cache->most_bytes);
    } else {
        end(job, registration);
    }
    port_unlock(port_state);
}

void registration_revoke(far_job *job, struct registration *registration)
{
    struct network *network = job->network;
    registration->keeping = KEPT_NOWHERE;
    registration_close(job, registration);
    atomic_fetch_add(&network->revocations, 1);
    for (int i = 0; i < atomic_load(&network->port_count); i++) {
        port_lock(&network->ports[i]);
        registrations_expire(job, &network->ports[i]);
        port_unlock(&network->ports[i]);
    }
}
