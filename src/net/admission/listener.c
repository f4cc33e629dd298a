/* Listening for clients, and the listener's side of the handshake. */
#include "net/admission/listener.h"

#include "base/socket.h"
#include "core/region.h"
#include "net/admission/handshake.h"
#include "net/outside.h"
#include "net/outside_socket.h"
#include <sys/epoll.h>

/* These bound what strangers can hold: connections that have not yet shown a key. */
enum { MOST_CALLERS = 128 };
#define LONGEST_HELLO (10 * SECOND)
#define BETWEEN_LOOKS MILLISECOND
#define PAUSE_WITHOUT_DESCRIPTORS (50 * MILLISECOND)
enum { STEPS_AT_ONCE = 16 };

struct publication {
    struct link in_listener;
    far_region *region;
    uint8_t key[DESCRIPTOR_KEY_SIZE];
};

/* A socket in the listener's epoll set: one that listens, or a caller's, whose hello is awaited. */
struct watched {
    struct link in_callers;
    int socket;
    bool listens, is_local;
    int64_t deadline_ns;
    size_t received;
    struct hello hello;
};

struct listener {
    struct descriptor common; /* all but the key */
    int epoll;
    struct watched on_interface, on_loopback, locally;
    struct link publications;
    /* Only the agent uses the rest. */
    struct link callers; /* the oldest is first */
    int caller_count;
    int64_t looked_ns, paused_until_ns;
};

static struct listener *listener_of(const far_job *job)
{
    const struct outside *outside = outside_of(job);
    return outside ? atomic_load(&outside->listener) : NULL;
}

static bool watch(const struct listener *listener, struct watched *watched)
{
    return epoll_ctl(listener->epoll, EPOLL_CTL_ADD, watched->socket,
                     &(struct epoll_event){.events = EPOLLIN, .data.ptr = watched}) == 0;
}

/* ---- Admitting ---- */

/* Returns the caller's socket. */
static int take_out(struct listener *listener, struct watched *caller)
{
    int socket = caller->socket;
    epoll_ctl(listener->epoll, EPOLL_CTL_DEL, socket, NULL);
    list_remove(&caller->in_callers);
    listener->caller_count--;
    free(caller);
    return socket;
}

/* The time that this takes does not tell how much of a key is right. */
static far_region *find_by_key(const struct listener *listener, const uint8_t *key)
{
    LIST_EACH (item, &listener->publications) {
        const struct publication *publication = CONTAINER_OF(item, struct publication, in_listener);
        volatile uint8_t difference = 0;
        for (size_t i = 0; i < DESCRIPTOR_KEY_SIZE; i++)
            difference |= publication->key[i] ^ key[i];
        if (difference == 0)
            return publication->region;
    }
    return NULL;
}

static struct welcome admit(far_job *job, const struct hello *hello, int socket)
{
    const struct listener *listener = listener_of(job);
    if (hello->protocol != OUTSIDE_PROTOCOL)
        return (struct welcome){.verdict = OTHER_PROTOCOL};
    if (hello->listener != listener->common.listener)
        return (struct welcome){.verdict = OTHER_LISTENER};
    far_region *region = find_by_key(listener, hello->key);
    struct outsider *client;
    if (!region)
        return (struct welcome){.verdict = UNKNOWN_KEY};
    if (outsider_add(job, socket, region, true, &client) != FAR_OK)
        return (struct welcome){.verdict = NO_ROOM};
    const struct region_part *part = &region->own_part;
    return (struct welcome){.verdict = ADMITTED,
                            .misalignment = part->misalignment,
                            .region = (uint16_t)region->id,
                            .size = part->size,
                            .takes_notifications = part->takes_notifications,
                            .is_device = part->is_device,
                            .is_read_only = part->is_read_only,
                            .locks_atomics = region->locks_atomics,
                            .has_exclusive_atomics = region_has_exclusive_atomics(region)};
}

