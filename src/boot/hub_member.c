/* A member's side of joining by a unique id. */
#include "boot/hub.h"

#include "base/error.h"
#include "base/socket.h"
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum { CONNECTING_S = 5, MOST_ATTEMPTS = 5 };

void hub_set_patience(int connection, int seconds)
{
    struct timeval limit = {.tv_sec = seconds};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(connection, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* A signal interrupts a connect that has a time-out, and calling it again resumes the attempt. */
static bool is_connected(int connection, const void *address, socklen_t length)
{
    return TEMP_FAILURE_RETRY(connect(connection, address, length)) == 0 || errno == EISCONN;
}

/* Returns the connection, or -1 unless the hub answers at that address. */
static int reach(const struct hub_id *id, int family, const void *address, socklen_t length)
{
    uint64_t greeting;
    int connection = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return -1;
    hub_set_patience(connection, CONNECTING_S);
    if (is_connected(connection, address, length) &&
        socket_receive(connection, &greeting, sizeof greeting) && greeting == id->greeting)
        return connection;
    close(connection);
    return -1;
}

static int find_hub(const struct hub_id *id)
{
    struct sockaddr_un local;
    socklen_t length = local_socket_address(id->socket_name, &local);
    int connection = reach(id, AF_UNIX, &local, length);
    for (size_t i = 0; connection < 0 && i < id->address_count; i++) {
        struct sockaddr_in remote = {
            .sin_family = AF_INET, .sin_port = id->port, .sin_addr = {id->addresses[i]}};
        connection = reach(id, AF_INET, &remote, sizeof remote);
    }
    return connection;
}

static int allgather(const void *mine, void *all, size_t size, void *argument)
{
    const struct hub_member *member = argument;
    return !(socket_send(member->connection, &(uint64_t){size}, sizeof(uint64_t)) &&
             socket_send(member->connection, mine, size) &&
             socket_receive(member->connection, all, size * (size_t)member->size));
}

int hub_connect(struct hub_member *member, const struct hub_id *id, int rank, int size,
                far_job_options *options)
{
    *member = (struct hub_member){-1, size};
    if (rank < 0 || rank >= size)
        return fail(FAR_ERR_ARGUMENT, "rank %d is not one of %d processes", rank, size);
    if (id->socket_name == 0 || id->address_count > HUB_ADDRESSES)
        return fail(FAR_ERR_ARGUMENT, "the unique id is empty or damaged");
    struct hub_request request = {{id->secret[0], id->secret[1]}, rank, size};
    struct hub_verdict verdict;
    /* The hub drops a member whose request comes late, as it may on an oversubscribed host. */
    for (int attempts = 1;; attempts++) {
        member->connection = find_hub(id);
        if (member->connection < 0)
            return fail(FAR_ERR_SYSTEM, "the process that made the unique id cannot be reached, or "
                                        "the id has been used already");
        hub_set_patience(member->connection, 0);
        if (socket_send(member->connection, &request, sizeof request) &&
            socket_receive(member->connection, &verdict, sizeof verdict))
            break;
        if (attempts == MOST_ATTEMPTS)
            return fail_errno("the process that made the unique id does not admit this one");
        close(member->connection);
    }
    if (verdict.complaint[0])
        return fail(FAR_ERR_PEER, "%.*s", (int)sizeof verdict.complaint, verdict.complaint);
    options->rank = rank;
    options->size = size;
    options->allgather = allgather;
    options->allgather_argument = member;
    return FAR_OK;
}
