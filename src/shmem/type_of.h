/* The core's name for each of the standard's types. */
#ifndef FARSIDE_SHMEM_TYPE_OF_H
#define FARSIDE_SHMEM_TYPE_OF_H

#include "base/element.h"

/* `size` is 1, 2, 4 or 8. */
static inline far_type integer_type(size_t size, bool is_signed)
{
    return (far_type)((is_signed ? FAR_INT8 : FAR_UINT8) + __builtin_ctzl(size));
}

/* clang-format off */
#define TYPE_OF(T) \
    _Generic((T)0, \
        float: FAR_FLOAT, \
        double: FAR_DOUBLE, \
        long double: FAR_LONG_DOUBLE, \
        float _Complex: FAR_FLOAT_COMPLEX, \
        double _Complex: FAR_DOUBLE_COMPLEX, \
        default: integer_type(sizeof(T), (double)(T)-1 < 0))
/* clang-format on */

#endif
