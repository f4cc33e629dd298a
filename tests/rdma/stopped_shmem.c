/* After first use, puts and gets on the heap and on statics finish while their target is stopped.
 * Given a file that counts a device's packets, it also checks how many each operation takes. */
#include "support/stop.h"
#include <limits.h>
#include <shmem.h>

enum { WORDS = 3 << 17, WORDS_IN_64_KIB = 8192, SCATTERED = 100, TRIES = 5 };

static long statics[WORDS], copy[WORDS];

static void put_and_get(long *words, size_t count, long round)
{
    for (size_t i = 0; i < count; i++)
        copy[i] = round + (long)i;
    shmem_long_put(words + WORDS - count, copy, count, 1);
    shmem_quiet();
    memset(copy, 0, count * sizeof *copy);
    shmem_long_get(copy, words + WORDS - count, count, 1);
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(copy[i], round + (long)i);
}

static void operate(long *words, long round)
{
    put_and_get(words, WORDS, round);
    put_and_get(words, WORDS_IN_64_KIB, 2 * round);
    put_and_get(words, 3, 3 * round);
    shmem_long_p(words, round, 1);
    shmem_quiet();
    CHECK_EQUAL(shmem_long_g(words, 1), round);
}

static void small_get(long *words)
{
    (void)shmem_long_g(words, 1);
}

static void get_of_64_kib(long *words)
{
    shmem_long_get(copy, words, WORDS_IN_64_KIB, 1);
}

static void scattered_puts(long *words)
{
    for (long i = 0; i < SCATTERED; i++)
        shmem_long_p(words + i * 1009, i, 1);
    shmem_quiet();
}

static long read_counter(const char *path)
{
    char text[32];
    usleep(100000); /* acknowledgements may follow the operation */
    FILE *file = fopen(path, "re");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtol(text, NULL, 10);
}

/* Pings and retransmissions only add packets, so the fewest of some tries counts. */
static void count_packets(const char *path, const char *name, void (*operation)(long *words),
                          long *words, long most)
{
    long fewest = LONG_MAX;
    for (int i = 0; i < TRIES && fewest > most; i++) {
        long before = read_counter(path);
        operation(words);
        long packets = read_counter(path) - before;
        fewest = packets < fewest ? packets : fewest;
    }
    if (getenv("SHMEM_DEBUG"))
        printf("%s: %ld packets\n", name, fewest);
    if (fewest < 2 || fewest > most)
        FAIL("%s took %ld packets, and may take %ld", name, fewest, most);
}

int main(int count, char **arguments)
{
    static int process_id;
    shmem_init();
    long *heap = shmem_malloc(sizeof statics);
    process_id = getpid();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        pid_t target = shmem_int_g(&process_id, 1);
        operate(heap, 100);
        operate(statics, 200);
        stop_process(target);
        operate(heap, 300);
        operate(statics, 400);
        resume_process();
    }
    if (shmem_my_pe() == 0 && count > 1) {
        count_packets(arguments[1], "a small get", small_get, heap, 2);
        count_packets(arguments[1], "a get of 64 KiB", get_of_64_kib, heap, 20);
        count_packets(arguments[1], "100 scattered puts", scattered_puts, heap, 30);
    }
    shmem_barrier_all();
    if (shmem_my_pe() == 1)
        CHECK(heap[WORDS - 3] == 900 && statics[0] == 400);
    shmem_finalize();
    return 0;
}
