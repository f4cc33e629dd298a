/* Who can reach what. The test speaks the protocol itself, and only to its own jobs' listeners. */
#include "connect/common.h"
#include "core/region.h"
#include "net/admission/handshake.h"
#include "net/outside.h"
#include "net/rendezvous.h"
#include "rma/origin/lane.h"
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

/* Sends more batches than the publisher may hold the replies of, and reads nothing. */
static void ask_without_reading(int socket, const far_region *region)
{
    struct request get = {{MESSAGE, sizeof get.message + sizeof get.command, 0},
                          {.kind = MESSAGE_BATCH, .wants_reply = true},
                          {COMMAND_GET, COMMAND_ANSWERED | COMMAND_FETCHES,
                           .size = MAX_COMMAND_SIZE, .region = (uint16_t)region->id},
                          {0}};
    for (size_t asked = 0; asked < 64 * MIB; asked += MAX_COMMAND_SIZE)
        if (send(socket, &get, offsetof(struct request, payload), MSG_NOSIGNAL) < 0)
            break;
    AWAIT(!job_outsider(job, job->size)->is_in_use);
    CHECK(!job->has_deferred);
    close(socket);
}

static void greedy_client(void)
{
    join_alone();
    far_region *region =
        make_region(OPEN, LARGE, &(far_region_options){.notifications = make_queue(1)}, NULL);
    publish_at(OPEN, region);
    CHECK_EQUAL(atomic_exchange(&outside_of(job)->most_held, 2 * MIB), 256 * MIB);
    ask_without_reading(enter(OPEN), region);

    int socket = enter(OPEN);
    while (!job->has_deferred) { /* the queue fills, and holds up the lane */
        request(socket, MESSAGE_BATCH,
                (struct command){COMMAND_NOTIFY, .region = (uint16_t)region->id});
        sleep_ms(1);
    }
    ask_without_reading(socket, region);
    CHECK_OK(far_get(NULL, connect_to(OPEN), 0, 0, &(char){0}, 1, NULL));
    leave();
}

/* Each lane's transfer would take a chunk of the connection's output. */
static void many_transfers(void)
{
    enum { LANES = 200, FEW_CHUNKS = 20 };
    join_alone();
    far_region *region = make_region(OPEN, 4 * LARGE, NULL, NULL);
    publish_at(OPEN, region);
    int socket = enter(OPEN);
    struct {
        struct frame frame;
        struct message message;
        struct command command;
        uint64_t name, size, address, key_size;
    } get = {{MESSAGE, sizeof get - sizeof get.frame, 0},
             {.kind = MESSAGE_BATCH},
             {COMMAND_RENDEZVOUS_GET, .size = EXPOSED_BUFFER_HEAD, .region = (uint16_t)region->id},
             .size = region->size};
    for (; get.message.lane < LANES; get.message.lane++)
        transmit(socket, &get, sizeof get);
    struct request put = {{MESSAGE, sizeof put.message + sizeof put.command + 8, 0},
                          {.kind = MESSAGE_BATCH, .lane = LANES},
                          {COMMAND_PUT, .size = 8, .region = (uint16_t)region->id},
                          {1}};
    transmit(socket, &put, sizeof put.frame + put.frame.number);
    CHECK_OK(far_wait_signal(region, 0, FAR_EQ, 1, PATIENCE, NULL));
    struct port_state *port_state = job->outside->ports;
    pthread_mutex_lock(&port_state->lock);
    CHECK(tcp_port_of(port_state->port)->chunks < FEW_CHUNKS);
    pthread_mutex_unlock(&port_state->lock);
    close(socket);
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

static int listen_as_double(void)
{
    struct descriptor descriptor = {.address = loopback_address(0)};
    socklen_t size = sizeof descriptor.address.v4;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, &descriptor.address.any, size) == 0 && listen(listener, 1) == 0 &&
          getsockname(listener, &descriptor.address.any, &size) == 0 &&
          getentropy(&descriptor.listener, sizeof descriptor.listener) == 0);
    post(OTHER, &descriptor);
    return listener;
}

static void rude_publisher(void)
{
    static unsigned char source[LARGE];
    unsigned char *base;
    int listener = listen_as_double();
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
    transmit(first, &read, sizeof read); /* and it is open for one transfer */
    AWAIT(job_is_dead(job, region_process(region, 0)));
    CHECK_OK(far_region_disconnect(region));
    leave();
}

struct long_put {
    far_context *context;
    far_region *region;
    far_completion completion;
};

static void put_beyond_window(const far_event *event, void *argument)
{
    static const char block[KIB];
    const struct long_put *put = argument;
    (void)event;
    CHECK_OK(far_put_strided(put->context, put->region, 0, 0, block,
                             &(far_strides){.block = sizeof block, .count = 4096},
                             &put->completion));
    for (int i = 0; i < 32; i++) /* these end its last batch */
        CHECK_OK(far_put(put->context, put->region, 0, 0, block, sizeof block, NULL));
}

/* Neither a callback nor a post with FAR_NO_WAIT sends beyond the window, and a reply to the
 * batches that are held back completes nothing. */
static void early_reply(void)
{
    int listener = listen_as_double();
    join_alone();
    far_region *own = make_region(OPEN, KIB, NULL, NULL);
    far_queue *queue = make_queue(1);
    struct long_put put = {.completion = {.queue = queue, .flags = FAR_NO_WAIT}};
    CHECK_OK(far_context_create(job, 0, &put.context));
    for (int round = 0; round < 2; round++, put.completion.flags = 0) {
        int socket;
        put.region = connect_to_double(listener, &socket);
        CHECK_OK(far_put(NULL, own, 0, 0, "", 1,
                         &(far_completion){.callback = put_beyond_window, .argument = &put}));
        const struct lane *lane = lane_of(put.context, region_process(put.region, 0));
        CHECK(!list_is_empty(&lane->queue));
        struct request reply = {{MESSAGE, sizeof reply.message, 0},
                                {.kind = MESSAGE_REPLY, .tag = lane->sent, .lane = lane->id},
                                {0},
                                {0}};
        transmit(socket, &reply, offsetof(struct request, command));
        transmit(socket, &(struct frame){.kind = WRITTEN}, sizeof(struct frame)); /* the end */
        CHECK_EQUAL(next_event(queue).status, FAR_ERR_PEER);
        CHECK_OK(far_region_disconnect(put.region));
        close(socket);
    }
    leave();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"listening", listening, 2, NOBODY},
                                             {"descriptors", descriptors, 1, NOBODY},
                                             {"no_descriptors", no_descriptors, 2, NOBODY},
                                             {"rude_client", rude_client, 1, NOBODY},
                                             {"rude_publisher", rude_publisher, 1, NOBODY},
                                             {"greedy_client", greedy_client, 1, NOBODY},
                                             {"many_transfers", many_transfers, 1, NOBODY},
                                             {"early_reply", early_reply, 1, NOBODY},
                                             {0}};
    return run_case(cases, argc, argv);
}
