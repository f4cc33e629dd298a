/* Passing descriptors with SCM_RIGHTS, which needs no right to trace the other process. They go up
 * a tree, from each process to the first of its group and on to the first of all, and come down
 * again as a table. */
#include "memory/fd_exchange.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/socket.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_AT_ONCE = 250, PATIENCE_MS = 200 }; /* the kernel takes 253 in a message */

struct greeting {
    uint64_t secret, slot;
};

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(MOST_AT_ONCE * sizeof(int))];
};

static void close_keeping_errno(int descriptor)
{
    int cause = errno;
    if (descriptor >= 0)
        close(descriptor);
    errno = cause;
}

/* Marks each as -1, which is allowed on entry too. */
static void close_all(int *descriptors, int count)
{
    for (int i = 0; i < count; i++) {
        close_keeping_errno(descriptors[i]);
        descriptors[i] = -1;
    }
}

int fd_exchange_listen(uint64_t name)
{
    struct sockaddr_un address;
    socklen_t length = local_socket_address(name, &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, length) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return listener;
    close_keeping_errno(listener);
    return fail_errno("cannot open a socket to meet this node's processes");
}

/* -1, with errno, if it fails. */
static int connect_to(uint64_t name, int flags)
{
    struct sockaddr_un address;
    socklen_t length = local_socket_address(name, &address);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
    if (connection < 0 ||
        TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, length)) == 0)
        return connection;
    close_keeping_errno(connection);
    return -1;
}

static bool send_rights(int connection, struct greeting greeting, const int *descriptors,
                        size_t count)
{
    union rights rights = {.room = {0}};
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
    memcpy(CMSG_DATA(&rights.header), descriptors, count * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){&greeting, sizeof greeting},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    /* The sender's `ulimit -n` also bounds all that its user has in unread messages. */
    while (TEMP_FAILURE_RETRY(sendmsg(connection, &message, MSG_NOSIGNAL)) <= 0) {
        if (errno == ETOOMANYREFS)
            errno = EMFILE;
        if (errno != EMFILE || !raise_descriptor_limit())
            return false;
    }
    return true;
}

/* Returns false and sets errno unless all `count` descriptors arrive. Any that do are stored. */
static bool receive_rights(int connection, int flags, struct greeting *greeting, int *descriptors,
                           size_t count)
{
    union rights rights = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){greeting, sizeof *greeting},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(count * sizeof(int))};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(connection, &message, flags | MSG_CMSG_CLOEXEC));
    if (size < 0)
        return false;
    size_t arrived = 0;
    if (CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS)
        arrived = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(descriptors, CMSG_DATA(&rights.header), arrived * sizeof(int));
    errno = message.msg_flags & MSG_CTRUNC ? EMFILE : ECONNRESET;
    return arrived == count && (size_t)size == sizeof *greeting;
}

static int fail_with(const struct fd_exchange *exchange, int index)
{
    bool is_gone = errno == ECONNRESET || errno == ECONNREFUSED || errno == EPIPE;
    error_describe_errno("cannot exchange descriptors with process %d", exchange->processes[index]);
    return is_gone ? FAR_ERR_PEER : FAR_ERR_SYSTEM;
}

static int group_size(int count)
{
    return count > FD_GROUP ? FD_GROUP : 1;
}

static int group_count(int count)
{
    return (count + group_size(count) - 1) / group_size(count);
}

/* The processes in the group that begins with `first`. */
static int members_from(int first, int count)
{
    return (int)min_size((size_t)group_size(count), (size_t)(count - first));
}

/* One process's part. It has a slot for each group, and after those for each member of its own. */
struct tree {
    const struct fd_exchange *exchange;
    int group_size, groups, slots;
    int *connections, *offers; /* of the child in each slot, or -1 */
};

/* The process that connects to this one for the slot, or -1. */
static int child_in(const struct tree *tree, int slot)
{
    int self = tree->exchange->self;
    if (slot < tree->groups)
        return self == 0 && slot > 0 ? slot * tree->group_size : -1;
    int member = self + slot - tree->groups;
    return self % tree->group_size == 0 && member > self && member < tree->exchange->count ? member
                                                                                           : -1;
}

