/* Lets an MPI start after Farside under Slurm, whose PMI-1 server never answers a second init. */
#include "boot/pmi_client.h"

#include "base/error.h"
#include "base/signals.h"
#include "base/text.h"
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MPI, LAUNCHER, ENDS };
enum { TEXT_SIZE = 4096 };

static struct pollfd ends[ENDS];

static bool receive_from(int end, char text[TEXT_SIZE])
{
    ssize_t received = recv(ends[end].fd, text, TEXT_SIZE - 1, 0);
    text[received > 0 ? received : 0] = '\0';
    return received > 0;
}

static bool send_to(int end, const char *text)
{
    return send(ends[end].fd, text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text);
}

static bool pass_one(bool *reply_is_due)
{
    char text[TEXT_SIZE];
    if (poll(ends, *reply_is_due ? ENDS : 1, -1) < 0)
        return true;
    int from = ends[MPI].revents ? MPI : LAUNCHER;
    if (!receive_from(from, text))
        return false;
    if (from == MPI && starts_with(text, "cmd=init "))
        return send_to(MPI, starts_with(text, "cmd=init pmi_version=1 ")
                                ? "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n"
                                : "cmd=response_to_init rc=1 pmi_version=1 pmi_subversion=1\n");
    *reply_is_due = from == MPI || !strchr(text, '\n');
    return send_to(from == MPI ? LAUNCHER : MPI, text);
}

static void *relay(void *unused)
{
    bool reply_is_due = false;
    while (pass_one(&reply_is_due))
        continue;
    close(ends[MPI].fd);
    return unused;
}

int pmi_relay_start(int inherited, int connection)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return fail_errno("cannot share the launcher's connection with MPI");
    ends[MPI] = (struct pollfd){.fd = pair[0], .events = POLLIN};
    ends[LAUNCHER] = (struct pollfd){.fd = connection, .events = POLLIN};

    bool started = start_without_signals(relay, NULL);
    if (started)
        dup3(pair[1], inherited, O_CLOEXEC);
    else
        close(pair[0]);
    close(pair[1]);
    return started ? FAR_OK : fail(FAR_ERR_SYSTEM, "cannot start a thread (see ulimit -u)");
}
