/* The doorbell of an agent that also watches a network, and so must sleep in poll. It is a
 * datagram socket, which neighbours can ring by name, with no descriptor for each of them. */
#include "transport/shm/doorbell.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/socket.h"
#include <pthread.h>

/* The socket for sending wakeups. doorbell_listen creates it, and so does the first ring of a
 * neighbour that alone has connections outside the job. */
static _Atomic int ringer = -1;

static int make_ringer(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (ringer < 0)
        ringer = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    pthread_mutex_unlock(&lock);
    return ringer;
}

int doorbell_listen(struct doorbell *doorbell)
{
    uint64_t name;
    if (getentropy(&name, sizeof name) != 0)
        return fail_errno("cannot get random bytes");
    name |= 1;
    struct sockaddr_un address;
    socklen_t length = local_socket_address(name, &address);
    int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 && make_ringer() >= 0 &&
        bind(listener, (struct sockaddr *)&address, length) == 0) {
        doorbell->socket_name = name;
        return listener;
    }
    error_describe_errno("cannot make the agent's doorbell");
    if (listener >= 0)
        close(listener);
    return FAR_ERR_SYSTEM;
}

void doorbell_ring_socket(const struct doorbell *doorbell)
{
    struct sockaddr_un address;
    socklen_t length = local_socket_address(doorbell->socket_name, &address);
    int state = cancellation_disable();
    /* If the socket is full, a wakeup is already pending. After any other failure, the agent wakes
     * at its time-out. */
    sendto(ringer >= 0 ? ringer : make_ringer(), "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address,
           length);
    cancellation_restore(state);
}

void doorbell_hush(int listener)
{
    char ring;
    recv(listener, &ring, sizeof ring, 0);
}
