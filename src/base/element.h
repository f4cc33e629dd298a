/* The types of element, and which operations each of them has. */
#ifndef FARSIDE_BASE_ELEMENT_H
#define FARSIDE_BASE_ELEMENT_H

#include "base/compiler.h"
#include "base/error.h"
#include <farside.h>

enum { TYPE_COUNT = FAR_LONG_DOUBLE_COMPLEX + 1, OP_COUNT = FAR_LOGICAL_XOR + 1 };
enum { LARGEST_ELEMENT = sizeof(long double _Complex) };

static inline size_t element_size(far_type type)
{
    static const uint8_t sizes[TYPE_COUNT] = {
        1,
        2,
        4,
        8,
        1,
        2,
        4,
        8,
        sizeof(float),
        sizeof(double),
        sizeof(long double),
        sizeof(float _Complex),
        sizeof(double _Complex),
        sizeof(long double _Complex),
    };
    return sizes[type];
}

static inline const char *element_name(far_type type)
{
    static const char *const names[TYPE_COUNT] = {"int8",           "int16",
                                                  "int32",          "int64",
                                                  "uint8",          "uint16",
                                                  "uint32",         "uint64",
                                                  "float",          "double",
                                                  "long double",    "float complex",
                                                  "double complex", "long double complex"};
    return names[type];
}

static inline const char *element_op_name(far_op op)
{
    static const char *const names[OP_COUNT] = {"read", "replace",     "sum",        "product",
                                                "min",  "max",         "and",        "or",
                                                "xor",  "logical and", "logical or", "logical xor"};
    return names[op];
}

static inline bool element_is_integer(far_type type)
{
    return type <= FAR_UINT64;
}

/* Also returns false if `type` or `op` is out of range. */
static inline bool element_has_op(far_type type, far_op op)
{
    if (element_is_integer(type))
        return (unsigned)op < OP_COUNT;
    if (type <= FAR_LONG_DOUBLE)
        return op <= FAR_MAX;
    return (unsigned)type < TYPE_COUNT && op <= FAR_PRODUCT;
}

/* Says why `call` cannot apply `op` to `type`, and returns FAR_ERR_ARGUMENT. */
static inline int element_refuse_op(const char *call, far_type type, far_op op)
{
    if ((unsigned)type >= TYPE_COUNT || (unsigned)op >= OP_COUNT)
        return fail(FAR_ERR_ARGUMENT, "%s cannot apply far_op %d to far_type %d", call, (int)op,
                    (int)type);
    return fail(FAR_ERR_ARGUMENT, "%s cannot apply the operation \"%s\" to elements of %s", call,
                element_op_name(op), element_name(type));
}

#endif