/* Probes each child that has not connected: one that has exited or failed no longer listens. */
static int check_absent(const struct tree *tree)
{
    for (int slot = 0; slot < tree->slots; slot++) {
        int child = child_in(tree, slot);
        if (child < 0 || tree->connections[slot] >= 0)
            continue;
        int probe = connect_to(tree->exchange->names[child], SOCK_NONBLOCK);
        if (probe < 0 && errno != EAGAIN)
            return fail_with(tree->exchange, child);
        close_keeping_errno(probe);
    }
    return FAR_OK;
}

/* Returns 1 if a child has connected, 0 if none has, or an error. */
static int admit(const struct tree *tree)
{
    const struct fd_exchange *exchange = tree->exchange;
    struct pollfd listener = {.fd = exchange->listener, .events = POLLIN};
    if (poll(&listener, 1, PATIENCE_MS) <= 0)
        return check_absent(tree);
    int connection = accept4(exchange->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0)
        return errno == EINTR || errno == ECONNABORTED
                   ? 0
                   : fail_errno("cannot admit this node's processes");
    struct greeting greeting = {0};
    int descriptor = -1;
    errno = 0;
    if (socket_peer_is_same_user(connection) &&
        receive_rights(connection, 0, &greeting, &descriptor, 1) &&
        greeting.secret == exchange->secret && greeting.slot < (uint64_t)tree->slots &&
        child_in(tree, (int)greeting.slot) >= 0 && tree->offers[greeting.slot] < 0) {
        tree->connections[greeting.slot] = connection;
        tree->offers[greeting.slot] = descriptor;
        return 1;
    }
    close_keeping_errno(descriptor);
    close_keeping_errno(connection);
    return errno == EMFILE ? fail_errno("cannot admit this node's processes") : 0;
}

static int admit_children(const struct tree *tree)
{
    int absent = 0;
    for (int slot = 0; slot < tree->slots; slot++)
        absent += child_in(tree, slot) >= 0;
    while (absent > 0) {
        int admitted = admit(tree);
        TRY(admitted);
        absent -= admitted;
    }
    return FAR_OK;
}

/* Returns the descriptor that stands for this process, and for its group if it is the first. */
static int make_offer(const struct tree *tree, int own)
{
    int self = tree->exchange->self;
    int *members = &tree->offers[tree->groups];
    int count = members_from(self, tree->exchange->count);
    int ends[2] = {-1, -1};
    if (tree->group_size == 1 || self % tree->group_size != 0) {
        ends[0] = fcntl(own, F_DUPFD_CLOEXEC, 0);
    } else if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        members[0] = own;
        if (!send_rights(ends[1], (struct greeting){0}, members, (size_t)count))
            close_all(ends, 2);
        members[0] = -1;
        close_all(members, count);
        close_keeping_errno(ends[1]);
    }
    return ends[0] >= 0 ? ends[0] : fail_errno("cannot offer descriptors to this node's processes");
}

/* Sends the offer to this process's parent, and receives the `total` descriptors of `all`. */
static int ask_parent(const struct tree *tree, int offer, int *all, size_t total)
{
    const struct fd_exchange *exchange = tree->exchange;
    int place = exchange->self % tree->group_size;
    int parent = place > 0 ? exchange->self - place : 0;
    int slot = place > 0 ? tree->groups + place : exchange->self / tree->group_size;
    struct greeting greeting = {exchange->secret, (uint64_t)slot};
    int connection = connect_to(exchange->names[parent], 0);
    if (connection < 0)
        return fail_with(exchange, parent);
    bool is_trusted = socket_peer_is_same_user(connection);
    bool is_done = is_trusted && send_rights(connection, greeting, &offer, 1);
    for (size_t at = 0; is_done && at < total; at += MOST_AT_ONCE)
        is_done =
            receive_rights(connection, 0, &greeting, all + at, min_size(MOST_AT_ONCE, total - at));
    close_keeping_errno(connection);
    if (!is_trusted)
        return fail(FAR_ERR_SYSTEM, "process %d belongs to another user",
                    exchange->processes[parent]);
    return is_done ? FAR_OK : fail_with(exchange, parent);
}

