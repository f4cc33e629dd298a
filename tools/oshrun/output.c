/* The relay of output: one stream from each PE to each of two sinks. */
#include "output.h"

#include "base/error.h"
#include "base/sleep.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <termios.h>

enum {
    BLOCK = 64 << 10,
    /* Beyond this a line leaves in pieces, so that output with no line ends cannot fill memory. */
    LONGEST_LINE = 64 << 20,
    /* A terminal is shown an unfinished line, such as a prompt, after this much silence. */
    PROMPT_DELAY_MS = 100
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

static struct stream *open_lines[2];
static struct sink sinks[2];
static const char *label;
static bool needed, started, finished;
static size_t stream_count;
static struct stream *streams;
static struct pollfd *watched; /* one for each stream, and an eventfd that ends the relay */
static pthread_t thread;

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

static void *relay(void *unused)
{
    int limit_ms = -1;
    while (!watched[stream_count].revents) {
        bool silent = poll(watched, stream_count + 1, limit_ms) == 0;
        limit_ms = -1;
        for (size_t i = 0; i < stream_count; i++) {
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
    for (size_t i = 0; i < stream_count; i++) {
        while (watched[i].fd >= 0 && read_stream(i))
            continue;
        if (watched[i].fd >= 0)
            close_stream(i);
    }
    return unused;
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
    streams = calloc(2 * (size_t)options->pes, sizeof *streams);
    watched = calloc(2 * (size_t)options->pes + 1, sizeof *watched);
    return streams && watched ? FAR_OK : fail_memory("the PEs' output");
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
    watched[stream_count] = (struct pollfd){.fd = eventfd(0, EFD_CLOEXEC), .events = POLLIN};
    if (watched[stream_count].fd >= 0) {
        errno = pthread_create(&thread, NULL, relay, NULL);
        started = errno == 0;
    }
    return started ? FAR_OK : fail_errno("cannot start the relay of output (see ulimit -u and -v)");
}

int output_finish(int64_t patience_ns)
{
    if (!started)
        return FAR_OK;
    eventfd_write(watched[stream_count].fd, 1);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec limit = timespec_of(now.tv_sec * SECOND + now.tv_nsec + patience_ns);
    finished = (patience_ns < 0 ? pthread_join(thread, NULL)
                                : pthread_timedjoin_np(thread, NULL, &limit)) == 0;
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
    bool stalled = started && !finished;
    if (stalled && poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 0)
        return;
    if (finished && *sinks[1].open_line) {
        *sinks[1].open_line = NULL;
        append(&sinks[1], "\n", 1);
        flush(&sinks[1]);
    }
    say("%s", message);
}
