/* The relay of output: one stream from each PE to each of two sinks. One thread serves as many
 * streams as `ulimit -n` allows, and each further one has a table of descriptors of its own. */
#include "output.h"

#include "base/error.h"
#include "base/sleep.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>

enum {
    BLOCK = 64 << 10,
    /* Beyond this a line leaves in pieces, so that output with no line ends cannot fill memory. */
    LONGEST_LINE = 64 << 20,
    /* A terminal is shown an unfinished line, such as a prompt, after this much silence. */
    PROMPT_DELAY_MS = 100,
    /* What it takes to start one more PE. */
    SPARE_DESCRIPTORS = 6
};

struct sink {
    int descriptor;
    bool is_terminal;
    _Atomic int error;         /* errno of the write that failed */
    struct stream **open_line; /* who wrote the unfinished line there; shared after 2>&1 */
    size_t used;
    char buffer[BLOCK];
};

struct stream {
    int pe;
    struct sink *sink;
    char *held; /* the start of a line */
    size_t held_size, held_room;
};

/* A thread and its streams. The entry of `watched` after theirs is the eventfd that ends it. */
struct relay {
    pthread_t thread;
    size_t first, end;
    bool needs_own_table, has_own_table;
};

static struct stream *open_lines[2];
static struct sink sinks[2];
static const char *label;
static bool needed, finished;
static size_t stream_count, relay_count;
static struct stream *streams;
static struct pollfd *watched; /* one for each stream */
static struct relay *relays;
static int ending = -1; /* the eventfd */
static sem_t has_table;
/* A relay holds this except to poll. The keeper holds it until it has started the PEs. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void flush(struct sink *sink)
{
    for (size_t done = 0; done < sink->used && !sink->error;) {
        ssize_t written = write(sink->descriptor, sink->buffer + done, sink->used - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = sink->descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            sink->error = errno;
    }
    sink->used = 0;
}

static void append(struct sink *sink, const char *text, size_t size)
{
    while (size > 0) {
        size_t part = min_size(size, BLOCK - sink->used);
        memcpy(sink->buffer + sink->used, text, part);
        sink->used += part;
        text += part;
        size -= part;
        if (sink->used == BLOCK)
            flush(sink);
    }
}

static void append_label(const struct stream *stream)
{
    for (const char *at = label; *at; at++) {
        char text[HOST_NAME_MAX + 1] = {*at};
        bool is_field = *at == '%';
        at += is_field;
        if (is_field && *at == 'r')
            snprintf(text, sizeof text, "%d", stream->pe);
        else if (is_field && *at == 'h')
            gethostname(text, sizeof text - 1);
        else if (is_field)
            snprintf(text, sizeof text, "%s", stream->sink == sinks ? "stdout" : "stderr");
        append(stream->sink, text, strlen(text));
    }
}

static void emit(struct stream *stream, const char *text, size_t size)
{
    struct sink *sink = stream->sink;
    while (size > 0) {
        const struct stream *previous = *sink->open_line;
        if (previous && previous != stream)
            append(sink, "\n", 1);
        if (label && previous != stream)
            append_label(stream);
        const char *end = label ? memchr(text, '\n', size) : NULL;
        size_t part = end ? (size_t)(end + 1 - text) : size;
        append(sink, text, part);
        *sink->open_line = text[part - 1] == '\n' ? NULL : stream;
        text += part;
        size -= part;
    }
}

static void emit_held(struct stream *stream)
{
    emit(stream, stream->held, stream->held_size);
    free(stream->held);
    stream->held = NULL;
    stream->held_size = stream->held_room = 0;
}

static bool hold(struct stream *stream, const char *text, size_t size)
{
    size_t total = stream->held_size + size;
    if (total > LONGEST_LINE)
        return false;
    if (total > stream->held_room) {
        char *larger = realloc(stream->held, 2 * total);
        if (!larger)
            return false;
        stream->held = larger;
        stream->held_room = 2 * total;
    }
    memcpy(stream->held + stream->held_size, text, size);
    stream->held_size = total;
    return true;
}

static void take(struct stream *stream, const char *text, size_t size)
{
    const char *last_end = memrchr(text, '\n', size);
    size_t whole = last_end ? (size_t)(last_end + 1 - text) : 0;
    if (whole == 0 && hold(stream, text, size))
        return;
    emit_held(stream);
    emit(stream, text, whole);
    if (whole < size && !hold(stream, text + whole, size - whole))
        emit(stream, text + whole, size - whole);
    flush(stream->sink);
}

static void close_stream(size_t index)
{
    emit_held(&streams[index]);
    flush(streams[index].sink);
    close(watched[index].fd);
    watched[index].fd = -1;
}

/* Returns whether there may be more to read at once. */
static bool read_stream(size_t index)
{
    static char block[BLOCK];
    ssize_t size = read(watched[index].fd, block, sizeof block);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return errno == EINTR;
    if (size > 0)
        take(&streams[index], block, (size_t)size);
    if (size > 0 && streams[index].sink->error != EPIPE)
        return true;
    close_stream(index);
    return false;
}

