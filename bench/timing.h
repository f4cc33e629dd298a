/* What the benchmark programs share: a clock, a row, and the way a row is timed. */
#ifndef FARSIDE_BENCH_TIMING_H
#define FARSIDE_BENCH_TIMING_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { KIB = 1024, MIB = 1024 * KIB };
/* Every program's rows cycle through SLOTS words, copy BIG bytes, and update TABLE words a PE. */
enum { SLOTS = 512, PAGE = 4 * KIB, BIG = 4 * MIB, TABLE = 4 * MIB };

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define REQUIRE(condition)                                                                \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "wrong result: %s:%d: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                                      \
        }                                                                                 \
    } while (0)

/* A row does n operations, checks their effect, and returns the nanoseconds they took. */
struct row {
    const char *name;
    double (*run)(long n);
};

static inline double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Forty random bits. */
static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 24;
}

/* Stays away from the library for this long, as a process that is computing does. */
static inline void compute_for(double ns)
{
    double end = now_ns() + ns;
    while (now_ns() < end)
        continue;
}

static inline int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Median nanoseconds per operation, over samples of at least 20 ms unless finding that length
 * takes a second. `agree` gives every process the first one's answer. */
static inline double time_row(const struct row *row, bool (*agree)(bool))
{
    double samples[5];
    long n = 1;

    row->run(n);
    double start = now_ns();
    while (n < 1L << 28 && !agree(row->run(n) > 2e7 || now_ns() - start > 1e9))
        n *= 2;
    for (size_t i = 0; i < COUNT(samples); i++)
        samples[i] = row->run(n) / (double)n;
    qsort(samples, COUNT(samples), sizeof samples[0], compare_doubles);
    return samples[COUNT(samples) / 2];
}

/* Times those of the named rows that this program has, and prints "name nanoseconds" for each. */
static inline void run_rows(const struct row *rows, size_t count, char **names, bool prints,
                            bool (*agree)(bool))
{
    for (; *names; names++) {
        for (size_t i = 0; i < count; i++) {
            if (strcmp(rows[i].name, *names) != 0)
                continue;
            double ns = time_row(&rows[i], agree);
            if (prints) {
                printf("%s %.3f\n", rows[i].name, ns);
                fflush(stdout);
            }
        }
    }
}

#endif
