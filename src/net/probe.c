/* The probes' two sockets, and the thread that answers on one of them. */
#include "net/probe.h"

#include "base/allocate.h"
#include "memory/quiesce.h"
#include "transport/ip.h"
#include <errno.h>
#include <ifaddrs.h>
#include <linux/errqueue.h>
#include <net/if.h>
#include <poll.h>

enum { TRIAL_PROBES = 10, TRIAL_PROBE_MS = 50 };

struct contact {
    uint64_t token; /* random; a probe without it gets no answer */
    union ip_address address;
};

/* A probe comes back with its answer filled in, or quoted in an ICMP refusal. */
struct datagram {
    uint64_t token;
    uint32_t from, to;
    struct probe_answer answer;
};

struct probe {
    struct link in_process;
    far_job *job;
    probe_answer_fn *answer;
    int answering, asking; /* sockets */
    pthread_t thread;
    bool has_thread, believes_refusals;
    _Atomic bool stopping;
    struct contact own, *contacts;
};

/* ---- A forked child would keep the answering socket open, and so hide its parent's death ---- */

static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;
static struct link probes = {&probes, &probes};

static void lock_probes(void)
{
    pthread_mutex_lock(&forking);
}

static void unlock_probes(void)
{
    pthread_mutex_unlock(&forking);
}

static void close_in_child(void)
{
    LIST_EACH (item, &probes) {
        struct probe *probe = CONTAINER_OF(item, struct probe, in_process);
        close(probe->answering);
        probe->answering = -1;
        list_remove(item);
    }
    unlock_probes();
}

static void watch_forks(void)
{
    pthread_atfork(lock_probes, unlock_probes, close_in_child);
}

/* ---- Answering ---- */

static void *answer_probes(void *argument)
{
    struct probe *probe = argument;
    pthread_setname_np(pthread_self(), "farside-probe");
    while (!atomic_load(&probe->stopping)) {
        struct datagram datagram;
        union ip_address asker;
        socklen_t length = sizeof asker;
        ssize_t size =
            recvfrom(probe->answering, &datagram, sizeof datagram, 0, &asker.any, &length);
        if (size < 0 && errno != EINTR)
            break;
        if (size == sizeof datagram && datagram.token == probe->own.token &&
            datagram.from < (uint32_t)probe->job->size) {
            probe->answer(probe->job, (int)datagram.from, &datagram.answer);
            sendto(probe->answering, &datagram, sizeof datagram, MSG_DONTWAIT, &asker.any, length);
        }
    }
    return NULL;
}

/* ---- Asking ---- */

void probe_send(struct probe *probe, int process)
{
    const struct contact *contact = &probe->contacts[process];
    struct datagram datagram;
    memset(&datagram, 0, sizeof datagram);
    datagram.token = contact->token;
    datagram.from = (uint32_t)probe->job->rank;
    datagram.to = (uint32_t)process;
    /* The refusal of an earlier probe fails the next sendto, whatever its destination. */
    for (int attempt = 0; attempt < 2; attempt++)
        if (sendto(probe->asking, &datagram, sizeof datagram, MSG_DONTWAIT, &contact->address.any,
                   ip_size(&contact->address.any)) >= 0)
            return;
}

/* Returns the size of an undelivered probe, or -1 if there is none. */
static ssize_t receive_error(int asking, struct datagram *datagram, bool *is_refusal)
{
    _Alignas(struct cmsghdr) char
        control[CMSG_SPACE(sizeof(struct sock_extended_err) + sizeof(union ip_address))];
    struct msghdr message = {.msg_iov = &(struct iovec){datagram, sizeof *datagram},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct sock_extended_err error = {0};
    ssize_t size = recvmsg(asking, &message, MSG_ERRQUEUE | MSG_DONTWAIT);
    if (size >= 0 && CMSG_FIRSTHDR(&message))
        memcpy(&error, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof error);
    *is_refusal = error.ee_errno == ECONNREFUSED;
    return size;
}

enum probe_outcome probe_receive(struct probe *probe, int *process, struct probe_answer *answer)
{
    for (;;) {
        struct datagram datagram;
        bool is_refusal;
        ssize_t size = receive_error(probe->asking, &datagram, &is_refusal);
        bool is_answer = size < 0;
        if (is_answer && (size = recv(probe->asking, &datagram, sizeof datagram, MSG_DONTWAIT)) < 0)
            return PROBE_NOTHING;
        if (size == sizeof datagram && datagram.to < (uint32_t)probe->job->size &&
            datagram.token == probe->contacts[datagram.to].token &&
            (is_answer || (is_refusal && probe->believes_refusals))) {
            *process = (int)datagram.to;
            *answer = datagram.answer;
            return is_answer ? PROBE_ANSWERED : PROBE_REFUSED;
        }
    }
}

/* ---- Opening and closing ---- */

/* Rates an interface for probes, or returns zero if it is unusable. The transport's own is best. */
static int score(const struct ifaddrs *interface, const far_job *job)
{
    const union ip_address *address = (const void *)interface->ifa_addr;
    const char *device = job->network->ports[0].port->device;
    const char *slash = strchr(device, '/');
    if (!address || !(interface->ifa_flags & IFF_UP))
        return 0;
    int points = address->any.sa_family == AF_INET ? 2
                 : address->any.sa_family == AF_INET6
                     ? !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr)
                     : 0;
    if (strcmp(interface->ifa_name, slash ? slash + 1 : device) == 0)
        return 4 * points;
    return job->peers.on_one_host == ((interface->ifa_flags & IFF_LOOPBACK) != 0) ? points : 0;
}

