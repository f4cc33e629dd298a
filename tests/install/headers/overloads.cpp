/* The generic forms and std::complex in C++, in a job of one PE. */
#include "../../support/check.h"
#include <complex>

extern "C" {
#include <shmem.h>
}

static shmem_team_t world = SHMEM_TEAM_WORLD;
static uint64_t flag;

/* Programs wrote such overloads while the header had none. */
static int own_calls;
static void shmem_p(char *dest, char value, int pe)
{
    own_calls++;
    shmem_char_p(dest, value, pe);
}

/* `ctx` is a context, or nothing. */
template <class T, class... Context> static void transfers(Context... ctx)
{
    static T a[6];
    const T values[] = {1, 2, 3, 4, 5, 6};
    T back[6] = {};
    shmem_put(ctx..., a, values, 6, 0);
    shmem_quiet();
    shmem_iget(ctx..., back, a, 1, 2, 3, 0);
    CHECK(back[1] == 3 && back[2] == 5 && back[3] == 0);
    shmem_ibget(ctx..., back, a, 2, 3, 2, 2, 0);
    CHECK(back[1] == 2 && back[2] == 4 && back[3] == 5);
    shmem_p(ctx..., a, 9, 0);
    shmem_iput(ctx..., a + 1, values, 2, 1, 2, 0);
    shmem_quiet();
    CHECK(shmem_g(ctx..., a, 0) == 9 && a[3] == 2);
    shmem_ibput(ctx..., a, values, 3, 2, 2, 2, 0);
    shmem_put_nbi(ctx..., a + 5, values, 1, 0);
    shmem_quiet();
    shmem_get(ctx..., back, a + 3, 1, 0);
    shmem_get_nbi(ctx..., back + 1, a + 5, 1, 0);
    shmem_signal_set(ctx..., &flag, 1, 0);
    shmem_quiet();
    shmem_signal_add(ctx..., &flag, 2, 0);
    shmem_put_signal(ctx..., a, values + 4, 1, &flag, 4, SHMEM_SIGNAL_ADD, 0);
    shmem_put_signal_nbi(ctx..., a + 1, values + 5, 1, &flag, 8, SHMEM_SIGNAL_ADD, 0);
    shmem_quiet();
    CHECK(back[0] == 3 && back[1] == 1 && a[0] == 5 && a[1] == 6 && flag == 15);
}

template <class T, class... Context> static void atomics(Context... ctx)
{
    static T x;
    T old[8];
    shmem_atomic_set(ctx..., &x, 1, 0);
    shmem_atomic_add(ctx..., &x, 2, 0);
    shmem_atomic_inc(ctx..., &x, 0);
    CHECK_EQUAL(shmem_atomic_fetch_inc(ctx..., &x, 0), 4);
    CHECK_EQUAL(shmem_atomic_fetch_add(ctx..., &x, 2, 0), 5);
    CHECK_EQUAL(shmem_atomic_compare_swap(ctx..., &x, 7, 8, 0), 7);
    CHECK_EQUAL(shmem_atomic_swap(ctx..., &x, 12, 0), 8);
    shmem_atomic_and(ctx..., &x, 6, 0);
    shmem_atomic_or(ctx..., &x, 5, 0);
    shmem_atomic_xor(ctx..., &x, 9, 0);
    CHECK_EQUAL(shmem_atomic_fetch_and(ctx..., &x, 6, 0), 12);
    CHECK_EQUAL(shmem_atomic_fetch_or(ctx..., &x, 5, 0), 4);
    CHECK_EQUAL(shmem_atomic_fetch_xor(ctx..., &x, 9, 0), 5);
    shmem_atomic_fetch_and_nbi(ctx..., old, &x, 6, 0);
    shmem_atomic_fetch_or_nbi(ctx..., old + 1, &x, 5, 0);
    shmem_atomic_fetch_xor_nbi(ctx..., old + 2, &x, 9, 0);
    shmem_atomic_fetch_inc_nbi(ctx..., old + 3, &x, 0);
    shmem_atomic_fetch_add_nbi(ctx..., old + 4, &x, 2, 0);
    shmem_atomic_compare_swap_nbi(ctx..., old + 5, &x, 15, 16, 0);
    shmem_atomic_swap_nbi(ctx..., old + 6, &x, 17, 0);
    shmem_atomic_fetch_nbi(ctx..., old + 7, &x, 0);
    shmem_quiet();
    const T expected[] = {12, 4, 5, 12, 13, 15, 16, 17};
    for (int i = 0; i < 8; i++)
        CHECK_EQUAL(old[i], expected[i]);
    CHECK_EQUAL(shmem_atomic_fetch(ctx..., &x, 0), 17);
}

static void deprecated_atomics()
{
    static int x;
    shmem_set(&x, 1, 0);
    shmem_add(&x, 2, 0);
    shmem_inc(&x, 0);
    CHECK(shmem_finc(&x, 0) == 4 && shmem_fadd(&x, 2, 0) == 5 && shmem_cswap(&x, 7, 8, 0) == 7);
    CHECK(shmem_swap(&x, 9, 0) == 8 && shmem_fetch(&x, 0) == 9);
}

