/* What the cases of the MPI layer share. They are one program, because an MPI is slow to start. */
#ifndef FARSIDE_TESTS_MPI_CASES_H
#define FARSIDE_TESTS_MPI_CASES_H

#include "support/check.h"
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum flavor { CREATE, ALLOCATE, DYNAMIC, FLAVORS };
enum { MOST_RANKS = 8, PAGE = 4096 };

/* A zeroed window of bytes, which Farside is known to serve. */
struct arena {
    MPI_Win win;
    enum flavor flavor;
    void *base, *allocation;
    MPI_Aint at[MOST_RANKS]; /* the displacement of each rank's first byte */
};

extern int me, ranks, next, previous;
extern bool is_direct;      /* the ranks can map each other's memory */
extern bool next_is_direct; /* this rank can map the next one's */
extern bool is_networked;   /* each is a node of its own */

struct arena arena_open(enum flavor flavor, size_t size);
struct arena arena_open_with(enum flavor flavor, size_t size, const char *key, const char *value);
void arena_close(struct arena *arena);

/* A barrier that yields, since there may be more ranks than cores. */
void meet(void);
/* Between these, each rank's memory is its own to read and write. */
void settle(MPI_Win win);

bool has_info(MPI_Win win, const char *key, const char *value);
bool is_served(MPI_Win win);
MPI_Info info_of(const char *key, const char *value);
MPI_Group group_of(int rank);
uint64_t next_random(uint64_t *state);

void test_windows(void);
void test_operations(void);
void test_datatypes(void);
void test_spare_types(void);
void test_epochs(void);
void test_locks(void);
void test_requests(void);
void test_errors(void);
void test_progress(void);
void test_waits(void);
void test_quick(void);
void test_sizes(void);
void test_threads(void);
void test_pointers(void);
void test_memory(void);
void test_churn(void);
void test_adoption(void);

#endif
