/* What the parts of the simulated job share. Its first node is real, and all others are imitated.
 */
#ifndef FARSIDE_BENCH_SIMULATED_H
#define FARSIDE_BENCH_SIMULATED_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* As long as an address of the tcp module. The mirror checks that it is given the right one. */
struct mirror_address {
    int64_t process;
    uint64_t sockets; /* real process i listens on this name plus i */
    char unused[24];
};

/* What a real process has measured. Memory is in bytes. */
struct figures {
    double join_cpu_ms, held, peak, directory, team, region;
};

enum { FIGURES_DESCRIPTOR = 3, LAUNCHER_DESCRIPTOR };

/* The life of a real process, which writes its figures to FIGURES_DESCRIPTOR. */
void member_run(void);

#define REQUIRE(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                                \
        }                                                                           \
    } while (0)

#endif