template <class T> static void waits()
{
    static T a[] = {1, 2};
    static volatile T old_style = 3;
    const T values[] = {0, 2};
    size_t at[2];
    shmem_wait_until(a, SHMEM_CMP_EQ, 1);
    shmem_wait_until(&old_style, SHMEM_CMP_EQ, 3);
    shmem_wait_until_all(a, 2, NULL, SHMEM_CMP_GT, 0);
    shmem_wait_until_all_vector(a, 2, NULL, SHMEM_CMP_GE, values);
    CHECK(shmem_test(a, SHMEM_CMP_LT, 2) && !shmem_test_all(a, 2, NULL, SHMEM_CMP_EQ, 1));
    CHECK(shmem_test_all_vector(a, 2, NULL, SHMEM_CMP_GE, values));
    CHECK_EQUAL(shmem_wait_until_any(a, 2, NULL, SHMEM_CMP_EQ, 2), 1);
    CHECK_EQUAL(shmem_test_any(a, 2, NULL, SHMEM_CMP_EQ, 2), 1);
    CHECK_EQUAL(shmem_wait_until_any_vector(a, 2, NULL, SHMEM_CMP_EQ, values), 1);
    CHECK_EQUAL(shmem_test_any_vector(a, 2, NULL, SHMEM_CMP_EQ, values), 1);
    CHECK_EQUAL(shmem_wait_until_some(a, 2, at, NULL, SHMEM_CMP_GT, 0), 2);
    CHECK_EQUAL(shmem_test_some(a, 2, at, NULL, SHMEM_CMP_GT, 0), 2);
    CHECK_EQUAL(shmem_wait_until_some_vector(a, 2, at, NULL, SHMEM_CMP_EQ, values), 1);
    CHECK_EQUAL(shmem_test_some_vector(a, 2, at, NULL, SHMEM_CMP_EQ, values), 1);
}

/* With one PE, a collective copies its two elements. */
#define CHECK_COPIES(call) \
    dest[1] = T();         \
    CHECK((call) == 0 && dest[1] == source[1])

template <class T> static void sums(T value)
{
    static T source[2];
    static T dest[2];
    source[1] = value;
    CHECK_COPIES(shmem_sum_reduce(world, dest, source, 2));
    CHECK_COPIES(shmem_prod_reduce(world, dest, source, 2));
    CHECK_COPIES(shmem_sum_inscan(world, dest, source, 2));
    CHECK(shmem_sum_exscan(world, dest, source, 2) == 0 && dest[1] == T());
}

template <class T> static void collectives()
{
    static T source[] = {1, 2};
    static T dest[2];
    CHECK_EQUAL(shmem_sync(world), 0);
    CHECK_COPIES(shmem_broadcast(world, dest, source, 2, 0));
    CHECK_COPIES(shmem_collect(world, dest, source, 2));
    CHECK_COPIES(shmem_fcollect(world, dest, source, 2));
    CHECK_COPIES(shmem_alltoall(world, dest, source, 2));
    CHECK_COPIES(shmem_alltoalls(world, dest, source, 1, 1, 2));
    CHECK_COPIES(shmem_min_reduce(world, dest, source, 2));
    CHECK_COPIES(shmem_max_reduce(world, dest, source, 2));
    CHECK_COPIES(shmem_and_reduce(world, dest, source, 2));
    CHECK_COPIES(shmem_or_reduce(world, dest, source, 2));
    CHECK_COPIES(shmem_xor_reduce(world, dest, source, 2));
}

static void typed_complex_calls()
{
    typedef std::complex<double> T;
    static T source[] = {T(1, 2), T(3, 4)};
    static T dest[2];
    static T work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    static long sync[SHMEM_REDUCE_SYNC_SIZE];
    CHECK_COPIES(shmem_complexd_sum_reduce(world, dest, source, 2));
    CHECK_COPIES((shmem_complexd_prod_to_all(dest, source, 2, 0, 0, 1, work, sync), 0));
    static far_shmem_complexd as_in_c;
    CHECK_EQUAL(shmem_complexd_sum_reduce(world, &as_in_c, &as_in_c, 1), 0);
    CHECK_EQUAL(shmem_sum_reduce(world, &as_in_c, &as_in_c, 1), 0);
}

int main()
{
    shmem_init();
    transfers<char>();
    CHECK_EQUAL(own_calls, 1);
    transfers<long double>(SHMEM_CTX_DEFAULT);
    atomics<int32_t>();
    atomics<unsigned long long>(SHMEM_CTX_DEFAULT);
    deprecated_atomics();
    waits<long>();
    waits<short>();
    collectives<uint16_t>();
    sums(2.5);
    sums(std::complex<float>(1, 2));
    sums(std::complex<double>(1, 2));
    typed_complex_calls();
    shmem_finalize();
    return 0;
}