static int answer_children(const struct tree *tree, const int *all, size_t total)
{
    for (int slot = 0; slot < tree->slots; slot++) {
        int connection = tree->connections[slot];
        for (size_t at = 0; connection >= 0 && at < total; at += MOST_AT_ONCE)
            if (!send_rights(connection, (struct greeting){0}, all + at,
                             min_size(MOST_AT_ONCE, total - at)))
                return fail_with(tree->exchange, child_in(tree, slot));
        /* Descriptors in flight count against the user's limit, so wait until these are taken. */
        char end;
        if (connection >= 0 && total * (size_t)tree->exchange->count > MOST_AT_ONCE)
            TEMP_FAILURE_RETRY(recv(connection, &end, 1, 0));
    }
    return FAR_OK;
}

/* `all` is to hold a descriptor for each group, and then the common ones. */
static int run(const struct tree *tree, int own, int *all, int total)
{
    TRY(admit_children(tree));
    int offer = make_offer(tree, own);
    TRY(offer);
    if (tree->exchange->self == 0) {
        tree->offers[0] = offer;
        for (int group = 0; group < tree->groups; group++) {
            all[group] = tree->offers[group];
            tree->offers[group] = -1;
        }
    } else {
        int status = ask_parent(tree, offer, all, (size_t)total);
        close(offer);
        TRY(status);
    }
    return answer_children(tree, all, (size_t)total);
}

static int *new_descriptors(int count)
{
    int *descriptors = malloc((size_t)count * sizeof *descriptors);
    for (int i = 0; descriptors && i < count; i++)
        descriptors[i] = -1;
    return descriptors;
}

int fd_exchange_run(const struct fd_exchange *exchange, int own, int *common, int common_count,
                    struct fd_table *table)
{
    struct tree tree = {.exchange = exchange,
                        .group_size = group_size(exchange->count),
                        .groups = group_count(exchange->count)};
    tree.slots = tree.groups + tree.group_size;
    tree.connections = new_descriptors(2 * tree.slots);
    *table = (struct fd_table){exchange->count, new_descriptors(tree.groups + common_count)};
    int status;
    if (tree.connections && table->held) {
        tree.offers = tree.connections + tree.slots;
        int *passed = table->held + tree.groups;
        for (int i = 0; i < common_count && exchange->self == 0; i++)
            passed[i] = common[i];
        status = run(&tree, own, table->held, tree.groups + common_count);
        close_all(passed, status != FAR_OK && exchange->self != 0 ? common_count : 0);
        for (int i = 0; i < common_count && exchange->self != 0; i++)
            common[i] = passed[i];
        close_all(tree.connections, 2 * tree.slots);
    } else {
        status = fail_memory("this node's connections");
    }
    free(tree.connections);
    close(exchange->listener);
    return status;
}

static int peek(int socket, int *members, int count)
{
    struct greeting greeting;
    for (int i = 0; i < count; i++)
        members[i] = -1;
    for (bool may_retry = true;; may_retry = false) {
        if (receive_rights(socket, MSG_PEEK | MSG_DONTWAIT, &greeting, members, (size_t)count))
            return FAR_OK;
        close_all(members, count);
        if (errno != EMFILE || !may_retry)
            return fail_errno("cannot get the descriptor of a neighbour's memory");
        raise_descriptor_limit(); /* another thread may just have done so */
    }
}

int fd_table_use(const struct fd_table *table, int first, int end,
                 int (*use)(int descriptor, void *argument), void *argument)
{
    if (table->count <= FD_GROUP) {
        for (int i = first; i < end; i++)
            TRY(use(table->held[i], argument));
        return FAR_OK;
    }
    int status = FAR_OK;
    int state = cancellation_disable();
    for (int i = first; i < end && status == FAR_OK;) {
        int members[FD_GROUP];
        int start = i - i % FD_GROUP;
        int count = members_from(start, table->count);
        status = peek(table->held[i / FD_GROUP], members, count);
        for (; status == FAR_OK && i < end && i < start + count; i++)
            status = use(members[i - start], argument);
        close_all(members, count);
    }
    cancellation_restore(state);
    return status;
}

void fd_table_close(struct fd_table *table)
{
    if (table->held)
        close_all(table->held, group_count(table->count));
    free(table->held);
    *table = (struct fd_table){0};
}
