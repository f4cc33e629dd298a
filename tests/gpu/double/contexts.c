/* The double's devices and contexts, and the refusals that tests ask for. */
#include "double.h"
#include <pthread.h>
#include <string.h>

enum { DEEPEST = 8 };

static struct CUctx_st primaries[DEVICES] = {{.ordinal = 0}, {.ordinal = 1}};
static _Atomic bool is_initialized;
static _Thread_local cuda_context stack[DEEPEST];
static _Thread_local int depth;

static struct {
    pthread_mutex_t lock;
    const char *symbol;
    unsigned successes, result;
} refusal = {.lock = PTHREAD_MUTEX_INITIALIZER};

unsigned cuda_double_refuse(const char *symbol, unsigned successes, unsigned result)
{
    pthread_mutex_lock(&refusal.lock);
    refusal.symbol = symbol;
    refusal.successes = successes;
    refusal.result = result;
    pthread_mutex_unlock(&refusal.lock);
    return CUDA_OK;
}

unsigned refusal_of(const char *symbol)
{
    unsigned result = is_initialized ? CUDA_OK : CUDA_NOT_STARTED;
    pthread_mutex_lock(&refusal.lock);
    if (refusal.symbol && strcmp(refusal.symbol, symbol) == 0) {
        if (refusal.successes == 0)
            result = refusal.result;
        else
            refusal.successes--;
    }
    pthread_mutex_unlock(&refusal.lock);
    return result;
}

cuda_context current_context(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

unsigned cuInit(unsigned flags)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (flags != 0 || (visible && !*visible))
        return flags != 0 ? CUDA_INVALID_VALUE : NO_DEVICE;
    is_initialized = true;
    return CUDA_OK;
}

unsigned cuGetErrorString(unsigned result, const char **text)
{
    *text = result == NO_DEVICE            ? "no CUDA-capable device is detected"
            : result == CUDA_OUT_OF_MEMORY ? "out of memory"
                                           : "the double refuses";
    return CUDA_OK;
}

unsigned cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return refusal_of(__func__);
}

unsigned cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal >= 0 && ordinal < DEVICES ? refusal_of(__func__) : CUDA_INVALID_VALUE;
}

unsigned cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = primaries[device].is_active;
    return refusal_of(__func__);
}

unsigned cuDevicePrimaryCtxRetain(cuda_context *context, int device)
{
    *context = &primaries[device];
    primaries[device].is_active = true;
    return refusal_of(__func__);
}

unsigned cuCtxGetCurrent(cuda_context *context)
{
    *context = current_context();
    return refusal_of(__func__);
}

unsigned cuCtxSetCurrent(cuda_context context)
{
    depth -= depth > 0;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_OK;
}

unsigned cuCtxPushCurrent_v2(cuda_context context)
{
    if (!context)
        return INVALID_CONTEXT;
    CHECK(depth < DEEPEST);
    stack[depth++] = context;
    return CUDA_OK;
}

unsigned cuCtxPopCurrent_v2(cuda_context *context)
{
    CHECK(depth > 0);
    *context = stack[--depth];
    return CUDA_OK;
}

unsigned cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    static _Thread_local unsigned own;
    unsigned before = own;
    own = *mode;
    *mode = before;
    return CUDA_OK;
}
