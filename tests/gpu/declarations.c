/* The library's own declarations of the driver's interface agree with the toolkit's. */
#include "gpu/calls.h"
#include "support/check.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#include <string.h>

#define SAME_CONSTANT(ours, theirs, value) _Static_assert((int)ours == (int)theirs, #theirs);
CUDA_CONSTANTS(SAME_CONSTANT)
SAME_CONSTANT(CUDA_NOT_READY, CUDA_ERROR_NOT_READY, )
SAME_CONSTANT(CUDA_ATTACH_GLOBAL, CU_MEM_ATTACH_GLOBAL, )

#define SAME_FIELD(ours, theirs) \
    _Static_assert(offsetof(struct cuda_copy_2d, ours) == offsetof(CUDA_MEMCPY2D, theirs), #theirs)
SAME_FIELD(from.type, srcMemoryType);
SAME_FIELD(from.address, srcDevice);
SAME_FIELD(from.pitch, srcPitch);
SAME_FIELD(to.type, dstMemoryType);
SAME_FIELD(to.address, dstDevice);
SAME_FIELD(to.pitch, dstPitch);
SAME_FIELD(width, WidthInBytes);
SAME_FIELD(height, Height);
_Static_assert(sizeof(struct cuda_copy_2d) == sizeof(CUDA_MEMCPY2D), "CUDA_MEMCPY2D");
_Static_assert(sizeof(struct cuda_handle) == sizeof(CUipcMemHandle), "CUipcMemHandle");

/* With the layouts checked, the toolkit's structures stand in for ours in the parameters. */
#define cuda_handle CUipcMemHandle_st
#define cuda_copy_2d CUDA_MEMCPY2D_st
#define SAME_TYPE(name, symbol, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), unsigned parameters), #symbol);
CUDA_CALLS(SAME_TYPE)
TEST_CALLS(SAME_TYPE)

/* cuda.h renames a call whose plain symbol is an older version. */
#define TEXT_OF(expanded) #expanded
#define IS_CURRENT(name, symbol, parameters) CHECK(strcmp(#symbol, TEXT_OF(symbol)) == 0);

int main(void)
{
    CUDA_CALLS(IS_CURRENT)
    TEST_CALLS(IS_CURRENT)
    return 0;
}
#else
int main(void)
{
    puts("skipped: the CUDA toolkit is not installed");
    return EXIT_SKIPPED;
}
#endif
