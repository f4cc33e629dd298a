/* A program for every language standard. It includes all the headers and makes a call of each
 * inline shape, amid macros that real programs define. */
#include "../../support/check.h"
#include <string.h>

#define uint unsigned
#define ulong unsigned long
#define int64 long
#define p 1
#define g 2
#define put 3
#define get 4
#define min(a, b) 5
#define N 6
#define T 7

#include <mpp/shmem.h>
#include <mpp/shmemx.h>
#include <shmem.h>
#include <shmemx.h>

#include <farside.h>
#include <mpp/pshmem.h>
#include <pshmem.h>

#if defined(_CFFI_) != defined(PySHMEM_HAVE_shmem_team_t)
#error "shmem4py, and only a module like it, must be told that the library has teams"
#endif

static shmem_team_t team = SHMEM_TEAM_WORLD;
static shmem_ctx_t context = SHMEM_CTX_DEFAULT;
static long sync_array[_SHMEM_BARRIER_SYNC_SIZE];
static uint64_t word;
static double real;

static void call_typed_forms(void)
{
    shmem_uint64_p(&word, 12, 0);
    shmem_uint64_atomic_inc(&word, 0);
    shmem_ctx_uint64_atomic_xor(context, &word, 2, 0);
    CHECK_EQUAL(shmem_uint64_atomic_fetch_add(&word, 5, 0), 15);
    CHECK_EQUAL(shmem_uint64_atomic_compare_swap(&word, 20, 30, 0), 20);
    CHECK_EQUAL(shmem_ctx_uint64_g(context, &word, 0), 30);
    shmem_double_atomic_set(&real, 8, 0);
    CHECK_EQUAL(shmem_double_swap(&real, 9, 0), 8);
    CHECK_EQUAL(pshmem_double_atomic_fetch(&real, 0), 9);
    CHECK_EQUAL(shmem_team_sync(team), 0);
    shmem_sync(0, 0, 1, sync_array);
}

/* One word goes inline, unless it is misaligned; nothing around it changes either way. */
static void copy_words(void)
{
    static uint64_t room[3];
    char *bytes = (char *)room;
    for (int at = 0; at <= 8; at++) {
        char expected[sizeof room] = {0};
        char back[] = "........";
        memset(room, 0, sizeof room);
        memcpy(expected + at, "abcdefghijkl", 12);
        shmem_putmem(bytes + at, "abcdefgh", 8, 0);
        shmem_ctx_put32(context, bytes + at + 8, "ijklmnop", 1, 0);
        CHECK(memcmp(room, expected, sizeof room) == 0);
        shmem_getmem(back, bytes + at, 4, 0);
        CHECK(strcmp(back, "abcd....") == 0);
        shmem_get64(back, bytes + at + 4, 1, 0);
        CHECK(strcmp(back, "efghijkl") == 0);
    }
}

static void call_generic_forms(void)
{
#if defined(__cplusplus) || (defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L)
#define size 8
    const double *constant = &real;
    shmem_p(&real, 2.5, 0);
    CHECK(shmem_g(context, constant, 0) == 2.5);
    shmem_signal_set(&word, 6, 0);
    shmem_signal_add(context, &word, 1, 0);
    shmem_atomic_and(&word, 5, 0);
    shmem_wait_until(&word, SHMEM_CMP_EQ, 5);
    CHECK_EQUAL(shmem_sum_exscan(team, &word, &word, 1), 0);
    CHECK_EQUAL(shmem_fadd(&word, 1, 0), 0);
    CHECK_EQUAL(shmem_sync(team), 0);
    static short shorts[] = {1, -1};
    static unsigned short unsigned_shorts[] = {1, 65535};
    CHECK_EQUAL(shmem_wait_until_any(shorts, 2, NULL, SHMEM_CMP_LT, 0), 1);
    CHECK_EQUAL(shmem_test_any(unsigned_shorts, 2, NULL, SHMEM_CMP_GT, 1), 1);
#endif
}

/* Not the standard's, so it is no sign of a tool. */
int shmem_helper_of_the_program(void);
int shmem_helper_of_the_program(void)
{
    return shmem_n_pes();
}

int main(void)
{
    shmem_init();
    CHECK_EQUAL(shmem_helper_of_the_program(), 1);
#ifdef __OPTIMIZE__
    CHECK_EQUAL(far_shmem_inline_table.pes, 1);
#endif
    call_typed_forms();
    copy_words();
    call_generic_forms();
    shmem_finalize();
    return 0;
}