static void hear(far_job *job, struct listener *listener, struct watched *caller)
{
    ssize_t size = recv(caller->socket, (char *)&caller->hello + caller->received,
                        sizeof caller->hello - caller->received, 0);
    if (size > 0 ? (caller->received += (size_t)size) < sizeof caller->hello
                 : size < 0 && errno == EAGAIN)
        return;
    struct hello hello = caller->hello;
    socket_tune(job, caller->socket, caller->is_local);
    int socket = take_out(listener, caller);
    if (size <= 0 || memcmp(hello.magic, HELLO_MAGIC, sizeof hello.magic) != 0) {
        socket_close(socket);
        return;
    }
    /* The lock orders this with a withdrawal, and keeps an admitted client's socket open. */
    pthread_mutex_lock(&outside_of(job)->lock);
    struct welcome welcome = admit(job, &hello, socket);
    memcpy(welcome.magic, WELCOME_MAGIC, sizeof welcome.magic);
    if (!socket_send(socket, &welcome, sizeof welcome))
        shutdown(socket, SHUT_RDWR);
    pthread_mutex_unlock(&outside_of(job)->lock);
    if (welcome.verdict != ADMITTED)
        socket_close(socket);
}

static void accept_caller(far_job *job, struct listener *listener, const struct watched *listening)
{
    int socket = socket_accept(listening->socket);
    if (socket < 0) {
        /* The socket stays readable, so the agent would spin. */
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
            listener->paused_until_ns = listener->looked_ns + PAUSE_WITHOUT_DESCRIPTORS;
        return;
    }
    struct watched *caller = allocate_or_wait(sizeof *caller);
    *caller = (struct watched){.socket = socket,
                               .is_local = listening->is_local,
                               .deadline_ns = listener->looked_ns + LONGEST_HELLO};
    list_append(&listener->callers, &caller->in_callers);
    listener->caller_count++;
    if (watch(listener, caller))
        hear(job, listener, caller);
    else
        socket_close(take_out(listener, caller));
}

static void drop_callers(struct listener *listener, int most)
{
    LIST_EACH (item, &listener->callers) {
        struct watched *caller = CONTAINER_OF(item, struct watched, in_callers);
        if (listener->caller_count <= most && caller->deadline_ns > listener->looked_ns)
            return;
        socket_close(take_out(listener, caller));
    }
}

int listener_watch(const far_job *job, int64_t *ns)
{
    const struct listener *listener = listener_of(job);
    if (!listener || listener->paused_until_ns <= listener->looked_ns)
        return listener ? listener->epoll : -1;
    *ns = *ns < PAUSE_WITHOUT_DESCRIPTORS ? *ns : PAUSE_WITHOUT_DESCRIPTORS;
    return -1;
}

void listener_serve(far_job *job, int64_t now_ns, bool is_ready)
{
    struct listener *listener = listener_of(job);
    if (!listener || (!is_ready && now_ns - listener->looked_ns < BETWEEN_LOOKS))
        return;
    listener->looked_ns = now_ns;
    struct epoll_event events[STEPS_AT_ONCE];
    int count = epoll_wait(listener->epoll, events, STEPS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct watched *ready = events[i].data.ptr;
        if (ready->listens)
            accept_caller(job, listener, ready);
        else
            hear(job, listener, ready);
    }
    drop_callers(listener, MOST_CALLERS);
}

/* ---- Opening and closing ---- */

static void free_listener(struct listener *listener)
{
    drop_callers(listener, 0);
    LIST_EACH (item, &listener->publications)
        free(CONTAINER_OF(item, struct publication, in_listener));
    socket_close(listener->on_interface.socket);
    socket_close(listener->on_loopback.socket);
    socket_close(listener->locally.socket);
    if (listener->epoll >= 0)
        close(listener->epoll);
    free(listener);
}

static bool listen_at(const struct listener *listener, struct watched *watched,
                      const struct sockaddr *address, socklen_t size)
{
    watched->socket = socket_make(address->sa_family);
    return watched->socket >= 0 && bind(watched->socket, address, size) == 0 &&
           listen(watched->socket, SOMAXCONN) == 0 && watch(listener, watched);
}

static bool listen_locally(struct listener *listener)
{
    struct sockaddr_un address;
    socklen_t size = local_socket_address(listener->common.listener, &address);
    return listen_at(listener, &listener->locally, (struct sockaddr *)&address, size);
}

