/* Who can reach what. The test speaks the protocol itself, and only to its own jobs' listeners. */
#include "connect/common.h"
#include "core/region.h"
#include "net/admission/handshake.h"
#include "net/rendezvous.h"
#include "support/census.h"
#include "support/sockets.h"
#include "transport/tcp/port.h"
#include <pthread.h>
#include <sys/resource.h>

enum { OPEN, OTHER, READ_ONLY, LARGE = 256 * KIB };

/* For this program's copy of descriptor.c. A copy of error.c would hide the library's messages. */
void error_describe(const char *format, ...)
{
    FAIL("%s", format);
}

void error_describe_errno(const char *format, ...)
{
    FAIL("%s", format);
}

static struct descriptor descriptor_at(int place)
{
    struct descriptor descriptor;
    CHECK_OK(descriptor_read(board[place].bytes, board[place].size, &descriptor));
    return descriptor;
}

static void post(int place, const struct descriptor *descriptor)
{
    descriptor_write(descriptor, board[place].bytes);
    board[place].size = DESCRIPTOR_SIZE;
}

static void transmit(int socket, const void *bytes, size_t size)
{
    CHECK_EQUAL(send(socket, bytes, size, MSG_NOSIGNAL), size);
}

static void take(int socket, void *bytes, size_t size)
{
    CHECK_EQUAL(recv(socket, bytes, size, MSG_WAITALL), size);
}

/* The other side must close the connection, and send nothing first. */
static void check_closed(int socket)
{
    CHECK(recv(socket, &(char){0}, 1, 0) <= 0);
    close(socket);
}

static int call(const struct descriptor *descriptor)
{
    const struct sockaddr *address = &descriptor->address.any;
    int made = socket(address->sa_family, SOCK_STREAM, 0);
    CHECK(made >= 0 && connect(made, address, ip_size(address)) == 0);
    return made;
}

static struct hello hello_of(const struct descriptor *descriptor)
{
    struct hello hello = {HELLO_MAGIC, OUTSIDE_PROTOCOL, descriptor->listener, {0}};
    memcpy(hello.key, descriptor->key, sizeof hello.key);
    return hello;
}

static int enter(int place)
{
    struct descriptor descriptor = descriptor_at(place);
    struct hello hello = hello_of(&descriptor);
    struct welcome welcome;
    int socket = call(&descriptor);
    transmit(socket, &hello, sizeof hello);
    take(socket, &welcome, sizeof welcome);
    CHECK_EQUAL(welcome.verdict, ADMITTED);
    return socket;
}

/* ---- Listening ---- */

static int count_listeners(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < HIGHEST_DESCRIPTOR; descriptor++) {
        union address address;
        count += socket_option(descriptor, SO_ACCEPTCONN);
        CHECK(!is_listener(descriptor, &address) || is_loopback(&address));
    }
    return count;
}

static void listening(void)
{
    int before = count_listeners();
    join_alone();
    far_region *region = make_region(OPEN, KIB, NULL, NULL);
    CHECK(count_listeners() == before && !job->agent && census_mappings("tcp.so") == 0);
    if (rank == 0)
        publish_at(OPEN, region);
    else
        connect_to(OPEN);
    CHECK_EQUAL(count_listeners() - before, rank == 1 ? 0 : is_by_tcp() ? 1 : 2);
    troupe_meet();
    leave();
    CHECK_EQUAL(count_listeners(), before);
}

/* ---- Descriptors ---- */

