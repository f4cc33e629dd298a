/* Passing descriptors with SCM_RIGHTS, which needs no right to trace the other process. They go up
 * a tree, from each process to the first of its group and on to the first of all, and come down
 * again as a table.
 *
 * A descriptor in an unread message is in flight. The kernel lets a process send none while its
 * user has more in flight, in all processes, than the sender's `ulimit -n`. */
#include "memory/fd_exchange.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/sleep.h"
#include "base/socket.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_AT_ONCE = 250 }; /* the kernel takes 253 in a message */
enum { PATIENCE_MS = 200, SPARE_DESCRIPTORS = 256 };
#define LONGEST_PAUSE (8 * MILLISECOND)
#define IN_FLIGHT_PATIENCE (10 * SECOND)

/* The data of every message. */
struct greeting {
    uint64_t secret;
    uint32_t sender;    /* on the way up */
    uint32_t is_packed; /* on the way down: as in struct fd_table */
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
    return TEMP_FAILURE_RETRY(sendmsg(connection, &message, MSG_NOSIGNAL)) > 0;
}

/* If too many descriptors are in flight, this waits for their receivers to take some. */
static bool send_patiently(int connection, struct greeting greeting, const int *descriptors,
                           size_t count)
{
    int64_t deadline = clock_ns() + IN_FLIGHT_PATIENCE;
    int64_t pause = LONGEST_PAUSE / 64;
    while (!send_rights(connection, greeting, descriptors, count)) {
        if (errno != ETOOMANYREFS)
            return false;
        if (clock_ns() > deadline) {
            errno = EMFILE;
            return false;
        }
        if (!raise_descriptor_limit())
            sleep_for(pause);
        pause *= pause < LONGEST_PAUSE ? 2 : 1;
    }
    return true;
}

/* Stores up to `most` descriptors, and returns how many. It sets errno to why there are no more. */
static size_t receive_rights(int connection, int flags, struct greeting *greeting, int *descriptors,
                             size_t most)
{
    union rights rights = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){greeting, sizeof *greeting},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(most * sizeof(int))};
    if (TEMP_FAILURE_RETRY(recvmsg(connection, &message, flags | MSG_CMSG_CLOEXEC)) < 0)
        return 0;
    size_t arrived = 0;
    if (CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS)
        arrived = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(descriptors, CMSG_DATA(&rights.header), arrived * sizeof(int));
    errno = message.msg_flags & MSG_CTRUNC ? EMFILE : ECONNRESET;
    return arrived;
}

/* Descriptors that arrive beyond the soft limit are lost, so it is raised before many come. */
static void make_room_for(int count)
{
    struct rlimit limit;
    if (count > FD_GROUP && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        limit.rlim_cur < (rlim_t)count + SPARE_DESCRIPTORS)
        raise_descriptor_limit();
}

static int fail_with(const struct fd_exchange *exchange, int index)
{
    bool is_gone = errno == ECONNRESET || errno == ECONNREFUSED || errno == EPIPE;
    error_describe_errno("cannot exchange descriptors with process %d", exchange->processes[index]);
    return is_gone ? FAR_ERR_PEER : FAR_ERR_SYSTEM;
}

static int group_count(int count)
{
    return (count + FD_GROUP - 1) / FD_GROUP;
}

/* The processes in the group that begins with `first`. */
static int members_from(int first, int count)
{
    return count - first < FD_GROUP ? count - first : FD_GROUP;
}

static int held_count(const struct fd_table *table)
{
    return table->is_packed ? group_count(table->count) : table->count;
}

static int *new_descriptors(int count)
{
    int *descriptors = malloc((size_t)count * sizeof *descriptors);
    for (int i = 0; descriptors && i < count; i++)
        descriptors[i] = -1;
    return descriptors;
}

/* Returns a socket that has the descriptors in its one message, or -1. */
static int pack_group(const int *members, int count)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    if (!send_rights(ends[1], (struct greeting){0}, members, (size_t)count))
        close_all(ends, 1);
    close(ends[1]);
    return ends[0];
}

/* A packed table stays in flight, so it is kept only if the user could still send after it. That is
 * tried by packing the first group twice more. */
static void try_to_pack(struct fd_table *table)
{
    int groups = group_count(table->count);
    int *sockets = new_descriptors(groups + 2);
    if (!sockets)
        return;
    bool fits = true;
    for (int i = 0; fits && i < groups + 2; i++) {
        int first = i < groups ? i * FD_GROUP : 0;
        sockets[i] = pack_group(table->held + first, members_from(first, table->count));
        fits = sockets[i] >= 0;
    }
    int kept = fits ? groups : 0;
    close_all(sockets + kept, groups + 2 - kept);
    if (fits) {
        close_all(table->held, table->count);
        memcpy(table->held, sockets, (size_t)groups * sizeof *sockets);
        table->is_packed = true;
    }
    free(sockets);
}

