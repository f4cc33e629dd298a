/* Static variables as symmetric objects, pointers to other PEs' memory, and fork. */
#include "shmem/suite.h"
#include "support/forking.h"
#include <sys/wait.h>

static long initialised[3 * KIB] = {[0] = 11, [3 * KIB - 1] = 22};
static long zeroed[MIB];
static long set_before_main;

__attribute__((constructor)) static void run_before_main(void)
{
    set_before_main = 33;
}

static void statics_keep_their_values(void)
{
    CHECK_EQUAL(shmem_long_g(&initialised[0], right), 11);
    CHECK_EQUAL(shmem_long_g(&initialised[COUNT(initialised) - 1], right), 22);
    CHECK_EQUAL(shmem_long_g(&zeroed[COUNT(zeroed) - 1], right), 0);
    CHECK_EQUAL(shmem_long_g(&set_before_main, right), 33);
}

static void constants_can_be_read(void)
{
    static const long constants[] = {44, 55, 66};
    static long found[2];
    CHECK(shmem_addr_accessible(constants, right) && shmem_long_g(&constants[2], right) == 66);
    shmem_long_get(found, constants, 2, right);
    CHECK(found[0] == 44 && found[1] == 55);
    shmem_long_iget(found, constants, 1, 2, 2, right);
    CHECK(found[0] == 44 && found[1] == 66);
    CHECK_EQUAL(shmem_long_atomic_fetch(&constants[1], right), 55);
    CHECK(shmem_ptr(constants, me) == constants);
    shmem_sync_all();
    CHECK_EQUAL(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &found[0], constants, 1), 0);
    CHECK_EQUAL(shmem_long_broadcast(SHMEM_TEAM_WORLD, &found[1], &constants[1], 1, 0), 0);
    CHECK(found[0] == 44L * pes && found[1] == 55);
}

/* In a position-independent program the loader fills these in, differently on each PE. */
static void constants_with_addresses_are_the_targets(void)
{
    static const struct entry {
        const void *address;
        long number;
    } table[] = {{&me, 77}, {&pes, 88}};
    static struct entry expected[2];
    static long sum;
    struct entry found[2];
    long numbers[2];
    shmem_putmem(expected, table, sizeof table, left);
    shmem_barrier_all();
    shmem_getmem(found, table, sizeof table, right);
    CHECK(found[0].address == expected[0].address && found[1].address == expected[1].address);
    shmem_long_iget(numbers, &table[0].number, 1, 2, 2, right);
    CHECK(numbers[0] == 77 && numbers[1] == 88);
    CHECK_EQUAL(shmem_long_atomic_fetch(&table[1].number, right), 88);
    CHECK(shmem_addr_accessible(table, right) && shmem_ptr(table, me) == table);
    CHECK_EQUAL(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &table[0].number, 1), 0);
    CHECK_EQUAL(sum, 77L * pes);
}

/* Only the direct way, within one node, owes a pointer to every PE. */
static bool is_mapped(int pe)
{
    const char *way = getenv("FARSIDE_WAY");
    bool direct = !(way && strcmp(way, "agent") == 0) && !getenv("FARSIDE_NODE_SIZE");
    return pe == me || direct;
}

static void use_pointers(long *word, shmem_team_t reversed)
{
    *word = me;
    shmem_barrier_all();
    CHECK(shmem_ptr(word, me) == word);
    for (int pe = 0; pe < pes; pe++) {
        const long *theirs = shmem_ptr(word, pe);
        CHECK(theirs ? *theirs == pe : !is_mapped(pe));
        CHECK(shmem_team_ptr(reversed, word, pes - 1 - pe) == theirs);
        CHECK(shmem_addr_accessible(word, pe) == 1 && shmem_pe_accessible(pe) == 1);
    }
    shmem_barrier_all();
    long *neighbour = shmem_ptr(word, right);
    if (neighbour)
        *neighbour = -me;
    else
        shmem_long_p(word, -me, right);
    shmem_barrier_all();
    CHECK_EQUAL(*word, -left);
}

static void pointers_to_other_pes(void)
{
    shmem_team_t reversed = reversed_team();
    long *heap = symmetric(sizeof *heap);
    use_pointers(heap, reversed);
    use_pointers(&initialised[1], reversed);
    use_pointers(&zeroed[COUNT(zeroed) / 2], reversed);
    shmem_free(heap);
    shmem_team_destroy(reversed);
}

static void what_is_not_accessible(void)
{
    long *own = calloc(1, sizeof *own);
    CHECK(!shmem_addr_accessible(own, right) && !shmem_addr_accessible((void *)&own, right));
    CHECK(!shmem_addr_accessible(NULL, right) && !shmem_addr_accessible(zeroed, pes));
    CHECK(!shmem_pe_accessible(-1) && !shmem_pe_accessible(pes));
    CHECK(right == me || !shmem_ptr(own, right));
    free(own);
}

static void a_child_has_its_own_statics(void)
{
    static long word;
    int status;
    word = 1;
    pid_t child = fork();
    if (child == 0) {
        CHECK(word == 1 && initialised[0] == 11);
        word = initialised[0] = zeroed[7] = -1;
        execl("/bin/sh", "sh", "-c", "exit 7", (char *)NULL);
        FAIL("exec failed");
    }
    word = 2;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    CHECK(word == 2 && initialised[0] == 11 && zeroed[7] == 0);
    shmem_barrier_all();
    shmem_long_atomic_add(&word, 1, right);
    shmem_barrier_all();
    CHECK_EQUAL(word, 3);
}

/* The child runs the exit handlers, which must not speak for its parent. */
static void a_child_may_simply_exit(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_int_g(&me, right), right);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(statics_keep_their_values),
        CASE(constants_can_be_read),
        CASE(constants_with_addresses_are_the_targets),
        CASE(pointers_to_other_pes),
        CASE(what_is_not_accessible),
        CASE(a_child_has_its_own_statics),
        CASE(a_child_may_simply_exit),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