static void refuse_damage(struct posted *posted)
{
    far_region *region;
    for (size_t bit = 0; bit < 8 * posted->size; bit++) {
        posted->bytes[bit / 8] ^= (unsigned char)(1 << bit % 8);
        CHECK_FAILS(try_connect(OPEN, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "damaged");
        posted->bytes[bit / 8] ^= (unsigned char)(1 << bit % 8);
    }
    for (size_t size = 0; size <= FAR_MAX_DESCRIPTOR; size++)
        if (size != posted->size)
            CHECK_FAILS(far_region_connect(job, posted->bytes, size, PATIENCE, &region),
                        FAR_ERR_DESCRIPTOR, "damaged");
}

static void descriptors(void)
{
    far_region *region;
    join_alone();
    far_region *own = make_region(OPEN, KIB, NULL, NULL);
    publish_at(OPEN, own);
    publish_at(OTHER, own);
    CHECK(memcmp(board[OPEN].bytes, board[OTHER].bytes, FAR_MAX_DESCRIPTOR) == 0);
    refuse_damage(&board[OPEN]);

    struct descriptor altered = descriptor_at(OPEN);
    altered.key[DESCRIPTOR_KEY_SIZE - 1] ^= 1;
    post(OTHER, &altered);
    CHECK_FAILS(try_connect(OTHER, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "withdrawn");
    altered = descriptor_at(OPEN);
    altered.listener ^= 1; /* as if another job had the port by now */
    post(OTHER, &altered);
    CHECK_FAILS(try_connect(OTHER, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "stale");

    /* A port that is bound and does not listen refuses, as that of a process that has gone. */
    int reserved = socket(altered.address.any.sa_family, SOCK_STREAM, 0);
    socklen_t size = ip_size(&altered.address.any);
    altered.address.v4.sin_port = 0;
    CHECK(bind(reserved, &altered.address.any, size) == 0 &&
          getsockname(reserved, &altered.address.any, &size) == 0);
    post(OTHER, &altered);
    CHECK_FAILS(try_connect(OTHER, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "stale");

    CHECK_OK(far_region_disconnect(connect_to(OPEN)));
    CHECK_OK(far_region_destroy(own));
    make_region(OPEN, KIB, NULL, NULL); /* it gets the same id */
    CHECK_FAILS(try_connect(OPEN, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "withdrawn");
    CHECK(!region);
    leave();
}

/* A publisher that has run out of descriptors leaves callers waiting, and admits them later. */
static void no_descriptors(void)
{
    far_region *region;
    join_alone();
    if (rank == 0) {
        int last = -1;
        publish_at(OPEN, make_region(OPEN, KIB, NULL, NULL));
        CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}), 0);
        for (int next; (next = dup(STDERR_FILENO)) >= 0;)
            last = next;
        stage->cue = 1;
        await_cue(2);
        for (int i = 0; i < 32; i++)
            close(last - i);
        await_cue(3);
    } else {
        await_cue(1);
        CHECK_EQUAL(try_connect(OPEN, 20000000, &region), FAR_ERR_TIMEOUT);
        stage->cue = 2;
        CHECK_OK(far_get(NULL, connect_to(OPEN), 0, 0, &(char){0}, 1, NULL));
        stage->cue = 3;
    }
    leave();
}

/* ---- A client that asks for too much ---- */

struct request {
    struct frame frame;
    struct message message;
    struct command command;
    uint64_t payload[2];
};

/* It even has the job's secret, and claims to be from a member. */
static void request(int socket, enum message_kind kind, struct command command)
{
    struct request sent = {
        {MESSAGE, (uint32_t)(sizeof(struct message) + command_length(&command)), 0},
        {.secret = job->secret, .kind = (uint8_t)kind, .wants_reply = true},
        command,
        {0}};
    transmit(socket, &sent, sizeof sent.frame + sent.frame.number);
}

static void check_refused(enum message_kind kind, struct command command)
{
    int socket = enter(OPEN);
    request(socket, kind, command);
    check_closed(socket);
}

static int status_of(int place, struct command command)
{
    struct request reply;
    int socket = enter(place);
    request(socket, MESSAGE_BATCH, command);
    take(socket, &reply, sizeof reply.frame + sizeof reply.message);
    close(socket);
    CHECK(reply.message.kind == MESSAGE_REPLY && reply.message.secret == 0);
    return reply.message.status;
}

static void call_without_key(void)
{
    enum { CROWD = 300 };
    struct descriptor descriptor = descriptor_at(OPEN);
    int socket = call(&descriptor);
    request(socket, MESSAGE_BATCH, (struct command){.kind = COMMAND_PUT, .size = 8});
    check_closed(socket);

    struct hello hello = hello_of(&descriptor);
    struct welcome welcome;
    hello.protocol++;
    socket = call(&descriptor);
    transmit(socket, &hello, sizeof hello);
    take(socket, &welcome, sizeof welcome);
    CHECK(welcome.verdict == OTHER_PROTOCOL && welcome.size == 0);
    check_closed(socket);

    /* Silent callers keep out nobody, and cannot pile up. */
    int crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        crowd[i] = call(&descriptor);
    CHECK_OK(far_region_disconnect(connect_to(OPEN)));
    check_closed(crowd[0]);
    for (int i = 1; i < CROWD; i++)
        close(crowd[i]);
}

static void rude_client(void)
{
    far_region *regions[3];
    unsigned char *bases[3];
    join_alone();
    for (int i = OPEN; i <= READ_ONLY; i++) {
        far_region_options options = {.flags = i == READ_ONLY ? FAR_REGION_READ_ONLY : 0};
        publish_at(i, regions[i] = make_region(i, KIB, &options, &bases[i]));
    }
    call_without_key();
    uint16_t id = (uint16_t)regions[OPEN]->id;
    struct command put = {.kind = COMMAND_PUT, .size = 8, .region = id};
    for (enum message_kind kind = MESSAGE_REPLY; kind <= MESSAGE_KINDS; kind++)
        check_refused(kind, put);
    check_refused(MESSAGE_BATCH, (struct command){COMMAND_LOCK, .region = id});
    check_refused(MESSAGE_BATCH, (struct command){COMMAND_UNLOCK, .region = id});
    check_refused(MESSAGE_BATCH, (struct command){COMMAND_CMA_GET, .region = id});
    check_refused(MESSAGE_BATCH, (struct command){COMMAND_KINDS, .region = id});
    struct command forwarded = put;
    CHECK(command_forward(&forwarded, 0));
    check_refused(MESSAGE_BATCH, forwarded);
    put.region = (uint16_t)regions[OTHER]->id;
    check_refused(MESSAGE_BATCH, put);
    put.region = (uint16_t)regions[READ_ONLY]->id;
    CHECK_EQUAL(status_of(READ_ONLY, put), FAR_ERR_READ_ONLY);
    put = (struct command){COMMAND_PUT, .size = 8, .region = id, .offset = KIB - 7};
    CHECK_EQUAL(status_of(OPEN, put), FAR_ERR_RANGE);
    for (int i = OPEN; i <= READ_ONLY; i++)
        check_pattern(bases[i], i, 0, KIB);
    put.offset = 0;
    CHECK_OK(status_of(OPEN, put));
    CHECK_OK(far_lock(NULL, regions[OPEN], 0, FAR_LOCK_EXCLUSIVE));
    CHECK_OK(far_unlock(NULL, regions[OPEN], 0, FAR_LOCK_EXCLUSIVE));
    CHECK(job_allows_direct(job, UNLESS_DEATHS));
    leave();
}

/* ---- A publisher that asks for too much ---- */

static void *welcome_one(void *listener)
{
    struct hello hello;
    int socket = accept(*(int *)listener, NULL, NULL);
    take(socket, &hello, sizeof hello);
    transmit(socket, &(struct welcome){WELCOME_MAGIC, ADMITTED, .size = LARGE},
             sizeof(struct welcome));
    return (void *)(intptr_t)socket;
}

static far_region *connect_to_double(int listener, int *socket)
{
    pthread_t thread;
    void *result;
    CHECK_EQUAL(pthread_create(&thread, NULL, welcome_one, &listener), 0);
    far_region *region = connect_to(OTHER);
    CHECK_EQUAL(pthread_join(thread, &result), 0);
    *socket = (int)(intptr_t)result;
    return region;
}

static void rude_publisher(void)
{
    static unsigned char source[LARGE];
    unsigned char *base;
    struct descriptor descriptor = {.address = loopback_address(0)};
    socklen_t size = sizeof descriptor.address.v4;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, &descriptor.address.any, size) == 0 && listen(listener, 1) == 0 &&
          getsockname(listener, &descriptor.address.any, &size) == 0 &&
          getentropy(&descriptor.listener, sizeof descriptor.listener) == 0);
    post(OTHER, &descriptor);
    join_alone();
    far_region *own = make_region(OPEN, KIB, NULL, &base);
    int first;
    int second;

    connect_to_double(listener, &first);
    request(first, MESSAGE_BATCH,
            (struct command){COMMAND_PUT, .size = 8, .region = (uint16_t)own->id});
    check_closed(first);
    check_pattern(base, OPEN, 0, KIB);

    /* A buffer that is open to one publisher is closed to another. */
    struct request batch;
    struct frame answer;
    struct exposed_buffer exposed;
    far_region *region = connect_to_double(listener, &first);
    connect_to_double(listener, &second);
    CHECK_OK(far_put(NULL, region, 0, 0, source, LARGE, &(far_completion){0}));
    take(first, &batch, offsetof(struct request, payload));
    take(first, &exposed, batch.frame.number - sizeof batch.message - sizeof batch.command);
    CHECK(batch.message.secret == 0 && batch.command.kind == COMMAND_RENDEZVOUS_PUT);
    struct frame read = {READ, 0, exposed.remote.address};
    transmit(second, &read, sizeof read);
    check_closed(second);
    transmit(first, &read, sizeof read);
    take(first, &answer, sizeof answer);
    CHECK_EQUAL(answer.kind, DATA);
    CHECK_OK(far_region_disconnect(region));
    leave();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"listening", listening, 2, NOBODY},           {"descriptors", descriptors, 1, NOBODY},
        {"no_descriptors", no_descriptors, 2, NOBODY}, {"rude_client", rude_client, 1, NOBODY},
        {"rude_publisher", rude_publisher, 1, NOBODY}, {0}};
    return run_case(cases, argc, argv);
}
