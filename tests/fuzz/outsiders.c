/* After a byte that chooses its role, the input is all that an outsider sends on one connection. It
 * reaches nothing but the published region, or the buffers of the operations that are outstanding.
 */
#include "base/socket.h"
#include "fuzz.h"
#include "net/admission/handshake.h"
#include "net/admission/listener.h"
#include "net/outside.h"
#include "progress/agent.h"
#include "progress/progress.h"
#include "rma/origin/context.h"
#include "rma/origin/lane.h"
#include "transport/tcp/port.h"

enum { STRANGER, CLIENT, PUBLISHER, ROLES };
enum { SIZE = 256, SMALL = 16, OPERATIONS = 3 };

static far_job *job;
static far_queue *queue;
static far_region *published;
static char *open_bytes, *closed_bytes;
static struct descriptor descriptor;
static uint8_t double_descriptor[DESCRIPTOR_SIZE];
static _Atomic int accepted;
static int reports;

/* The thread of a publisher that admits everybody, and leaves the rest to the input. */
static void *admit_all(void *listener)
{
    for (;;) {
        struct hello hello;
        int socket = accept((int)(intptr_t)listener, NULL, NULL);
        accepted = socket;
        EXPECT(socket_receive(socket, &hello, sizeof hello) &&
               socket_send(socket, &(struct welcome){WELCOME_MAGIC, ADMITTED, .size = SIZE},
                           sizeof(struct welcome)));
    }
}

static void start_double(void)
{
    struct descriptor own = descriptor;
    struct sockaddr_un address;
    pthread_t thread;
    own.listener++;
    descriptor_write(&own, double_descriptor);
    socklen_t size = local_socket_address(own.listener, &address);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    EXPECT(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0 &&
           pthread_create(&thread, NULL, admit_all, (void *)(intptr_t)listener) == 0);
}

static void set_up(void)
{
    uint8_t bytes[FAR_MAX_DESCRIPTOR];
    size_t size;
    far_region *closed;
    setenv("FARSIDE_INTERFACE", "lo", 1);
    setenv("FARSIDE_NODE_SIZE", "0", 1);
    setenv("FARSIDE_WIRE_MIN", "64", 1);
    open_bytes = calloc(1, SIZE);
    closed_bytes = calloc(1, SIZE);
    EXPECT(far_job_join(NULL, &job) == FAR_OK && far_queue_create(job, 2, &queue) == FAR_OK);
    far_region_options options = {.notifications = queue};
    EXPECT(far_region_expose(job->world, open_bytes, SIZE, &options, &published) == FAR_OK &&
           far_region_expose(job->world, closed_bytes, SIZE, NULL, &closed) == FAR_OK &&
           far_region_publish(published, bytes, &size) == FAR_OK &&
           descriptor_read(bytes, size, &descriptor) == FAR_OK);
    start_double();
    agent_halt(job); /* this thread is the only one that makes progress */
}

static bool has_connection(void)
{
    return outside_of(job)->count > 0 && job_outsider(job, job->size)->is_in_use;
}

/* The socket stays open for reading, so that answers can be sent. */
static void send_all(int socket, const uint8_t *data, size_t size)
{
    EXPECT(socket_send(socket, data, size) && shutdown(socket, SHUT_WR) == 0);
}

static void play_client(const uint8_t *data, size_t size, bool has_key)
{
    struct sockaddr_un address;
    socklen_t length = local_socket_address(descriptor.listener, &address);
    struct hello hello = {HELLO_MAGIC, OUTSIDE_PROTOCOL, descriptor.listener, {0}};
    memcpy(hello.key, descriptor.key, sizeof hello.key);
    int own = socket(AF_UNIX, SOCK_STREAM, 0);
    EXPECT(connect(own, (struct sockaddr *)&address, length) == 0 &&
           socket_send(own, &hello, has_key ? sizeof hello : offsetof(struct hello, key)));
    send_all(own, data, size);
    for (int step = 0; step < 2; step++)
        listener_serve(job, clock_ns(), true);
    /* The fuzzer learns from comparisons, and could find the key. */
    EXPECT(has_connection() == (has_key || (size >= sizeof hello.key &&
                                            memcmp(data, hello.key, sizeof hello.key) == 0)));
    for (far_event event; has_connection();)
        if (far_queue_read(queue, &event, 1, 0) > 0)
            EXPECT(event.rank == FAR_OUTSIDE);
    close(own);
}

/* A buffer is freed as soon as it is the caller's, so that the sanitizer sees any later use. */
static void free_buffer(const far_event *event, void *buffer)
{
    (void)event;
    reports++;
    free(buffer);
}

/* A lane's positions go on from one connection to the next, and the input's start from zero. */
static void shift_positions(uint8_t *bytes, size_t size, uint64_t position)
{
    for (size_t at = 0; at + sizeof(struct frame) + sizeof(struct message) <= size;) {
        const struct frame *frame = (const void *)(bytes + at);
        if (frame->kind == MESSAGE)
            ((struct message *)(void *)(bytes + at + sizeof *frame))->tag += position;
        at += sizeof *frame + (frame->kind == MESSAGE ? round_up(frame->number, 8)
                               : frame->kind == WRITE ? SIZE
                                                      : 0);
    }
}

static void play_publisher(const uint8_t *data, size_t size)
{
    far_region *region;
    far_context *context;
    EXPECT(far_region_connect(job, double_descriptor, DESCRIPTOR_SIZE, FAR_FOREVER, &region) ==
               FAR_OK &&
           context_own(job, &context) == FAR_OK);
    const struct lane *lane = lane_of(context, job->size);
    uint8_t *bytes = memcpy(allocate_or_wait(size + 1), data, size);
    shift_positions(bytes, size, lane ? lane->posted : 0);
    tcp_port_of(outside_of(job)->network.ports->port)->latest_key = 0;
    reports = 0;
    for (int i = 0; i < OPERATIONS; i++) {
        size_t length = i == 0 ? SMALL : SIZE;
        far_completion done = {.callback = free_buffer, .argument = calloc(1, length)};
        EXPECT((i < 2 ? far_get(NULL, region, 0, 0, done.argument, length, &done)
                      : far_put(NULL, region, 0, 0, done.argument, length, &done)) == FAR_OK);
    }
    send_all(accepted, bytes, size);
    while (!job_is_dead(job, job->size))
        far_queue_read(queue, &(far_event){0}, 1, 0);
    EXPECT(far_region_disconnect(region) == FAR_OK && reports == OPERATIONS);
    while (has_connection())
        progress(job);
    close(accepted);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char zeros[SIZE];
    if (!job)
        set_up();
    if (size == 0)
        return 0;
    int role = data[0] % ROLES;
    memset(open_bytes, 0, SIZE);
    if (role == PUBLISHER)
        play_publisher(data + 1, size - 1);
    else
        play_client(data + 1, size - 1, role == CLIENT);
    EXPECT(role == CLIENT || memcmp(open_bytes, zeros, SIZE) == 0);
    EXPECT(memcmp(closed_bytes, zeros, SIZE) == 0 && published->transfers == 0);
    EXPECT(job_is_at_rest(job) && !progress_has_deferred(job));
    return 0;
}
