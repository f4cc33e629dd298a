/* For the members of a troupe that are each a job of their own, and pass descriptors on a board. */
#ifndef FARSIDE_TESTS_CONNECT_COMMON_H
#define FARSIDE_TESTS_CONNECT_COMMON_H

#include "support/troupe.h"
#include <string.h>

#define PATIENCE (30 * INT64_C(1000000000))

struct posted {
    _Atomic size_t size; /* zero until it is published */
    unsigned char bytes[FAR_MAX_DESCRIPTOR];
};

enum { BOARD_SIZE = 8 };
extern struct posted *board;

struct test_case {
    const char *name;
    void (*member)(void);
    int members, victim;
};

/* Runs the case that the argument names. The list ends with one that has no name. */
int run_case(const struct test_case *cases, int argc, char **argv);

bool is_by_tcp(void);
void join_alone(void);
far_queue *make_queue(size_t capacity);
/* The memory holds pattern_at(place, offset). `options` may be NULL. */
far_region *make_region(int place, size_t size, const far_region_options *options,
                        unsigned char **base);
void publish_at(int place, far_region *region);
/* These wait for the descriptor. */
int try_connect(int place, int64_t timeout_ns, far_region **region);
far_region *connect_to(int place);
far_event next_event(far_queue *queue);

static inline unsigned char pattern_at(int place, size_t offset)
{
    return (unsigned char)(offset + offset / 251 + 37 * (size_t)place + 1);
}

void fill_pattern(unsigned char *bytes, int place, size_t offset, size_t size);
void check_pattern(const unsigned char *bytes, int place, size_t offset, size_t size);

#define CHECK_FAILS(call, code, words)                          \
    do {                                                        \
        CHECK_EQUAL(call, code);                                \
        if (!strstr(far_error_message(), words))                \
            FAIL("%s says \"%s\"", #call, far_error_message()); \
    } while (0)

#endif
