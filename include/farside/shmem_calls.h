/* Part of shmem.h: every function of the standard, once. FAR_SHMEM_CALLS(F) calls
 * F(result, name, parameters...) for each; the name is what follows "shmem" or "pshmem". */
#ifndef FARSIDE_SHMEM_CALLS_H
#define FARSIDE_SHMEM_CALLS_H

#include "shmem_types.h"

/* clang-format off */

/* A call, and its twin that takes a context. */
#define FAR_SHMEM_TWINS(F, result, name, ...) \
    F(result, name, __VA_ARGS__) \
    F(result, _ctx##name, shmem_ctx_t ctx, __VA_ARGS__)

#define FAR_SHMEM_SETUP_CALLS(F) \
    F(void, _init, void) \
    F(int, _init_thread, int requested, int *provided) \
    F(void, _finalize, void) \
    F(__attribute__((__noreturn__)) void, _global_exit, int status) \
    F(void, _query_initialized, int *initialized) \
    F(void, _query_thread, int *provided) \
    F(int, _my_pe, void) \
    F(int, _n_pes, void) \
    F(int, _pe_accessible, int pe) \
    F(int, _addr_accessible, const void *addr, int pe) \
    F(void *, _ptr, const void *dest, int pe) \
    F(void *, _team_ptr, shmem_team_t team, const void *dest, int pe) \
    F(void, _info_get_version, int *major, int *minor) \
    F(void, _info_get_name, char *name) \
    F(void, _pcontrol, int level, ...)

#define FAR_SHMEM_HEAP_CALLS(F) \
    F(void *, _malloc, size_t size) \
    F(void *, _malloc_with_hints, size_t size, long hints) \
    F(void *, _calloc, size_t count, size_t size) \
    F(void *, _align, size_t alignment, size_t size) \
    F(void *, _realloc, void *ptr, size_t size) \
    F(void, _free, void *ptr)

#define FAR_SHMEM_TEAM_CALLS(F) \
    F(int, _team_my_pe, shmem_team_t team) \
    F(int, _team_n_pes, shmem_team_t team) \
    F(int, _team_get_config, shmem_team_t team, long config_mask, shmem_team_config_t *config) \
    F(int, _team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team) \
    F(int, _team_split_strided, shmem_team_t parent_team, int start, int stride, int size, \
      const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team) \
    F(int, _team_split_2d, shmem_team_t parent_team, int xrange, \
      const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team, \
      const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team) \
    F(void, _team_destroy, shmem_team_t team)

#define FAR_SHMEM_CONTEXT_CALLS(F) \
    F(int, _ctx_create, long options, shmem_ctx_t *ctx) \
    F(int, _team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx) \
    F(void, _ctx_destroy, shmem_ctx_t ctx) \
    F(int, _ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team) \
    F(void, _ctx_session_start, shmem_ctx_t ctx, long options, \
      const shmem_ctx_session_config_t *config, long config_mask) \
    F(void, _ctx_session_stop, shmem_ctx_t ctx) \
    F(void, _fence, void) \
    F(void, _ctx_fence, shmem_ctx_t ctx) \
    F(void, _quiet, void) \
    F(void, _ctx_quiet, shmem_ctx_t ctx) \
    FAR_SHMEM_TWINS(F, void, _pe_quiet, const int *target_pes, size_t npes)

/* ---- Puts and gets ---- */

#define FAR_SHMEM_CONTIGUOUS_CALLS(F, put, get, T) \
    FAR_SHMEM_TWINS(F, void, put, T *dest, const T *source, size_t nelems, int pe) \
    FAR_SHMEM_TWINS(F, void, get, T *dest, const T *source, size_t nelems, int pe) \
    FAR_SHMEM_TWINS(F, void, put##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    FAR_SHMEM_TWINS(F, void, get##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    FAR_SHMEM_TWINS(F, void, put##_signal, T *dest, const T *source, size_t nelems, \
                    uint64_t *sig_addr, uint64_t signal, int sig_op, int pe) \
    FAR_SHMEM_TWINS(F, void, put##_signal_nbi, T *dest, const T *source, size_t nelems, \
                    uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)

#define FAR_SHMEM_STRIDED_CALLS(F, elements, blocks, T) \
    FAR_SHMEM_TWINS(F, void, elements, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, \
                    size_t nelems, int pe) \
    FAR_SHMEM_TWINS(F, void, blocks, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, \
                    size_t bsize, size_t nblocks, int pe)

#define FAR_SHMEM_TYPED_RMA_CALLS(F, N, T) \
    FAR_SHMEM_TWINS(F, void, N##_p, T *dest, T value, int pe) \
    FAR_SHMEM_TWINS(F, T, N##_g, const T *source, int pe) \
    FAR_SHMEM_CONTIGUOUS_CALLS(F, N##_put, N##_get, T) \
    FAR_SHMEM_STRIDED_CALLS(F, N##_iput, N##_ibput, T) \
    FAR_SHMEM_STRIDED_CALLS(F, N##_iget, N##_ibget, T)

#define FAR_SHMEM_SIZED_RMA_CALLS(F, bits) \
    FAR_SHMEM_CONTIGUOUS_CALLS(F, _put##bits, _get##bits, void) \
    FAR_SHMEM_STRIDED_CALLS(F, _iput##bits, _ibput##bits, void) \
    FAR_SHMEM_STRIDED_CALLS(F, _iget##bits, _ibget##bits, void)

#define FAR_SHMEM_RMA_CALLS(F) \
    FAR_SHMEM_RMA_TYPES(FAR_SHMEM_TYPED_RMA_CALLS, F) \
    FAR_SHMEM_RMA_SIZES(FAR_SHMEM_SIZED_RMA_CALLS, F) \
    FAR_SHMEM_CONTIGUOUS_CALLS(F, _putmem, _getmem, void)

/* ---- Atomics, signals and locks ---- */

#define FAR_SHMEM_UPDATE_CALLS(F, N, op, T) \
    FAR_SHMEM_TWINS(F, void, N##_atomic##op, T *dest, T value, int pe) \
    FAR_SHMEM_TWINS(F, T, N##_atomic_fetch##op, T *dest, T value, int pe) \
    FAR_SHMEM_TWINS(F, void, N##_atomic_fetch##op##_nbi, T *fetch, T *dest, T value, int pe)

#define FAR_SHMEM_STANDARD_AMO_CALLS(F, N, T) \
    FAR_SHMEM_UPDATE_CALLS(F, N, _add, T) \
    FAR_SHMEM_TWINS(F, void, N##_atomic_inc, T *dest, int pe) \
    FAR_SHMEM_TWINS(F, T, N##_atomic_fetch_inc, T *dest, int pe) \
    FAR_SHMEM_TWINS(F, void, N##_atomic_fetch_inc_nbi, T *fetch, T *dest, int pe) \
    FAR_SHMEM_TWINS(F, T, N##_atomic_compare_swap, T *dest, T cond, T value, int pe) \
    FAR_SHMEM_TWINS(F, void, N##_atomic_compare_swap_nbi, T *fetch, T *dest, T cond, T value, \
                    int pe)

#define FAR_SHMEM_EXTENDED_AMO_CALLS(F, N, T) \
    FAR_SHMEM_TWINS(F, T, N##_atomic_fetch, const T *source, int pe) \
    FAR_SHMEM_TWINS(F, void, N##_atomic_fetch_nbi, T *fetch, const T *source, int pe) \
    FAR_SHMEM_TWINS(F, void, N##_atomic_set, T *dest, T value, int pe) \
    FAR_SHMEM_TWINS(F, T, N##_atomic_swap, T *dest, T value, int pe) \
    FAR_SHMEM_TWINS(F, void, N##_atomic_swap_nbi, T *fetch, T *dest, T value, int pe)

#define FAR_SHMEM_BITWISE_AMO_CALLS(F, N, T) \
    FAR_SHMEM_UPDATE_CALLS(F, N, _and, T) \
    FAR_SHMEM_UPDATE_CALLS(F, N, _or, T) \
    FAR_SHMEM_UPDATE_CALLS(F, N, _xor, T)

#define FAR_SHMEM_ATOMIC_CALLS(F) \
    FAR_SHMEM_AMO_TYPES(FAR_SHMEM_STANDARD_AMO_CALLS, F) \
    FAR_SHMEM_EXTENDED_AMO_TYPES(FAR_SHMEM_EXTENDED_AMO_CALLS, F) \
    FAR_SHMEM_BITWISE_AMO_TYPES(FAR_SHMEM_BITWISE_AMO_CALLS, F) \
    FAR_SHMEM_TWINS(F, void, _signal_add, uint64_t *sig_addr, uint64_t signal, int pe) \
    FAR_SHMEM_TWINS(F, void, _signal_set, uint64_t *sig_addr, uint64_t signal, int pe) \
    F(uint64_t, _signal_fetch, const uint64_t *sig_addr) \
    F(void, _set_lock, long *lock) \
    F(int, _test_lock, long *lock) \
    F(void, _clear_lock, long *lock)

/* ---- Waiting and testing ---- */

#define FAR_SHMEM_WAIT_ONE_CALLS(F, N, T) \
    F(void, N##_wait_until, T *ivar, int cmp, T cmp_value) \
    F(int, N##_test, T *ivar, int cmp, T cmp_value)

#define FAR_SHMEM_SET_CALLS(F, all_result, name, T) \
    F(all_result, name##_all, T *ivars, size_t nelems, const int *status, int cmp, T cmp_value) \
    F(size_t, name##_any, T *ivars, size_t nelems, const int *status, int cmp, T cmp_value) \
    F(size_t, name##_some, T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, \
      T cmp_value) \
    F(all_result, name##_all_vector, T *ivars, size_t nelems, const int *status, int cmp, \
      const T *cmp_values) \
    F(size_t, name##_any_vector, T *ivars, size_t nelems, const int *status, int cmp, \
      const T *cmp_values) \
    F(size_t, name##_some_vector, T *ivars, size_t nelems, size_t *indices, const int *status, \
      int cmp, const T *cmp_values)

#define FAR_SHMEM_WAIT_SET_CALLS(F, N, T) \
    FAR_SHMEM_SET_CALLS(F, void, N##_wait_until, T) \
    FAR_SHMEM_SET_CALLS(F, int, N##_test, T)

#define FAR_SHMEM_WAIT_CALLS(F) \
    FAR_SHMEM_WAIT_TYPES(FAR_SHMEM_WAIT_ONE_CALLS, F) \
    FAR_SHMEM_AMO_TYPES(FAR_SHMEM_WAIT_SET_CALLS, F) \
    F(uint64_t, _signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)

/* ---- Collectives ---- */

#define FAR_SHMEM_MOVE_CALLS(F, N, suffix, T) \
    F(int, N##_broadcast##suffix, shmem_team_t team, T *dest, const T *source, size_t nelems, \
      int PE_root) \
    F(int, N##_collect##suffix, shmem_team_t team, T *dest, const T *source, size_t nelems) \
    F(int, N##_fcollect##suffix, shmem_team_t team, T *dest, const T *source, size_t nelems) \
    F(int, N##_alltoall##suffix, shmem_team_t team, T *dest, const T *source, size_t nelems) \
    F(int, N##_alltoalls##suffix, shmem_team_t team, T *dest, const T *source, ptrdiff_t dst, \
      ptrdiff_t sst, size_t nelems)

#define FAR_SHMEM_REDUCE_CALL(F, name, T) \
    F(int, name, shmem_team_t team, T *dest, const T *source, size_t nreduce)

#define FAR_SHMEM_RMA_COLLECTIVE_CALLS(F, N, T) \
    FAR_SHMEM_MOVE_CALLS(F, N, , T) \
    FAR_SHMEM_REDUCE_CALL(F, N##_min_reduce, T) \
    FAR_SHMEM_REDUCE_CALL(F, N##_max_reduce, T)

#define FAR_SHMEM_SUM_CALLS(F, N, T) \
    FAR_SHMEM_REDUCE_CALL(F, N##_sum_reduce, T) \
    FAR_SHMEM_REDUCE_CALL(F, N##_prod_reduce, T) \
    F(int, N##_sum_inscan, shmem_team_t team, T *dest, const T *source, size_t nelems) \
    F(int, N##_sum_exscan, shmem_team_t team, T *dest, const T *source, size_t nelems)

#define FAR_SHMEM_BITWISE_REDUCE_CALLS(F, N, T) \
    FAR_SHMEM_REDUCE_CALL(F, N##_and_reduce, T) \
    FAR_SHMEM_REDUCE_CALL(F, N##_or_reduce, T) \
    FAR_SHMEM_REDUCE_CALL(F, N##_xor_reduce, T)

#define FAR_SHMEM_COLLECTIVE_CALLS(F) \
    F(void, _barrier_all, void) \
    F(void, _sync_all, void) \
    F(int, _team_sync, shmem_team_t team) \
    FAR_SHMEM_MOVE_CALLS(F, , mem, void) \
    FAR_SHMEM_RMA_TYPES(FAR_SHMEM_RMA_COLLECTIVE_CALLS, F) \
    FAR_SHMEM_SUM_TYPES(FAR_SHMEM_SUM_CALLS, F) \
    FAR_SHMEM_BITWISE_REDUCE_TYPES(FAR_SHMEM_BITWISE_REDUCE_CALLS, F)

/* ---- Deprecated ---- */

#define FAR_SHMEM_OLD_AMO_CALLS(F, N, T) \
    F(void, N##_add, T *dest, T value, int pe) \
    F(T, N##_fadd, T *dest, T value, int pe) \
    F(void, N##_inc, T *dest, int pe) \
    F(T, N##_finc, T *dest, int pe) \
    F(T, N##_cswap, T *dest, T cond, T value, int pe)

#define FAR_SHMEM_OLD_EXTENDED_AMO_CALLS(F, N, T) \
    F(T, N##_fetch, const T *source, int pe) \
    F(void, N##_set, T *dest, T value, int pe) \
    F(T, N##_swap, T *dest, T value, int pe)

#define FAR_SHMEM_ACTIVE_SET int PE_start, int logPE_stride, int PE_size

#define FAR_SHMEM_OLD_MOVE_CALLS(F, bits) \
    F(void, _broadcast##bits, void *dest, const void *source, size_t nelems, int PE_root, \
      FAR_SHMEM_ACTIVE_SET, long *pSync) \
    F(void, _collect##bits, void *dest, const void *source, size_t nelems, FAR_SHMEM_ACTIVE_SET, \
      long *pSync) \
    F(void, _fcollect##bits, void *dest, const void *source, size_t nelems, FAR_SHMEM_ACTIVE_SET, \
      long *pSync) \
    F(void, _alltoall##bits, void *dest, const void *source, size_t nelems, FAR_SHMEM_ACTIVE_SET, \
      long *pSync) \
    F(void, _alltoalls##bits, void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, \
      size_t nelems, FAR_SHMEM_ACTIVE_SET, long *pSync)

#define FAR_SHMEM_TO_ALL_CALL(F, name, T) \
    F(void, name, T *dest, const T *source, int nreduce, FAR_SHMEM_ACTIVE_SET, T *pWrk, long *pSync)

#define FAR_SHMEM_OLD_INTEGER_CALLS(F, N, T) \
    F(void, N##_wait, T *ivar, T cmp_value) \
    FAR_SHMEM_TO_ALL_CALL(F, N##_and_to_all, T) \
    FAR_SHMEM_TO_ALL_CALL(F, N##_or_to_all, T) \
    FAR_SHMEM_TO_ALL_CALL(F, N##_xor_to_all, T)

#define FAR_SHMEM_OLD_REAL_CALLS(F, N, T) \
    FAR_SHMEM_TO_ALL_CALL(F, N##_min_to_all, T) \
    FAR_SHMEM_TO_ALL_CALL(F, N##_max_to_all, T)

#define FAR_SHMEM_OLD_SUM_CALLS(F, N, T) \
    FAR_SHMEM_TO_ALL_CALL(F, N##_sum_to_all, T) \
    FAR_SHMEM_TO_ALL_CALL(F, N##_prod_to_all, T)

#define FAR_SHMEM_OLD_CALLS(F) \
    F(void, _wait, long *ivar, long cmp_value) \
    F(void, _wait_until, long *ivar, int cmp, long cmp_value) \
    F(void, _barrier, FAR_SHMEM_ACTIVE_SET, long *pSync) \
    F(void, _sync, FAR_SHMEM_ACTIVE_SET, long *pSync) \
    FAR_SHMEM_OLD_MOVE_CALLS(F, 32) \
    FAR_SHMEM_OLD_MOVE_CALLS(F, 64) \
    FAR_SHMEM_OLD_AMO_TYPES(FAR_SHMEM_OLD_AMO_CALLS, F) \
    FAR_SHMEM_OLD_EXTENDED_AMO_TYPES(FAR_SHMEM_OLD_EXTENDED_AMO_CALLS, F) \
    FAR_SHMEM_OLD_INTEGER_TYPES(FAR_SHMEM_OLD_INTEGER_CALLS, F) \
    FAR_SHMEM_OLD_REAL_TYPES(FAR_SHMEM_OLD_REAL_CALLS, F) \
    FAR_SHMEM_OLD_SUM_TYPES(FAR_SHMEM_OLD_SUM_CALLS, F)

#define FAR_SHMEM_CALLS(F) \
    FAR_SHMEM_SETUP_CALLS(F) \
    FAR_SHMEM_HEAP_CALLS(F) \
    FAR_SHMEM_TEAM_CALLS(F) \
    FAR_SHMEM_CONTEXT_CALLS(F) \
    FAR_SHMEM_RMA_CALLS(F) \
    FAR_SHMEM_ATOMIC_CALLS(F) \
    FAR_SHMEM_WAIT_CALLS(F) \
    FAR_SHMEM_COLLECTIVE_CALLS(F) \
    FAR_SHMEM_OLD_CALLS(F)

/* The deprecated calls that have no prefix. These names are whole. */
#define FAR_SHMEM_UNPREFIXED_CALLS(F) \
    F(void, start_pes, int npes) \
    F(int, _my_pe, void) \
    F(int, _num_pes, void) \
    F(void *, shmalloc, size_t size) \
    F(void *, shmemalign, size_t alignment, size_t size) \
    F(void *, shrealloc, void *ptr, size_t size) \
    F(void, shfree, void *ptr)

/* clang-format on */
#endif