static bool choose_address(const far_job *job, union ip_address *address)
{
    struct ifaddrs *all;
    int best = 0;
    if (getifaddrs(&all) != 0)
        return false;
    for (const struct ifaddrs *interface = all; interface; interface = interface->ifa_next)
        if (score(interface, job) > best) {
            best = score(interface, job);
            memcpy(address, interface->ifa_addr, ip_size(interface->ifa_addr));
        }
    freeifaddrs(all);
    return best > 0;
}

/* A host with no usable address runs without probes. */
static int start(struct probe *probe)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct sockaddr *address = &probe->own.address.any;
    if (!choose_address(probe->job, &probe->own.address))
        return FAR_OK;
    pthread_once(&once, watch_forks);
    lock_probes();
    probe->answering = socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    list_append(&probes, &probe->in_process);
    unlock_probes();
    probe->asking = socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_v4 = address->sa_family == AF_INET;
    socklen_t length = ip_size(address);
    if (probe->answering < 0 || probe->asking < 0 || bind(probe->asking, address, length) != 0 ||
        setsockopt(probe->asking, is_v4 ? IPPROTO_IP : IPPROTO_IPV6,
                   is_v4 ? IP_RECVERR : IPV6_RECVERR, &(int){1}, sizeof(int)) != 0 ||
        bind(probe->answering, address, length) != 0 ||
        getsockname(probe->answering, address, &length) != 0 ||
        getentropy(&probe->own.token, sizeof probe->own.token) != 0)
        return fail_errno("cannot make the sockets for probing other nodes");
    TRY(thread_start(&probe->thread, answer_probes, probe));
    probe->has_thread = true;
    return FAR_OK;
}

static bool answers_at_once(struct probe *probe, int process)
{
    struct probe_answer answer;
    for (int i = 0; probe->has_thread && i < TRIAL_PROBES; i++) {
        probe_send(probe, process);
        poll(&(struct pollfd){.fd = probe->asking, .events = POLLIN}, 1, TRIAL_PROBE_MS);
        if (probe_receive(probe, &process, &answer) == PROBE_ANSWERED)
            return true;
    }
    return false;
}

/* Collective. A firewall or a wrong address also causes refusals, so a refusal means a death only
 * if every node has been seen to answer another. */
static int try_out(struct probe *probe, struct boot *boot)
{
    const far_job *job = probe->job;
    int next = (job->rank + 1) % job->size;
    char is_reached = is_neighbour(&job->peers, next) || answers_at_once(probe, next) ? 1 : 0;
    char *all = allocate_or_wait((size_t)job->size);
    int status = boot->allgather(boot, &is_reached, all, sizeof is_reached);
    probe->believes_refusals = status == FAR_OK && !memchr(all, 0, (size_t)job->size);
    free(all);
    if (!probe->believes_refusals && job->settings.debug && job->rank == 0)
        say("UDP does not pass between all nodes, so a death may take FARSIDE_TIMEOUT to show");
    return status;
}

int probe_open(far_job *job, struct boot *boot, probe_answer_fn *answer, struct probe **made)
{
    struct probe *probe = *made = allocate_zeroed(sizeof *probe);
    list_init(&probe->in_process);
    probe->job = job;
    probe->answer = answer;
    probe->answering = probe->asking = -1;
    probe->contacts = allocate_or_wait((size_t)job->size * sizeof *probe->contacts);
    int status = start(probe);
    TRY(boot->allgather(boot, &probe->own, probe->contacts, sizeof probe->own));
    return first_failure_of(try_out(probe, boot), status);
}

void probe_close(struct probe *probe)
{
    if (!probe)
        return;
    if (probe->has_thread) {
        quiesce_count_agent(-1);
        atomic_store(&probe->stopping, true);
        shutdown(probe->answering, SHUT_RD); /* it wakes the reader, though it returns an error */
        pthread_join(probe->thread, NULL);
    }
    lock_probes();
    list_remove(&probe->in_process);
    if (probe->answering >= 0)
        close(probe->answering);
    unlock_probes();
    if (probe->asking >= 0)
        close(probe->asking);
    free(probe->contacts);
    free(probe);
}
