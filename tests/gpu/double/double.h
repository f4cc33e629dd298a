/* A stand-in for the CUDA driver, with two devices. It is strict wherever CUDA's documentation
 * allows: the host faults on a device pointer, work finishes late, a handle cannot be opened by
 * its maker, allocating and freeing wait for every stream, and what is undefined aborts. */
#ifndef FARSIDE_TESTS_GPU_DOUBLE_H
#define FARSIDE_TESTS_GPU_DOUBLE_H

#include "gpu/calls.h"
#include "support/check.h"

#define CUDA_PROTOTYPE(name, symbol, parameters) unsigned symbol parameters;
CUDA_CALLS(CUDA_PROTOTYPE)
TEST_CALLS(CUDA_PROTOTYPE)
DOUBLE_CONTROLS(CUDA_PROTOTYPE)

enum { NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum { DEVICES = 2 };

struct CUctx_st {
    int ordinal;
    _Atomic bool is_active;
};

cuda_context current_context(void);
unsigned refusal_of(const char *symbol);

/* Begins a call that needs a context, and that a test may have told to fail. */
#define ENTER()                                   \
    do {                                          \
        unsigned refusal_ = refusal_of(__func__); \
        if (refusal_ != CUDA_OK)                  \
            return refusal_;                      \
        if (!current_context())                   \
            return INVALID_CONTEXT;               \
    } while (0)

/* Where a copy engine finds the bytes. NULL if they are pageable, or not all in one allocation. */
char *engine_address(cuda_address address, size_t size);
bool is_allocated(cuda_address address);
/* In a process that plays a kernel's thread. */
void open_devices_to_this_process(void);

/* Waits for what all streams of the current context have been given so far. */
void await_context(void);

struct launch {
    void (*kernel)(void *argument);
    void *argument;
    unsigned blocks, threads;
};

void run_kernel(const struct launch *launch);

#endif
