/* Programs of named cases, each run in a process of its own, and what the cases have in common. */
#ifndef FARSIDE_TESTS_MEMORY_CASE_H
#define FARSIDE_TESTS_MEMORY_CASE_H

#include "memory/adopt/share.h"
#include "memory/pool.h"
#include "support/check.h"
#include <farside.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

/* CMakeLists.txt makes a test of each line that starts with this. */
#define CASE(name)                                                 \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        add_case(#name, name);                                     \
    }                                                              \
    static void name(void)

#define PAGE page_size()

void add_case(const char *name, void (*run)(void));
_Noreturn void skip(const char *why);

/* Private pages between two inaccessible ones, so that they are a mapping of their own. */
char *map_pages(size_t size);
/* Bytes that depend on `seed` and on their position, and are never zero. */
void fill(char *bytes, size_t size, unsigned seed);
bool is_filled(const char *bytes, size_t size, unsigned seed);
bool is_zero(const char *bytes, size_t size);

struct share acquire(void *base, size_t size);
struct share acquire_undisturbed(void *base, size_t size);
/* The views of this process's pool that a peer would have. */
struct views *open_own_pool(void);
/* These bytes as a peer would map them. */
char *as_peer(const void *base, size_t size);
bool is_shared(const void *address);
/* The memory that the pool's file takes. */
size_t pool_usage(void);
size_t count_mappings(void);
size_t count_descriptors(void);

/* A thread that does nothing until the process ends. */
void start_bystander(void);
/* Runs `child` in a forked process, which must succeed. */
void in_child(void (*child)(void));
void expect_success(pid_t child);

#endif