static int parent_of(int index)
{
    return index % FD_GROUP == 0 ? 0 : index - index % FD_GROUP;
}

/* The processes from `index` on whose descriptors it gathers, its own included. */
static int subtree_size(const struct fd_exchange *exchange, int index)
{
    if (index == 0)
        return exchange->count;
    return index % FD_GROUP == 0 ? members_from(index, exchange->count) : 1;
}

/* This process's subtree. The arrays are indexed by a process's distance from this one. */
struct tree {
    const struct fd_exchange *exchange;
    int size;
    int *connections; /* -1 until a child has connected */
    int *gathered;    /* the table's own array, which holds these on the way up */
};

static bool is_absent_child(const struct tree *tree, int at)
{
    int self = tree->exchange->self;
    return at > 0 && at < tree->size && parent_of(self + at) == self && tree->connections[at] < 0;
}

/* Probes each child that has not connected: one that has exited or failed no longer listens. */
static int check_absent(const struct tree *tree)
{
    for (int at = 1; at < tree->size; at++) {
        if (!is_absent_child(tree, at))
            continue;
        int child = tree->exchange->self + at;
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
    int descriptors[FD_GROUP];
    int arrived = 0;
    errno = 0;
    if (socket_peer_is_same_user(connection))
        arrived = (int)receive_rights(connection, 0, &greeting, descriptors, FD_GROUP);
    int at = (int)(greeting.sender - (uint32_t)exchange->self);
    if (greeting.secret == exchange->secret && is_absent_child(tree, at) &&
        arrived == subtree_size(exchange, exchange->self + at)) {
        tree->connections[at] = connection;
        memcpy(tree->gathered + at, descriptors, (size_t)arrived * sizeof *descriptors);
        return 1;
    }
    close_all(descriptors, arrived);
    close_keeping_errno(connection);
    return errno == EMFILE ? fail_errno("cannot admit this node's processes") : 0;
}

static int gather(const struct tree *tree, int own)
{
    make_room_for(tree->size);
    tree->gathered[0] = fcntl(own, F_DUPFD_CLOEXEC, 0);
    if (tree->gathered[0] < 0)
        return fail_errno("cannot offer a descriptor to this node's processes");
    int absent = 0;
    for (int at = 1; at < tree->size; at++)
        absent += is_absent_child(tree, at);
    while (absent > 0) {
        int admitted = admit(tree);
        TRY(admitted);
        absent -= admitted;
    }
    return FAR_OK;
}

/* The common descriptors follow the table's own in `held`. */
static bool receive_table(int connection, struct fd_table *table, int common_count)
{
    struct greeting greeting = {0};
    if (TEMP_FAILURE_RETRY(recv(connection, &greeting, sizeof greeting, MSG_PEEK)) < 0)
        return false;
    table->is_packed = greeting.is_packed;
    make_room_for(held_count(table));
    size_t total = (size_t)held_count(table) + (size_t)common_count;
    for (size_t at = 0; at < total; at += MOST_AT_ONCE) {
        size_t count = min_size(MOST_AT_ONCE, total - at);
        if (receive_rights(connection, 0, &greeting, table->held + at, count) != count)
            return false;
    }
    return true;
}

/* Trades the gathered descriptors for the table. */
static int ask_parent(const struct tree *tree, struct fd_table *table, int common_count)
{
    const struct fd_exchange *exchange = tree->exchange;
    int parent = parent_of(exchange->self);
    struct greeting greeting = {.secret = exchange->secret, .sender = (uint32_t)exchange->self};
    int connection = connect_to(exchange->names[parent], 0);
    if (connection < 0)
        return fail_with(exchange, parent);
    bool is_trusted = socket_peer_is_same_user(connection);
    bool is_done =
        is_trusted && send_patiently(connection, greeting, tree->gathered, (size_t)tree->size);
    close_all(tree->gathered, tree->size);
    is_done = is_done && receive_table(connection, table, common_count);
    close_keeping_errno(connection);
    if (!is_trusted)
        return fail(FAR_ERR_SYSTEM, "process %d belongs to another user",
                    exchange->processes[parent]);
    return is_done ? FAR_OK : fail_with(exchange, parent);
}

/* The last come first, since they have children of their own to answer. */
static int answer_children(const struct tree *tree, const struct fd_table *table, int common_count)
{
    struct greeting greeting = {.is_packed = table->is_packed};
    size_t total = (size_t)held_count(table) + (size_t)common_count;
    for (int child = tree->size - 1; child > 0; child--) {
        int connection = tree->connections[child];
        for (size_t at = 0; connection >= 0 && at < total; at += MOST_AT_ONCE)
            if (!send_patiently(connection, greeting, table->held + at,
                                min_size(MOST_AT_ONCE, total - at)))
                return fail_with(tree->exchange, tree->exchange->self + child);
        /* To keep few in flight, wait until the child has taken these and closed its end. */
        char end;
        if (connection >= 0 && total * (size_t)table->count > MOST_AT_ONCE)
            TEMP_FAILURE_RETRY(recv(connection, &end, 1, 0));
    }
    return FAR_OK;
}

static int run(const struct tree *tree, int own, int *common, int common_count,
               struct fd_table *table)
{
    bool is_first = tree->exchange->self == 0;
    int status = gather(tree, own);
    if (status == FAR_OK && !is_first)
        status = ask_parent(tree, table, common_count);
    if (status == FAR_OK && is_first && table->count > FD_GROUP)
        try_to_pack(table);
    int *passed = table->held + held_count(table);
    for (int i = 0; i < common_count && is_first; i++)
        passed[i] = common[i];
    if (status == FAR_OK)
        status = answer_children(tree, table, common_count);
    if (status != FAR_OK && !is_first)
        close_all(passed, common_count);
    for (int i = 0; i < common_count; i++)
        common[i] = passed[i];
    return status;
}

int fd_exchange_run(const struct fd_exchange *exchange, int own, int *common, int common_count,
                    struct fd_table *table)
{
    *table = (struct fd_table){.count = exchange->count,
                               .held = new_descriptors(exchange->count + common_count)};
    int size = subtree_size(exchange, exchange->self);
    struct tree tree = {exchange, size, new_descriptors(size), table->held};
    int status;
    if (tree.connections && table->held) {
        status = run(&tree, own, common, common_count, table);
        close_all(tree.connections, size);
    } else {
        status = fail_memory("this node's connections");
    }
    free(tree.connections);
    close(exchange->listener);
    return status;
}

/* Gets copies of the first `count` descriptors of a packed group. */
static int peek(int socket, int *members, int count)
{
    struct greeting greeting;
    for (bool may_retry = true;; may_retry = false) {
        int arrived =
            (int)receive_rights(socket, MSG_PEEK | MSG_DONTWAIT, &greeting, members, (size_t)count);
        if (arrived == count)
            return FAR_OK;
        close_all(members, arrived);
        if (errno != EMFILE || !may_retry)
            return fail_errno("cannot get the descriptor of a neighbour's memory");
        raise_descriptor_limit(); /* another thread may just have done so */
    }
}

int fd_table_use(struct fd_table *table, int first, int end,
                 int (*use)(int descriptor, void *argument), void *argument)
{
    int status = FAR_OK;
    int state = cancellation_disable();
    pthread_rwlock_rdlock(&table->lock);
    for (int i = first; i < end && status == FAR_OK;) {
        if (!table->is_packed || table->held[i / FD_GROUP] < 0) {
            status = use((table->is_packed ? table->unpacked : table->held)[i++], argument);
            continue;
        }
        int members[FD_GROUP];
        int start = i - i % FD_GROUP;
        int count = members_from(start, end);
        status = peek(table->held[i / FD_GROUP], members, count);
        if (status != FAR_OK)
            break;
        for (; status == FAR_OK && i < start + count; i++)
            status = use(members[i - start], argument);
        close_all(members, count);
    }
    pthread_rwlock_unlock(&table->lock);
    cancellation_restore(state);
    return status;
}

/* A socket keeps all of its group open, so the others are taken out of it first. If there is no
 * room for them, the group stays as it is. */
static void drop_packed(struct fd_table *table, int index)
{
    int *socket = &table->held[index / FD_GROUP];
    int start = index - index % FD_GROUP;
    if (!table->unpacked && !(table->unpacked = new_descriptors(table->count)))
        return;
    if (*socket < 0 ||
        peek(*socket, table->unpacked + start, members_from(start, table->count)) == FAR_OK) {
        close_all(socket, 1);
        close_all(&table->unpacked[index], 1);
    }
}

bool fd_table_try_drop(struct fd_table *table, int index)
{
    if (pthread_rwlock_trywrlock(&table->lock) != 0)
        return false;
    int state = cancellation_disable();
    if (table->is_packed)
        drop_packed(table, index);
    else
        close_all(&table->held[index], 1);
    pthread_rwlock_unlock(&table->lock);
    cancellation_restore(state);
    return true;
}

void fd_table_close(struct fd_table *table)
{
    if (table->held)
        close_all(table->held, held_count(table));
    if (table->unpacked)
        close_all(table->unpacked, table->count);
    free(table->held);
    free(table->unpacked);
    *table = (struct fd_table){0};
}
