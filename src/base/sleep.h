/* The clock, and sleeping on a word of memory that may be shared between processes. */
#ifndef FARSIDE_BASE_SLEEP_H
#define FARSIDE_BASE_SLEEP_H

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline int64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / SECOND, .tv_nsec = ns % SECOND};
}

/* May wake early. The C library's call would be a cancellation point. */
static inline void sleep_for(int64_t ns)
{
    struct timespec length = timespec_of(ns);
    syscall(SYS_nanosleep, &length, NULL);
}

/* Sleeps while `*word` is `expected`, for at most `ns` (negative: no limit). May wake early. */
static inline void sleep_on(_Atomic uint32_t *word, uint32_t expected, int64_t ns)
{
    struct timespec limit = timespec_of(ns);
    syscall(SYS_futex, word, FUTEX_WAIT, expected, ns < 0 ? NULL : &limit, NULL, 0);
}

static inline void wake_sleepers(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Has the kernel atomically add zero to an aligned word, which fails if the word is read-only. */
static inline bool word_is_writable(uintptr_t address)
{
    uint32_t nobody = 0;
    return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0L, address,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

#endif
