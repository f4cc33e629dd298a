/* Each thread's error message, and the names of the codes. */
#include "base/error.h"

#include "base/cancellation.h"
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The message is on the heap. Once a library has one FAST_THREAD_LOCAL variable, all of its
 * thread-local data counts against the small static TLS that dlopen can provide. */
static pthread_key_t message_key;
static pthread_once_t message_once = PTHREAD_ONCE_INIT;
static bool have_key;

static void make_key(void)
{
    have_key = pthread_key_create(&message_key, free) == 0;
}

static char *message_buffer(void)
{
    pthread_once(&message_once, make_key);
    if (!have_key)
        return NULL;
    char *buffer = pthread_getspecific(message_key);
    if (buffer)
        return buffer;
    buffer = calloc(1, ERROR_MESSAGE_SIZE);
    if (buffer && pthread_setspecific(message_key, buffer) != 0) {
        free(buffer);
        return NULL;
    }
    return buffer;
}

PRINTF_LIKE(2, 0) static void describe(int cause, const char *format, va_list arguments)
{
    char text[ERROR_MESSAGE_SIZE];
    char reason[128];
    vsnprintf(text, sizeof text, format, arguments);
    size_t used = strlen(text);
    if (cause != 0)
        snprintf(text + used, sizeof text - used, ": %s", strerror_r(cause, reason, sizeof reason));
    char *buffer = message_buffer();
    if (buffer)
        memcpy(buffer, text, strlen(text) + 1);
}

void error_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(0, format, arguments);
    va_end(arguments);
}

void error_describe_errno(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(errno, format, arguments);
    va_end(arguments);
}

void say(const char *format, ...)
{
    char line[2 * ERROR_MESSAGE_SIZE] = "farside: ";
    size_t used = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used - 1, format, arguments);
    va_end(arguments);
    used = strlen(line);
    line[used++] = '\n';
    int cancel_state = cancellation_disable();
    while (write(STDERR_FILENO, line, used) < 0 && errno == EINTR)
        continue;
    cancellation_restore(cancel_state);
}

const char *far_error_message(void)
{
    const char *buffer = message_buffer();
    return buffer ? buffer : "out of memory for the error's message";
}

const char *far_strerror(int code)
{
    static const char *const names[] = {
        [-FAR_OK] = "success",
        [-FAR_ERR_ARGUMENT] = "invalid argument",
        [-FAR_ERR_RANK] = "no such member",
        [-FAR_ERR_RANGE] = "outside the target's memory",
        [-FAR_ERR_ALIGNMENT] = "misaligned atomic",
        [-FAR_ERR_STATE] = "not allowed now",
        [-FAR_ERR_UNSUPPORTED] = "not provided",
        [-FAR_ERR_MEMORY] = "out of memory",
        [-FAR_ERR_SYSTEM] = "refused by the system",
        [-FAR_ERR_SETTING] = "invalid setting",
        [-FAR_ERR_PEER] = "a peer has died",
        [-FAR_ERR_TIMEOUT] = "timed out",
        [-FAR_ERR_BUSY] = "would have to wait",
        [-FAR_ERR_READ_ONLY] = "the region is read-only",
        [-FAR_ERR_DESCRIPTOR] = "damaged, stale or withdrawn descriptor",
    };
    return code <= 0 && code > -(int)COUNT_OF(names) ? names[-code] : "unknown error code";
}

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const char *far_version(void)
{
    return VERSION_TEXT(FAR_VERSION_MAJOR, FAR_VERSION_MINOR, FAR_VERSION_PATCH);
}