static bool may_hold_prompt(const struct stream *stream)
{
    return stream->held_size > 0 && stream->sink->is_terminal;
}

/* Containers often refuse unshare, and kernels before 5.9 have no close_range. */
static bool take_own_table(void)
{
#ifdef SYS_close_range
    enum { CLOSE_RANGE_UNSHARING = 2 };
    if (syscall(SYS_close_range, INT_MAX - 1, INT_MAX, CLOSE_RANGE_UNSHARING) == 0)
        return true;
#endif
    return unshare(CLONE_FILES) == 0;
}

static void *run_relay(void *argument)
{
    struct relay *relay = argument;
    if (relay->needs_own_table) {
        relay->has_own_table = take_own_table();
        sem_post(&has_table);
    }
    int limit_ms = -1;
    pthread_mutex_lock(&lock);
    while (!watched[relay->end].revents) {
        pthread_mutex_unlock(&lock);
        bool silent = poll(watched + relay->first, relay->end - relay->first + 1, limit_ms) == 0;
        pthread_mutex_lock(&lock);
        limit_ms = -1;
        for (size_t i = relay->first; i < relay->end; i++) {
            if (watched[i].fd >= 0 && watched[i].revents)
                read_stream(i);
            if (silent && may_hold_prompt(&streams[i])) {
                emit_held(&streams[i]);
                flush(streams[i].sink);
            }
            if (may_hold_prompt(&streams[i]))
                limit_ms = PROMPT_DELAY_MS;
        }
    }
    for (size_t i = relay->first; i < relay->end; i++) {
        while (watched[i].fd >= 0 && read_stream(i))
            continue;
        if (watched[i].fd >= 0)
            close_stream(i);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static bool sinks_are_one_file(void)
{
    struct stat out;
    struct stat err;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

int output_prepare(const struct options *options)
{
    label = options->label;
    needed = options->pes > 1 || label;
    if (!needed)
        return FAR_OK;
    for (int i = 0; i < 2; i++) {
        sinks[i].descriptor = STDOUT_FILENO + i;
        sinks[i].is_terminal = isatty(sinks[i].descriptor);
        sinks[i].open_line = &open_lines[i];
    }
    if (sinks_are_one_file())
        sinks[1].open_line = sinks[0].open_line;
    streams = calloc(3 * (size_t)options->pes, sizeof *streams);
    watched = calloc(3 * (size_t)options->pes, sizeof *watched);
    relays = calloc((size_t)options->pes + 1, sizeof *relays);
    if (!streams || !watched || !relays)
        return fail_memory("the PEs' output");
    sem_init(&has_table, 0, 0);
    pthread_mutex_lock(&lock);
    ending = eventfd(0, EFD_CLOEXEC);
    return ending >= 0 ? FAR_OK : fail_errno("cannot relay the PEs' output (see ulimit -n)");
}

/* Starts a relay for the streams that have none. */
static int start_relay(bool needs_own_table)
{
    struct relay *relay = &relays[relay_count];
    relay->end = stream_count;
    relay->needs_own_table = needs_own_table;
    watched[stream_count] = (struct pollfd){.fd = ending, .events = POLLIN};
    errno = pthread_create(&relay->thread, NULL, run_relay, relay);
    if (errno != 0)
        return fail_errno("cannot start the relay of output (see ulimit -u and -v)");
    relays[++relay_count].first = ++stream_count;
    return FAR_OK;
}

/* Where the descriptors are running out, leaves those of the streams so far to a relay. */
static int make_room(void)
{
    struct relay *relay = &relays[relay_count];
    struct rlimit limit;
    if (stream_count == relay->first || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        (rlim_t)watched[stream_count - 1].fd + SPARE_DESCRIPTORS < limit.rlim_cur)
        return FAR_OK;
    TRY(start_relay(true));
    TEMP_FAILURE_RETRY(sem_wait(&has_table));
    for (size_t i = relay->first; relay->has_own_table && i < relay->end; i++)
        close(watched[i].fd);
    return FAR_OK;
}

/* The C library flushes each line to a terminal, so a PE has one if oshrun has. */
static bool open_terminal(int ends[2])
{
    char name[64];
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    if (unlockpt(ends[0]) == 0 && ptsname_r(ends[0], name, sizeof name) == 0 &&
        tcgetattr(ends[0], &modes) == 0) {
        cfmakeraw(&modes);
        tcsetattr(ends[0], TCSANOW, &modes);
        ends[1] = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        if (ends[1] >= 0)
            return true;
    }
    close(ends[0]);
    return false;
}

int output_connect(int pe, int descriptor)
{
    if (!needed)
        return descriptor;
    if (descriptor == STDOUT_FILENO)
        TRY(make_room());
    struct sink *sink = &sinks[descriptor - STDOUT_FILENO];
    int ends[2];
    bool wants_terminal = descriptor == STDOUT_FILENO && sink->is_terminal;
    if (!(wants_terminal && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno("cannot make a pipe for the output of PE %d (see ulimit -n)", pe);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    streams[stream_count] = (struct stream){.pe = pe, .sink = sink};
    watched[stream_count++] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    return ends[1];
}

int output_start(void)
{
    if (!needed)
        return FAR_OK;
    pthread_mutex_unlock(&lock);
    return start_relay(false);
}

int output_finish(int64_t patience_ns)
{
    if (relay_count == 0)
        return FAR_OK;
    eventfd_write(ending, 1);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec limit = timespec_of(now.tv_sec * SECOND + now.tv_nsec + patience_ns);
    finished = true;
    for (const struct relay *relay = relays; relay < relays + relay_count; relay++)
        finished &= (patience_ns < 0 ? pthread_join(relay->thread, NULL)
                                     : pthread_timedjoin_np(relay->thread, NULL, &limit)) == 0;
    for (int i = 0; i < 2; i++) {
        errno = sinks[i].error;
        if (errno != 0 && errno != EPIPE)
            return fail_errno("cannot write the PEs' standard %s", i == 0 ? "output" : "error");
    }
    return FAR_OK;
}

bool output_lost_its_reader(void)
{
    return sinks[0].error == EPIPE || sinks[1].error == EPIPE;
}

void output_say(const char *message)
{
    bool stalled = relay_count > 0 && !finished;
    if (stalled && poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 0)
        return;
    if (finished && *sinks[1].open_line) {
        *sinks[1].open_line = NULL;
        append(&sinks[1], "\n", 1);
        flush(&sinks[1]);
    }
    say("%s", message);
}
