/* Litmus tests: small programs that look for an outcome which the order of operations forbids.
 * They are written once, for any interface that can be described as a subject. */
#ifndef FARSIDE_TESTS_LITMUS_H
#define FARSIDE_TESTS_LITMUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LITMUS_WORDS = 24 * 1024 };

/* Each member exposes LITMUS_WORDS words, zero at first. `at` and `count` are in words. */
struct subject {
    const char *name;
    int me, members;
    const uint64_t *own;
    bool is_ordered;     /* operations on one target need nothing between them */
    bool orders_atomics; /* that holds for atomics on one word */

    /* A source stays as it is until the next flush. */
    void (*put)(int rank, size_t at, const uint64_t *source, size_t count);
    void (*get)(int rank, size_t at, uint64_t *destination, size_t count);
    /* Three atomics. A card can do the last two alone. */
    void (*set)(int rank, size_t at, uint64_t value);
    void (*increment)(int rank, size_t at);
    uint64_t (*fetch)(int rank, size_t at); /* only needed with `orders_atomics` */
    void (*fence)(void);
    void (*flush)(void);
    void (*wait)(size_t at, uint64_t value);
    /* These four may be NULL. There is one lock, which guards the last member's words. */
    void (*lock)(void);
    void (*unlock)(void);
    void (*put_signal)(int rank, size_t at, const uint64_t *source, size_t count, size_t signal_at,
                       uint64_t value);
    void (*wait_signal)(size_t at, uint64_t value);
    void (*gather)(uint64_t *all, const uint64_t *mine, size_t count);
};

/* Collective. Ends the job if it sees a forbidden outcome. */
void litmus_run(const struct subject *chosen);

#endif