/* If this fails, as it does while loopback is down, the host's own processes use the interface. */
static void listen_on_loopback(struct listener *listener)
{
    union ip_address address = loopback_address(0);
    socklen_t size = sizeof address.v4;
    if (listen_at(listener, &listener->on_loopback, &address.any, size) &&
        getsockname(listener->on_loopback.socket, &address.any, &size) == 0)
        listener->common.loopback_port = address.v4.sin_port;
}

/* The interface is the one that a job between hosts would take, or loopback if there is no other.
 */
static int listen_on_interface(const far_job *job, struct listener *listener)
{
    const struct network *network = atomic_load(&job->outside);
    struct port_request request = network->request;
    int socket = network->module->listen(&request, &listener->common.address);
    request.loopback_only = true;
    if (socket < 0 && !request.interface)
        socket = network->module->listen(&request, &listener->common.address);
    listener->on_interface.socket = socket_keep_from_children(socket);
    return socket < 0 ? socket : FAR_OK;
}

static int start_listening(const far_job *job, struct listener *listener)
{
    struct descriptor *common = &listener->common;
    TRY(descriptor_find_host(&common->host));
    TRY(listen_on_interface(job, listener));
    listener->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (listener->epoll < 0 || getentropy(&common->listener, sizeof common->listener) != 0 ||
        !watch(listener, &listener->on_interface) ||
        (socket_may_be_local(job) && !listen_locally(listener)))
        return fail_errno("cannot listen for connections to a region");
    if (!is_loopback_address(&common->address))
        listen_on_loopback(listener);
    return FAR_OK;
}

static int open_listener(far_job *job)
{
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return fail_memory("a listener");
    *listener = (struct listener){.epoll = -1,
                                  .on_interface = {.socket = -1, .listens = true},
                                  .on_loopback = {.socket = -1, .listens = true},
                                  .locally = {.socket = -1, .listens = true, .is_local = true}};
    list_init(&listener->publications);
    list_init(&listener->callers);
    int status = start_listening(job, listener);
    if (status != FAR_OK) {
        free_listener(listener);
        return status;
    }
    atomic_store(&outside_of(job)->listener, listener);
    doorbell_wake_agent(&job->inbox->doorbell);
    return FAR_OK;
}

void listener_close(far_job *job)
{
    if (listener_of(job))
        free_listener(atomic_exchange(&outside_of(job)->listener, NULL));
}

/* ---- Publishing ---- */

static struct publication *find_by_region(const struct listener *listener, const far_region *region)
{
    LIST_EACH (item, &listener->publications) {
        struct publication *publication = CONTAINER_OF(item, struct publication, in_listener);
        if (publication->region == region)
            return publication;
    }
    return NULL;
}

static int publish_locked(far_region *region, struct descriptor *descriptor)
{
    if (!listener_of(region->job))
        TRY(open_listener(region->job));
    struct listener *listener = listener_of(region->job);
    struct publication *publication = find_by_region(listener, region);
    if (!publication) {
        struct publication made = {.region = region};
        if (getentropy(made.key, sizeof made.key) != 0)
            return fail_errno("cannot get random bytes");
        publication = malloc(sizeof made);
        if (!publication)
            return fail_memory("a publication");
        *publication = made;
        list_append(&listener->publications, &publication->in_listener);
    }
    *descriptor = listener->common;
    memcpy(descriptor->key, publication->key, sizeof descriptor->key);
    return FAR_OK;
}

int listener_publish(far_region *region, struct descriptor *descriptor)
{
    pthread_mutex_lock(&outside_of(region->job)->lock);
    int status = publish_locked(region, descriptor);
    pthread_mutex_unlock(&outside_of(region->job)->lock);
    return status;
}

void listener_withdraw(const far_region *region)
{
    const struct listener *listener = listener_of(region->job);
    if (!listener)
        return;
    pthread_mutex_lock(&outside_of(region->job)->lock);
    struct publication *publication = find_by_region(listener, region);
    if (publication)
        list_remove(&publication->in_listener);
    pthread_mutex_unlock(&outside_of(region->job)->lock);
    free(publication);
}
