/* Picks the instruction set that the kernels use. */
#include "base/kernels.h"
#include "base/settings.h"

enum instruction_set kernels_in_use = SET_PORTABLE;

enum instruction_set kernels_best(void)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    /* VBMI is not used: it marks the processors that keep their clock rate on 512-bit work. */
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi"))
        return SET_AVX512;
    if (__builtin_cpu_supports("avx2"))
        return SET_AVX2;
#endif
    return SET_PORTABLE;
}

/* Not an ifunc, whose resolver would run before the environment or a sanitizer is ready. */
__attribute__((constructor)) static void pick_kernels(void)
{
    struct settings settings;
    (void)settings_read(&settings); /* a bad value is reported when a job is joined */
    if (settings.kernels != KERNELS_PORTABLE)
        kernels_in_use = kernels_best();
}
