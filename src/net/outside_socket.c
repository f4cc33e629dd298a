/* Making, tuning and closing the sockets to outsiders. */
#include "net/outside_socket.h"

#include "base/allocate.h"
#include "base/socket.h"
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

/* The kernel doubles this, after limiting it to net.core.wmem_max. */
enum { LOCAL_BUFFER = 512 * KIB };
enum { LONGEST_KEEPALIVE = 32767, KEEPALIVES_PER_TIMEOUT = 4 };

/* An _Atomic bool for each descriptor. It has no lock, which a fork would have to wait for. So a
 * child that is forked just as a socket is made may keep that one. */
static struct sparse open_sockets;

static void close_in_child(void)
{
    SPARSE_EACH (socket, &open_sockets)
        if (atomic_exchange((_Atomic bool *)sparse_find(&open_sockets, socket), false))
            close(socket);
}

static void watch_forks(void)
{
    sparse_init(&open_sockets, INT_MAX, sizeof(_Atomic bool));
    pthread_atfork(NULL, NULL, close_in_child);
}

int socket_keep_from_children(int socket)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (socket >= 0) {
        pthread_once(&once, watch_forks);
        atomic_store((_Atomic bool *)sparse_get(&open_sockets, socket, allocate_or_wait), true);
    }
    return socket;
}

int socket_make(int family)
{
    int made;
    do
        made = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (made < 0 && errno == EMFILE && raise_descriptor_limit());
    return socket_keep_from_children(made);
}

int socket_accept(int listener)
{
    int made;
    do
        made = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    while (made < 0 && errno == EMFILE && raise_descriptor_limit());
    return socket_keep_from_children(made);
}

void socket_close(int socket)
{
    if (socket < 0)
        return;
    atomic_store((_Atomic bool *)sparse_find(&open_sockets, socket), false);
    close(socket);
}

static void set(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

void socket_tune(const far_job *job, int socket, bool is_local)
{
    int seconds = job->settings.timeout;
    if (is_local) {
        set(socket, SOL_SOCKET, SO_SNDBUF, LOCAL_BUFFER);
    } else if (seconds > 0 && seconds <= INT_MAX / 1000) {
        int interval =
            (int)min_size((size_t)seconds / KEEPALIVES_PER_TIMEOUT + 1, LONGEST_KEEPALIVE);
        set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
        set(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
        set(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
        set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
    }
}
