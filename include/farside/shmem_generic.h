/* Part of shmem.h: the C11 generic forms. The number of arguments tells whether a context leads
 * them, and the first pointer's element type selects the function. */
#ifndef FARSIDE_SHMEM_GENERIC_H
#define FARSIDE_SHMEM_GENERIC_H

#include "shmem_short_sets.h"

/* clang-format off */

#define FAR_SHMEM_CASE(op, N, T) , T: shmem##N##op
#define FAR_SHMEM_CTX_CASE(op, N, T) , T: shmem_ctx##N##op
#define FAR_SHMEM_SHORT_CASE(op, N, T) , T: far_shmem##N##op

#define FAR_SHMEM_PLAIN(types, op, pointer, ...) \
    _Generic(*(pointer) FAR_SHMEM##types##_DISTINCT(FAR_SHMEM_CASE, op))(pointer, __VA_ARGS__)
#define FAR_SHMEM_ON_CTX(types, op, ctx, pointer, ...) \
    _Generic(*(pointer) FAR_SHMEM##types##_DISTINCT(FAR_SHMEM_CTX_CASE, op)) \
        (ctx, pointer, __VA_ARGS__)
#define FAR_SHMEM_ON_TEAM(types, op, team, pointer, ...) \
    _Generic(*(pointer) FAR_SHMEM##types##_DISTINCT(FAR_SHMEM_CASE, op))(team, pointer, __VA_ARGS__)
#define FAR_SHMEM_ON_SET(op, pointer, ...) \
    _Generic(*(pointer) FAR_SHMEM_AMO_DISTINCT(FAR_SHMEM_CASE, op) \
             FAR_SHMEM_SHORTS(FAR_SHMEM_SHORT_CASE, op))(pointer, __VA_ARGS__)

/* FAR_SHMEM_AFTER_n(arguments, longer, shorter, ~) is `shorter` if there are n arguments, and
 * `longer` if there is one more. */
#define FAR_SHMEM_AFTER_2(a, b, c, chosen, ...) chosen
#define FAR_SHMEM_AFTER_3(a, b, c, d, chosen, ...) chosen
#define FAR_SHMEM_AFTER_4(a, b, c, d, e, chosen, ...) chosen
#define FAR_SHMEM_AFTER_5(a, b, c, d, e, f, chosen, ...) chosen
#define FAR_SHMEM_AFTER_6(a, b, c, d, e, f, g, chosen, ...) chosen
#define FAR_SHMEM_AFTER_7(a, b, c, d, e, f, g, h, chosen, ...) chosen

/* For a call that has `count` arguments without its context. */
#define FAR_SHMEM_GENERIC(count, types, op, ...) \
    FAR_SHMEM_AFTER_##count(__VA_ARGS__, FAR_SHMEM_ON_CTX, FAR_SHMEM_PLAIN, ~) \
        (types, op, __VA_ARGS__)

#define shmem_p(...) FAR_SHMEM_GENERIC(3, _RMA, _p, __VA_ARGS__)
#define shmem_g(...) FAR_SHMEM_GENERIC(2, _RMA, _g, __VA_ARGS__)
#define shmem_put(...) FAR_SHMEM_GENERIC(4, _RMA, _put, __VA_ARGS__)
#define shmem_get(...) FAR_SHMEM_GENERIC(4, _RMA, _get, __VA_ARGS__)
#define shmem_put_nbi(...) FAR_SHMEM_GENERIC(4, _RMA, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) FAR_SHMEM_GENERIC(4, _RMA, _get_nbi, __VA_ARGS__)
#define shmem_iput(...) FAR_SHMEM_GENERIC(6, _RMA, _iput, __VA_ARGS__)
#define shmem_iget(...) FAR_SHMEM_GENERIC(6, _RMA, _iget, __VA_ARGS__)
#define shmem_ibput(...) FAR_SHMEM_GENERIC(7, _RMA, _ibput, __VA_ARGS__)
#define shmem_ibget(...) FAR_SHMEM_GENERIC(7, _RMA, _ibget, __VA_ARGS__)
#define shmem_put_signal(...) FAR_SHMEM_GENERIC(7, _RMA, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) FAR_SHMEM_GENERIC(7, _RMA, _put_signal_nbi, __VA_ARGS__)

#define shmem_atomic_fetch(...) FAR_SHMEM_GENERIC(2, _EXTENDED_AMO, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_set(...) FAR_SHMEM_GENERIC(3, _EXTENDED_AMO, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) FAR_SHMEM_GENERIC(3, _EXTENDED_AMO, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) \
    FAR_SHMEM_GENERIC(3, _EXTENDED_AMO, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) \
    FAR_SHMEM_GENERIC(4, _EXTENDED_AMO, _atomic_swap_nbi, __VA_ARGS__)

#define shmem_atomic_inc(...) FAR_SHMEM_GENERIC(2, _AMO, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) FAR_SHMEM_GENERIC(2, _AMO, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) \
    FAR_SHMEM_GENERIC(3, _AMO, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) FAR_SHMEM_GENERIC(3, _AMO, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) FAR_SHMEM_GENERIC(3, _AMO, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) \
    FAR_SHMEM_GENERIC(4, _AMO, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) FAR_SHMEM_GENERIC(4, _AMO, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) \
    FAR_SHMEM_GENERIC(5, _AMO, _atomic_compare_swap_nbi, __VA_ARGS__)

#define shmem_atomic_and(...) FAR_SHMEM_GENERIC(3, _BITWISE_AMO, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) \
    FAR_SHMEM_GENERIC(3, _BITWISE_AMO, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) \
    FAR_SHMEM_GENERIC(4, _BITWISE_AMO, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) FAR_SHMEM_GENERIC(3, _BITWISE_AMO, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) FAR_SHMEM_GENERIC(3, _BITWISE_AMO, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) \
    FAR_SHMEM_GENERIC(4, _BITWISE_AMO, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) FAR_SHMEM_GENERIC(3, _BITWISE_AMO, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) \
    FAR_SHMEM_GENERIC(3, _BITWISE_AMO, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) \
    FAR_SHMEM_GENERIC(4, _BITWISE_AMO, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_signal_add(...) \
    FAR_SHMEM_AFTER_3(__VA_ARGS__, shmem_ctx_signal_add, shmem_signal_add, ~)(__VA_ARGS__)
#define shmem_signal_set(...) \
    FAR_SHMEM_AFTER_3(__VA_ARGS__, shmem_ctx_signal_set, shmem_signal_set, ~)(__VA_ARGS__)

#define shmem_wait_until(...) FAR_SHMEM_PLAIN(_WAIT, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) FAR_SHMEM_ON_SET(_wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) FAR_SHMEM_ON_SET(_wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) FAR_SHMEM_ON_SET(_wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) FAR_SHMEM_ON_SET(_wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) FAR_SHMEM_ON_SET(_wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) FAR_SHMEM_ON_SET(_wait_until_some_vector, __VA_ARGS__)

#define shmem_test(...) FAR_SHMEM_PLAIN(_WAIT, _test, __VA_ARGS__)
#define shmem_test_all(...) FAR_SHMEM_ON_SET(_test_all, __VA_ARGS__)
#define shmem_test_any(...) FAR_SHMEM_ON_SET(_test_any, __VA_ARGS__)
#define shmem_test_some(...) FAR_SHMEM_ON_SET(_test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) FAR_SHMEM_ON_SET(_test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) FAR_SHMEM_ON_SET(_test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) FAR_SHMEM_ON_SET(_test_some_vector, __VA_ARGS__)

/* One argument is a team, and four are an active set. */
#define shmem_sync(...) \
    FAR_SHMEM_AFTER_3(__VA_ARGS__, shmem_sync, ~, ~, shmem_team_sync, ~)(__VA_ARGS__)
#define shmem_broadcast(...) FAR_SHMEM_ON_TEAM(_RMA, _broadcast, __VA_ARGS__)
#define shmem_collect(...) FAR_SHMEM_ON_TEAM(_RMA, _collect, __VA_ARGS__)
#define shmem_fcollect(...) FAR_SHMEM_ON_TEAM(_RMA, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) FAR_SHMEM_ON_TEAM(_RMA, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) FAR_SHMEM_ON_TEAM(_RMA, _alltoalls, __VA_ARGS__)
#define shmem_min_reduce(...) FAR_SHMEM_ON_TEAM(_RMA, _min_reduce, __VA_ARGS__)
#define shmem_max_reduce(...) FAR_SHMEM_ON_TEAM(_RMA, _max_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) FAR_SHMEM_ON_TEAM(_SUM, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) FAR_SHMEM_ON_TEAM(_SUM, _prod_reduce, __VA_ARGS__)
#define shmem_sum_inscan(...) FAR_SHMEM_ON_TEAM(_SUM, _sum_inscan, __VA_ARGS__)
#define shmem_sum_exscan(...) FAR_SHMEM_ON_TEAM(_SUM, _sum_exscan, __VA_ARGS__)
#define shmem_and_reduce(...) FAR_SHMEM_ON_TEAM(_BITWISE_REDUCE, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) FAR_SHMEM_ON_TEAM(_BITWISE_REDUCE, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) FAR_SHMEM_ON_TEAM(_BITWISE_REDUCE, _xor_reduce, __VA_ARGS__)

/* Deprecated. */
#define shmem_fetch(...) shmem_atomic_fetch(__VA_ARGS__)
#define shmem_set(...) shmem_atomic_set(__VA_ARGS__)
#define shmem_swap(...) shmem_atomic_swap(__VA_ARGS__)
#define shmem_cswap(...) shmem_atomic_compare_swap(__VA_ARGS__)
#define shmem_inc(...) shmem_atomic_inc(__VA_ARGS__)
#define shmem_finc(...) shmem_atomic_fetch_inc(__VA_ARGS__)
#define shmem_add(...) shmem_atomic_add(__VA_ARGS__)
#define shmem_fadd(...) shmem_atomic_fetch_add(__VA_ARGS__)

/* clang-format on */
#endif
