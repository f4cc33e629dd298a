/* The sparse array keeps each entry apart, visits all that were made, and lets threads race. */
#include "base/sparse.h"

#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void entries_are_found_and_visited(void **state)
{
    (void)state;
    static const int counts[] = {1, 16, 17, 1024, 1025, 1000000, INT_MAX};
    for (const int *count = counts; count < counts + COUNT_OF(counts); count++) {
        struct sparse array;
        sparse_init(&array, *count, sizeof(int64_t));
        assert_null(sparse_find(&array, *count - 1));
        assert_int_equal(sparse_next(&array, 0), -1);
        int64_t made = 0;
        for (int index = *count - 1; index >= 0; index = index / 3 * 2 - 1, made++)
            *(int64_t *)sparse_get(&array, index, malloc) += 1 + (int64_t)index;
        int64_t visited = 0;
        int64_t found = 0;
        SPARSE_EACH (index, &array) {
            int64_t value = *(int64_t *)sparse_find(&array, index);
            assert_true(index < *count && (value == 0 || value == 1 + (int64_t)index));
            found += value != 0;
            visited++;
        }
        assert_int_equal(found, made);
        assert_true(visited <= made * SPARSE_LEAF);
        sparse_free(&array);
    }
}

static void *refuse(size_t size)
{
    (void)size;
    return NULL;
}

static void a_failed_allocation_makes_nothing(void **state)
{
    (void)state;
    struct sparse array;
    sparse_init(&array, 5000, 1);
    assert_non_null(sparse_get(&array, 0, malloc));
    assert_null(sparse_get(&array, 4999, refuse));
    assert_int_equal(sparse_next(&array, SPARSE_LEAF), -1);
    sparse_free(&array);
}

enum { THREADS = 4, COUNT = 1000000, STEP = 997 };

static void *count_in(void *array)
{
    for (int index = 0; index < COUNT; index += STEP)
        atomic_fetch_add((_Atomic int *)sparse_get(array, index, malloc), 1);
    return NULL;
}

static void threads_get_the_same_entry(void **state)
{
    (void)state;
    struct sparse array;
    pthread_t threads[THREADS];
    sparse_init(&array, COUNT, sizeof(_Atomic int));
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_in, &array), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int index = 0; index < COUNT; index += STEP)
        assert_int_equal(*(_Atomic int *)sparse_find(&array, index), THREADS);
    sparse_free(&array);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(entries_are_found_and_visited),
                                       cmocka_unit_test(a_failed_allocation_makes_nothing),
                                       cmocka_unit_test(threads_get_the_same_entry)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
