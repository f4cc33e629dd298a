/* Part of shmem.h: waits and tests for sets of shorts. The standard has no such functions, but
 * programs pass shorts to the generic forms, so these are made of the calls for one variable. */
#ifndef FARSIDE_SHMEM_SHORT_SETS_H
#define FARSIDE_SHMEM_SHORT_SETS_H

/* clang-format off */

#define FAR_SHMEM_SHORT_FUNCTION static __inline__ __attribute__((__unused__))

/* Element far_i is compared with `value`. An `_any` call starts at a random element, so that
 * repeated calls come to every one that is satisfied. */
#define FAR_SHMEM_SHORT_FORMS(N, T, form, parameter, argument, value) \
    FAR_SHMEM_SHORT_FUNCTION int far_shmem##N##_test_all##form( \
        T *ivars, size_t nelems, const int *status, int cmp, parameter) \
    { \
        for (size_t far_i = 0; far_i < nelems; far_i++) \
            if (far_shmem_is_member(status, far_i) && !shmem##N##_test(&ivars[far_i], cmp, value)) \
                return 0; \
        return 1; \
    } \
    FAR_SHMEM_SHORT_FUNCTION size_t far_shmem##N##_test_any##form( \
        T *ivars, size_t nelems, const int *status, int cmp, parameter) \
    { \
        size_t far_start = far_shmem_random(); \
        for (size_t far_step = 0; far_step < nelems; far_step++) { \
            size_t far_i = (far_start + far_step) % nelems; \
            if (far_shmem_is_member(status, far_i) && shmem##N##_test(&ivars[far_i], cmp, value)) \
                return far_i; \
        } \
        return SIZE_MAX; \
    } \
    FAR_SHMEM_SHORT_FUNCTION size_t far_shmem##N##_test_some##form( \
        T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, parameter) \
    { \
        size_t far_found = 0; \
        for (size_t far_i = 0; far_i < nelems; far_i++) \
            if (far_shmem_is_member(status, far_i) && shmem##N##_test(&ivars[far_i], cmp, value)) \
                indices[far_found++] = far_i; \
        return far_found; \
    } \
    FAR_SHMEM_SHORT_FUNCTION void far_shmem##N##_wait_until_all##form( \
        T *ivars, size_t nelems, const int *status, int cmp, parameter) \
    { \
        for (size_t far_i = 0; far_i < nelems; far_i++) \
            if (far_shmem_is_member(status, far_i)) \
                shmem##N##_wait_until(&ivars[far_i], cmp, value); \
    } \
    FAR_SHMEM_SHORT_FUNCTION size_t far_shmem##N##_wait_until_any##form( \
        T *ivars, size_t nelems, const int *status, int cmp, parameter) \
    { \
        size_t far_index = SIZE_MAX; \
        while (far_index == SIZE_MAX && far_shmem_has_members(status, nelems)) \
            far_index = far_shmem##N##_test_any##form(ivars, nelems, status, cmp, argument); \
        return far_index; \
    } \
    FAR_SHMEM_SHORT_FUNCTION size_t far_shmem##N##_wait_until_some##form( \
        T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, parameter) \
    { \
        size_t far_found = 0; \
        while (far_found == 0 && far_shmem_has_members(status, nelems)) \
            far_found = far_shmem##N##_test_some##form(ivars, nelems, indices, status, cmp, \
                                                       argument); \
        return far_found; \
    }

#define FAR_SHMEM_SHORT_SETS(unused, N, T) \
    FAR_SHMEM_SHORT_FORMS(N, T, , T cmp_value, cmp_value, cmp_value) \
    FAR_SHMEM_SHORT_FORMS(N, T, _vector, const T *cmp_values, cmp_values, cmp_values[far_i])

/* clang-format on */

FAR_SHMEM_SHORT_FUNCTION int far_shmem_is_member(const int *status, size_t far_i)
{
    return !status || status[far_i] == 0;
}

FAR_SHMEM_SHORT_FUNCTION int far_shmem_has_members(const int *status, size_t nelems)
{
    size_t far_i = 0;
    while (far_i < nelems && !far_shmem_is_member(status, far_i))
        far_i++;
    return far_i < nelems;
}

FAR_SHMEM_SHORT_FUNCTION size_t far_shmem_random(void)
{
    static __thread uint64_t far_state;
    far_state = far_state * UINT64_C(6364136223846793005) + 1;
    return (size_t)(far_state >> 32);
}

FAR_SHMEM_SHORTS(FAR_SHMEM_SHORT_SETS, )

#endif
