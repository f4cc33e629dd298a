/* The part of the CUDA driver's interface that Farside calls, declared here so that no toolkit is
 * needed to build. tests/gpu/declarations.c holds it against cuda.h. */
#ifndef FARSIDE_MEMORY_DEVICE_DRIVER_H
#define FARSIDE_MEMORY_DEVICE_DRIVER_H

#include "base/compiler.h"

#define CUDA_LIBRARY "libcuda.so.1"

typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef unsigned long long cuda_address;

/* X(our name, cuda.h's, value) */
#define CUDA_CONSTANTS(X)                                           \
    X(CUDA_OK, CUDA_SUCCESS, 0)                                     \
    X(CUDA_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)              \
    X(CUDA_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)              \
    X(CUDA_NOT_STARTED, CUDA_ERROR_NOT_INITIALIZED, 3)              \
    X(CUDA_ASK_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1)            \
    X(CUDA_ASK_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)           \
    X(CUDA_ASK_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)         \
    X(CUDA_ASK_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)     \
    X(CUDA_ASK_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)    \
    X(CUDA_ASK_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)           \
    X(CUDA_TYPE_HOST, CU_MEMORYTYPE_HOST, 1)                        \
    X(CUDA_TYPE_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                    \
    X(CUDA_TYPE_UNIFIED, CU_MEMORYTYPE_UNIFIED, 4)                  \
    X(CUDA_PIN_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)               \
    X(CUDA_PIN_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, 2)                \
    X(CUDA_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                 \
    X(CUDA_LAZY_PEER_ACCESS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1) \
    X(CUDA_WAIT_AT_LEAST, CU_STREAM_WAIT_VALUE_GEQ, 0)              \
    X(CUDA_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)

#define CUDA_CONSTANT(ours, theirs, value) ours = (value),
enum { CUDA_CONSTANTS(CUDA_CONSTANT) };

struct cuda_handle {
    char bytes[64];
};

struct cuda_copy_2d {
    struct cuda_side {
        size_t x, y;
        unsigned type;
        void *host;
        cuda_address address;
        void *array;
        size_t pitch;
    } from, to;
    size_t width, height;
};

/* X(our name, symbol, parameters). Each returns CUDA_OK or an error. */
#define CUDA_CALLS(X)                                                                             \
    X(init, cuInit, (unsigned flags))                                                             \
    X(describe, cuGetErrorString, (unsigned result, const char **text))                           \
    X(count_devices, cuDeviceGetCount, (int *count))                                              \
    X(get_device, cuDeviceGet, (int *device, int ordinal))                                        \
    X(primary_state, cuDevicePrimaryCtxGetState, (int device, unsigned *flags, int *active))      \
    X(retain_primary, cuDevicePrimaryCtxRetain, (cuda_context * context, int device))             \
    X(current, cuCtxGetCurrent, (cuda_context * context))                                         \
    X(push, cuCtxPushCurrent_v2, (cuda_context context))                                          \
    X(pop, cuCtxPopCurrent_v2, (cuda_context * context))                                          \
    X(swap_capture_mode, cuThreadExchangeStreamCaptureMode, (unsigned *mode))                     \
    X(ask, cuPointerGetAttributes,                                                                \
      (unsigned count, unsigned *questions, void **answers, cuda_address address))                \
    X(allocate, cuMemAlloc_v2, (cuda_address * address, size_t size))                             \
    X(free, cuMemFree_v2, (cuda_address address))                                                 \
    X(allocate_pinned, cuMemHostAlloc, (void **memory, size_t size, unsigned flags))              \
    X(free_pinned, cuMemFreeHost, (void *memory))                                                 \
    X(get_handle, cuIpcGetMemHandle, (struct cuda_handle * handle, cuda_address address))         \
    X(open_handle, cuIpcOpenMemHandle_v2,                                                         \
      (cuda_address * address, struct cuda_handle handle, unsigned flags))                        \
    X(close_handle, cuIpcCloseMemHandle, (cuda_address address))                                  \
    X(create_stream, cuStreamCreate, (cuda_stream * stream, unsigned flags))                      \
    X(destroy_stream, cuStreamDestroy_v2, (cuda_stream stream))                                   \
    X(synchronize, cuStreamSynchronize, (cuda_stream stream))                                     \
    X(stream_context, cuStreamGetCtx, (cuda_stream stream, cuda_context * context))               \
    X(is_capturing, cuStreamIsCapturing, (cuda_stream stream, unsigned *status))                  \
    X(copy, cuMemcpyAsync, (cuda_address to, cuda_address from, size_t size, cuda_stream stream)) \
    X(copy_2d, cuMemcpy2DAsync_v2, (const struct cuda_copy_2d *copy, cuda_stream stream))         \
    X(set_bytes, cuMemsetD8Async,                                                                 \
      (cuda_address address, unsigned char value, size_t size, cuda_stream stream))               \
    X(write_word, cuStreamWriteValue64_v2,                                                        \
      (cuda_stream stream, cuda_address address, uint64_t value, unsigned flags))                 \
    X(wait_for_word, cuStreamWaitValue64_v2,                                                      \
      (cuda_stream stream, cuda_address address, uint64_t value, unsigned flags))

#define CUDA_FIELD(name, symbol, parameters) unsigned(*name) parameters;
struct cuda_driver {
    CUDA_CALLS(CUDA_FIELD)
};

/* Filled in once any of the three calls below has succeeded. */
extern struct cuda_driver cuda;

/* Loads the driver. The program can still choose its visible devices, or fork. */
int cuda_load(void);
/* Initialises it too. FAR_ERR_UNSUPPORTED if there is none, or no device. */
int cuda_start(void);
/* Whether the program has loaded it. Takes no system call to say no. */
bool cuda_is_loaded(void);

/* FAR_OK, or an error whose message is "CUDA cannot ACTION" and the driver's reason. */
int cuda_check(unsigned result, const char *action);

#endif
