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
    bool has_thread;
    /* A firewall or a wrong address also causes refusals. So a refusal means a death only if it
     * comes from a process that has answered before, or if probes pass throughout the job. */
    _Atomic bool believes_all;
    struct sparse has_answered;
    _Atomic bool stopping;
    uint64_t token;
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
        if (size == sizeof datagram && datagram.token == probe->token &&
            datagram.from < (uint32_t)probe->job->size) {
            probe->answer(probe->job, (int)datagram.from, &datagram.answer);
            sendto(probe->answering, &datagram, sizeof datagram, MSG_DONTWAIT, &asker.any, length);
        }
    }
    return NULL;
}

/* ---- Asking ---- */

/* The contact is of no kind while the process's entry is being fetched, or if it takes no probes.
 */
static struct contact contact_of(const struct probe *probe, int process)
{
    struct contact contact = {0};
    const void *entry = network_entry(probe->job, process);
    if (entry)
        memcpy(&contact, entry, contact_size(entry));
    return contact;
}

void probe_send(struct probe *probe, int process)
{
    struct contact contact = contact_of(probe, process);
    union ip_address to = {.v6 = {.sin6_family = contact.kind == CONTACT_IPV4 ? AF_INET : AF_INET6,
                                  .sin6_port = (in_port_t)contact.port}};
    if (contact.kind == CONTACT_IPV4)
        memcpy(&to.v4.sin_addr, contact.ip, sizeof to.v4.sin_addr);
    else if (contact.kind == CONTACT_IPV6)
        memcpy(&to.v6.sin6_addr, contact.ip, sizeof to.v6.sin6_addr);
    else
        return;
    struct datagram datagram;
    memset(&datagram, 0, sizeof datagram);
    datagram.token = contact.token;
    datagram.from = (uint32_t)probe->job->rank;
    datagram.to = (uint32_t)process;
    /* The refusal of an earlier probe fails the next sendto, whatever its destination. */
    for (int attempt = 0; attempt < 2; attempt++)
        if (sendto(probe->asking, &datagram, sizeof datagram, MSG_DONTWAIT, &to.any,
                   ip_size(&to.any)) >= 0)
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
        if (size != sizeof datagram || datagram.to >= (uint32_t)probe->job->size)
            continue;
        struct contact contact = contact_of(probe, (int)datagram.to);
        if (contact.kind == CONTACT_NONE || datagram.token != contact.token)
            continue;
        bool *has_answered = sparse_get(&probe->has_answered, (int)datagram.to, allocate_or_wait);
        *has_answered |= is_answer;
        if (is_answer || (is_refusal && (*has_answered || atomic_load(&probe->believes_all)))) {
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
static int start(struct probe *probe, struct contact *contact)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    union ip_address own = {0};
    struct sockaddr *address = &own.any;
    if (!choose_address(probe->job, &own))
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
        getentropy(&probe->token, sizeof probe->token) != 0)
        return fail_errno("cannot make the sockets for probing other nodes");
    contact->token = probe->token;
    contact->kind = is_v4 ? CONTACT_IPV4 : CONTACT_IPV6;
    contact->port = is_v4 ? own.v4.sin_port : own.v6.sin6_port;
    if (is_v4)
        memcpy(contact->ip, &own.v4.sin_addr, sizeof own.v4.sin_addr);
    else
        memcpy(contact->ip, &own.v6.sin6_addr, sizeof own.v6.sin6_addr);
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

bool probe_try_out(struct probe *probe)
{
    const far_job *job = probe->job;
    int next = (job->rank + 1) % job->size;
    if (job->peers.on_one_host)
        return answers_at_once(probe, job->rank);
    bool passes = is_neighbour(&job->peers, next) || answers_at_once(probe, next);
    if (!passes && job->settings.debug)
        say("UDP does not pass from process %d to %d, so a death may take FARSIDE_TIMEOUT to show",
            job->rank, next);
    return passes;
}

void probe_believe_refusals(struct probe *probe)
{
    atomic_store(&probe->believes_all, true);
}

int probe_open(far_job *job, probe_answer_fn *answer, struct contact *own, struct probe **made)
{
    struct probe *probe = *made = allocate_zeroed(sizeof *probe);
    list_init(&probe->in_process);
    probe->job = job;
    probe->answer = answer;
    probe->answering = probe->asking = -1;
    sparse_init(&probe->has_answered, job->size, sizeof(bool));
    return start(probe, own);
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
    sparse_free(&probe->has_answered);
    free(probe);
}
