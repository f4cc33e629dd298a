/* The proxy thread, of which a process has one, and the regions that it serves. */
#include "gpu/proxy.h"

#include "base/signals.h"
#include "gpu/kernel_ring.h"
#include "gpu/stream.h"
#include <sched.h>
#include <stdlib.h>

#define POLL_FOR (200 * MICROSECOND)
#define POLL_PAUSE (50 * MICROSECOND)
/* Kernels that do their own atomics use the ring only to hear of a death, or to end the job. */
#define IDLE_RING_PERIOD (20 * MILLISECOND)

static struct {
    pthread_mutex_t round_lock; /* held for each round; guards `regions` */
    struct link regions;
    _Atomic int lock_waiters; /* threads that wait for `round_lock`; the proxy pauses for them */
    pthread_mutex_t messages_lock; /* guards each region's message */
    struct eventcount eventcount;
    pid_t process; /* zero until it is started */
    _Atomic bool is_stopping;
} proxy = {.round_lock = PTHREAD_MUTEX_INITIALIZER,
           .regions = {&proxy.regions, &proxy.regions},
           .messages_lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns how many operations it ran, and says whether there is anything to poll. */
static int make_round(bool *is_wanted, bool *has_ring, bool *is_oversubscribed)
{
    int ran = 0;
    pthread_mutex_lock(&proxy.round_lock);
    if (!atomic_load(&proxy.is_stopping)) {
        ran = streams_serve(is_wanted);
        LIST_EACH (item, &proxy.regions) {
            struct proxy_region *served = CONTAINER_OF(item, struct proxy_region, in_proxy);
            *is_oversubscribed = *is_oversubscribed || served->region->job->peers.oversubscribed;
            if (atomic_load(&served->ring)) {
                *has_ring = true;
                *is_wanted = *is_wanted || !served->region->has_gpu_atomics;
                ran += kernel_ring_serve(served);
            }
        }
    }
    pthread_mutex_unlock(&proxy.round_lock);
    return ran;
}

static void *run(void *argument)
{
    ask_for_any_core();
    pthread_setname_np(pthread_self(), "farside-proxy");
    this_thread.is_proxy = true;
    uint32_t armed = 0;
    for (int64_t worked_ns = 0; !atomic_load(&proxy.is_stopping);) {
        bool is_wanted = false;
        bool has_ring = false;
        bool is_oversubscribed = false;
        if (make_round(&is_wanted, &has_ring, &is_oversubscribed) > 0)
            worked_ns = clock_ns();
        if (is_wanted) {
            if (atomic_load(&proxy.lock_waiters) > 0 || clock_ns() - worked_ns > POLL_FOR)
                sleep_for(POLL_PAUSE);
            else if (is_oversubscribed)
                sched_yield();
        } else if (!armed) {
            /* one more round follows before the sleep */
            armed = eventcount_prepare(&proxy.eventcount);
        } else {
            eventcount_wait(&proxy.eventcount, armed, has_ring ? IDLE_RING_PERIOD : -1);
            armed = 0;
            worked_ns = clock_ns();
        }
    }
    return argument;
}

void proxy_wake(void)
{
    order_doorbell();
    eventcount_signal(&proxy.eventcount);
}

/* CUDA's own exit handler, which runs after this one, unmaps the memory that the proxy polls. */
static void stop_at_exit(void)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    atomic_store(&proxy.is_stopping, true);
    if (proxy.process == getpid() && pthread_mutex_timedlock(&proxy.round_lock, &limit) == 0)
        pthread_mutex_unlock(&proxy.round_lock);
}

static int start(void)
{
    if (!start_without_signals(run, NULL))
        return fail_errno("cannot start the proxy thread");
    proxy.process = getpid();
    atexit(stop_at_exit);
    return FAR_OK;
}

static void lock_rounds(void)
{
    atomic_fetch_add(&proxy.lock_waiters, 1);
    pthread_mutex_lock(&proxy.round_lock);
    atomic_fetch_sub(&proxy.lock_waiters, 1);
}

static int open_locked(far_region *region)
{
    if (proxy.process == 0)
        TRY(start());
    struct proxy_region *served = calloc(1, sizeof *served);
    if (!served)
        return fail_memory("the proxy's record of a region");
    served->region = region;
    list_append(&proxy.regions, &served->in_proxy);
    atomic_store(&region->proxy, served);
    return FAR_OK;
}

int proxy_open(far_region *region, struct proxy_region **served)
{
    int status = FAR_OK;
    if (!atomic_load(&region->proxy)) {
        lock_rounds();
        status = atomic_load(&region->proxy) ? FAR_OK : open_locked(region);
        pthread_mutex_unlock(&proxy.round_lock);
    }
    *served = atomic_load(&region->proxy);
    return status;
}

int proxy_record_failure(struct proxy_region *served, int status)
{
    if (status == FAR_OK)
        return FAR_OK;
    pthread_mutex_lock(&proxy.messages_lock);
    if (atomic_compare_exchange_strong(&served->failure, &(int){FAR_OK}, status))
        snprintf(served->message, sizeof served->message, "%s", far_error_message());
    pthread_mutex_unlock(&proxy.messages_lock);
    return status;
}

static int take_failure(struct proxy_region *served)
{
    pthread_mutex_lock(&proxy.messages_lock);
    int status = atomic_exchange(&served->failure, FAR_OK);
    if (status != FAR_OK)
        error_describe("an operation of a stream or a kernel failed: %s", served->message);
    pthread_mutex_unlock(&proxy.messages_lock);
    return status;
}

int proxy_flush(struct proxy_region *served)
{
    if (atomic_load(&served->ring))
        TRY(kernel_ring_await(served));
    return take_failure(served);
}

void proxy_abandon(far_region *region)
{
    if (!atomic_load(&region->proxy))
        return;
    lock_rounds();
    streams_abandon(region);
    pthread_mutex_unlock(&proxy.round_lock);
}

int proxy_close(far_region *region)
{
    struct proxy_region *served = atomic_load(&region->proxy);
    if (!served)
        return FAR_OK;
    int status = atomic_load(&served->ring) ? kernel_ring_await(served) : FAR_OK;
    lock_rounds();
    streams_abandon(region);
    list_remove(&served->in_proxy);
    pthread_mutex_unlock(&proxy.round_lock);
    status = status == FAR_OK ? take_failure(served) : status;
    kernel_ring_free(atomic_load(&served->ring));
    atomic_store(&region->proxy, NULL);
    free(served);
    return status;
}
