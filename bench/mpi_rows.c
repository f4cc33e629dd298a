/* The MPI rows. The first argument is the kind of window: allocate, create or dynamic. */
#include "timing.h"
#include <mpi.h>
#include <pthread.h>
#include <sched.h>

/* Operations aim at INSIDE, far from the pages at the window's ends. */
enum { INSIDE = 64 * KIB, SIZE = BIG + 2 * INSIDE, FIELD = 64 * MIB, THREADS = 2 };

static int me, ranks, peer;
static const char *kind;
static MPI_Win win;
static MPI_Aint there;
static long *source, *own;

static double begin(void)
{
    MPI_Win_lock_all(0, win);
    MPI_Win_sync(win);
    MPI_Barrier(MPI_COMM_WORLD);
    return now_ns();
}

static double end(double start)
{
    double ns = now_ns() - start;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    MPI_Win_unlock_all(win);
    return ns;
}

static double put_rate(long n)
{
    for (int i = 0; i < SLOTS; i++) {
        source[i] = n;
        own[i] = 0;
    }
    double start = begin();
    for (long i = 0; i < n && me == 0; i++) {
        long slot = i & (SLOTS - 1);
        MPI_Put(&source[slot], 1, MPI_LONG, peer, there + slot * 8, 1, MPI_LONG, win);
        if (slot == SLOTS - 1 || i == n - 1)
            MPI_Win_flush(peer, win);
    }
    double ns = end(start);
    REQUIRE(me != 1 || own[(n - 1) % SLOTS] == n);
    return ns;
}

/* `words` of the source become one `type`, whose last word is at index `last`. */
static double put_and_flush(long n, int words, MPI_Datatype type, int count, int last)
{
    source[words - 1] = n;
    own[last] = 0;
    double start = begin();
    for (long i = 0; i < n && me == 0; i++) {
        MPI_Put(source, words, MPI_LONG, peer, there, count, type, win);
        MPI_Win_flush(peer, win);
    }
    double ns = end(start);
    REQUIRE(me != 1 || own[last] == n);
    return ns;
}

static double put_8(long n)
{
    return put_and_flush(n, 1, MPI_LONG, 1, 0);
}

static double put_4m(long n)
{
    return put_and_flush(n, BIG / 8, MPI_LONG, BIG / 8, BIG / 8 - 1);
}

static double put_strided(long n)
{
    MPI_Datatype column;
    MPI_Type_vector(256, 1, 8, MPI_LONG, &column);
    MPI_Type_commit(&column);
    double ns = put_and_flush(n, 256, column, 1, 255 * 8);
    MPI_Type_free(&column);
    return ns;
}

static double rget_8(long n)
{
    own[0] = n + me;
    double start = begin();
    for (long i = 0; i < n && me == 0; i++) {
        long value = 0;
        MPI_Request request;
        MPI_Rget(&value, 1, MPI_LONG, peer, there, 1, MPI_LONG, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        REQUIRE(value == n + peer);
    }
    return end(start);
}

static double count_up(long n, long index, double busy_ns)
{
    long one = 1;
    long before;
    own[index] = 0;
    double start = begin();
    for (long i = 0; i < n && me == 0; i++) {
        MPI_Fetch_and_op(&one, &before, MPI_LONG, peer, there + index * 8, MPI_SUM, win);
        MPI_Win_flush(peer, win);
        REQUIRE(before == i);
    }
    if (me != 0)
        compute_for(busy_ns);
    return end(start);
}

static double fetch_add(long n)
{
    return count_up(n, 0, 0);
}

static double fetch_add_edge(long n)
{
    return count_up(n, -INSIDE / 8, 0);
}

static double fetch_add_busy(long n)
{
    return count_up(n, 0, 1e8);
}

static double accumulate_64k(long n)
{
    enum { DOUBLES = 64 * KIB / 8 };
    double *ones = (double *)source;
    double *totals = (double *)own;
    for (int i = 0; i < DOUBLES; i++) {
        ones[i] = 1;
        totals[i] = 0;
    }
    double start = begin();
    for (long i = 0; i < n && me == 0; i++) {
        MPI_Accumulate(ones, DOUBLES, MPI_DOUBLE, peer, there, DOUBLES, MPI_DOUBLE, MPI_SUM, win);
        MPI_Win_flush(peer, win);
    }
    double ns = end(start);
    REQUIRE(me != 1 || totals[DOUBLES - 1] == (double)n);
    return ns;
}

/* A patch of a matrix, with a datatype made for this one call, as Global Arrays does it. */
static double accumulate_patch(long n)
{
    enum { SIDE = 256, PATCH = 16 };
    double *ones = (double *)source;
    double *totals = (double *)own;
    for (int i = 0; i < SIDE * SIDE; i++) {
        ones[i] = 1;
        totals[i] = 0;
    }
    double start = begin();
    for (long i = 0; i < n && me == 0; i++) {
        MPI_Datatype patch;
        MPI_Type_create_subarray(2, (int[]){SIDE, SIDE}, (int[]){PATCH, PATCH}, (int[]){0, 0},
                                 MPI_ORDER_C, MPI_DOUBLE, &patch);
        MPI_Type_commit(&patch);
        MPI_Accumulate(ones, 1, patch, peer, there, 1, patch, MPI_SUM, win);
        MPI_Type_free(&patch);
        MPI_Win_flush(peer, win);
    }
    double ns = end(start);
    REQUIRE(me != 1 || (totals[(PATCH - 1) * (SIDE + 1)] == (double)n && totals[PATCH] == 0));
    return ns;
}

/* Two fields of every record in an array, with a datatype made for this one call. */
static double put_records(long n)
{
    enum { RECORDS = 64 * KIB, RECORD = 32, LAST = (RECORDS - 1) * RECORD / 8 };
    MPI_Datatype fields;
    MPI_Datatype record;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 16},
                           (MPI_Datatype[]){MPI_LONG, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, RECORD, &record);
    source[LAST] = n;
    own[LAST] = 0;
    double start = begin();
    for (long i = 0; i < n && me == 0; i++) {
        MPI_Datatype all;
        MPI_Type_contiguous(RECORDS, record, &all);
        MPI_Type_commit(&all);
        MPI_Put(source, 1, all, peer, there, 1, all, win);
        MPI_Type_free(&all);
        MPI_Win_flush(peer, win);
    }
    double ns = end(start);
    REQUIRE(me != 1 || own[LAST] == n);
    MPI_Type_free(&record);
    MPI_Type_free(&fields);
    return ns;
}

static double fence_put(long n)
{
    own[0] = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    double start = now_ns();
    for (long i = 1; i <= n; i++) {
        MPI_Put(&i, 1, MPI_LONG, peer, there, 1, MPI_LONG, win);
        MPI_Win_fence(i == n ? MPI_MODE_NOSUCCEED : 0, win);
    }
    double ns = now_ns() - start;
    REQUIRE(own[0] == n);
    return ns;
}

static double lock_put_unlock(long n)
{
    own[0] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_ns();
    for (long i = 1; i <= n && me == 0; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, win);
        MPI_Put(&i, 1, MPI_LONG, peer, there, 1, MPI_LONG, win);
        MPI_Win_unlock(peer, win);
    }
    double ns = now_ns() - start;
    MPI_Barrier(MPI_COMM_WORLD);
    end(begin());
    REQUIRE(me != 1 || own[0] == n);
    return ns;
}

struct share {
    long n, index;
};

static void *put_from_thread(void *argument)
{
    const struct share *share = argument;
    cpu_set_t every_core; /* and not only the one that the launcher bound the process to */
    memset(&every_core, 0xff, sizeof every_core);
    sched_setaffinity(0, sizeof every_core, &every_core);
    for (long i = 1; i <= share->n; i++) {
        MPI_Put(&i, 1, MPI_LONG, peer, there + share->index * 8, 1, MPI_LONG, win);
        MPI_Win_flush(peer, win);
    }
    return NULL;
}

static double threads_put_8(long n)
{
    pthread_t threads[THREADS];
    struct share shares[THREADS];
    for (int t = 0; t < THREADS; t++) {
        shares[t] = (struct share){n, t * 64};
        own[shares[t].index] = 0;
    }
    double start = begin();
    for (int t = 0; t < THREADS && me == 0; t++)
        REQUIRE(pthread_create(&threads[t], NULL, put_from_thread, &shares[t]) == 0);
    for (int t = 0; t < THREADS && me == 0; t++)
        pthread_join(threads[t], NULL);
    double ns = end(start);
    for (int t = 0; t < THREADS; t++)
        REQUIRE(me != 1 || own[shares[t].index] == n);
    return ns / THREADS;
}

/* Returns where its memory is, which is `memory` unless MPI allocates it. */
static char *open_window(char *memory, MPI_Aint size, MPI_Win *window)
{
    if (strcmp(kind, "allocate") == 0) {
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, window);
    } else if (strcmp(kind, "create") == 0) {
        MPI_Win_create(memory, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, window);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, window);
        MPI_Win_attach(*window, memory, size);
    }
    return memory;
}

/* The displacement of the peer's copy of `word`, which is `offset` bytes into its window. */
static MPI_Aint locate(const void *word, MPI_Aint offset)
{
    MPI_Aint theirs;
    if (strcmp(kind, "dynamic") == 0)
        MPI_Get_address(word, &offset);
    MPI_Sendrecv(&offset, 1, MPI_AINT, (me + ranks - 1) % ranks, 0, &theirs, 1, MPI_AINT, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return theirs;
}

/* A shared counter, in a window of its own. */
static double small_window(long n)
{
    MPI_Win whole = win;
    long *whole_own = own;
    MPI_Aint whole_there = there;
    long *counter = malloc(sizeof *counter);
    own = (long *)open_window((char *)counter, sizeof *counter, &win);
    there = locate(own, 0);
    double ns = fetch_add(n);
    MPI_Win_free(&win);
    free(counter);
    win = whole;
    own = whole_own;
    there = whole_there;
    return ns;
}

/* A large array of which each step uses little. */
static char *field(void)
{
    static char *bytes;
    if (!bytes)
        bytes = malloc(FIELD);
    REQUIRE(bytes);
    return bytes;
}

static double window_step(long n)
{
    memset(field(), 1, FIELD);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_ns();
    for (long i = 1; i <= n; i++) {
        MPI_Win step;
        long *words = (long *)open_window(field(), FIELD, &step);
        MPI_Aint halo = strcmp(kind, "dynamic") == 0 ? locate(words, 0) : 0;
        source[0] = i;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, step);
        MPI_Put(source, PAGE, MPI_BYTE, peer, halo, PAGE, MPI_BYTE, step);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, step);
        REQUIRE(words[0] == i);
        MPI_Win_free(&step);
    }
    return now_ns() - start;
}

static double attach_step(long n)
{
    MPI_Win dynamic;
    MPI_Aint here;
    MPI_Aint theirs;
    long *words = memset(field(), 1, FIELD);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    MPI_Get_address(words, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, (me + ranks - 1) % ranks, 0, &theirs, 1, MPI_AINT, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_lock_all(0, dynamic);
    double start = now_ns();
    for (long i = 1; i <= n; i++) {
        MPI_Win_attach(dynamic, words, FIELD);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Put(&i, 1, MPI_LONG, peer, theirs, 1, MPI_LONG, dynamic);
        MPI_Win_flush(peer, dynamic);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_sync(dynamic);
        REQUIRE(words[0] == i);
        MPI_Win_detach(dynamic, words);
    }
    double ns = now_ns() - start;
    MPI_Win_unlock_all(dynamic);
    MPI_Win_free(&dynamic);
    return ns;
}

static double alloc_mem_64k(long n)
{
    double start = now_ns();
    for (long i = 1; i <= n; i++) {
        volatile long *block;
        MPI_Alloc_mem((MPI_Aint)64 * KIB, MPI_INFO_NULL, (void *)&block);
        block[0] = i;
        REQUIRE(block[0] == i);
        MPI_Free_mem((void *)block);
    }
    return now_ns() - start;
}

static bool agree(bool answer)
{
    MPI_Bcast(&answer, 1, MPI_C_BOOL, 0, MPI_COMM_WORLD);
    return answer;
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"put_rate", put_rate},
        {"put_8", put_8},
        {"put_4m", put_4m},
        {"put_strided", put_strided},
        {"rget_8", rget_8},
        {"fetch_add", fetch_add},
        {"fetch_add_edge", fetch_add_edge},
        {"fetch_add_busy", fetch_add_busy},
        {"accumulate_64k", accumulate_64k},
        {"accumulate_patch", accumulate_patch},
        {"put_records", put_records},
        {"fence_put", fence_put},
        {"lock_put_unlock", lock_put_unlock},
        {"threads_put_8", threads_put_8},
        {"small_window", small_window},
        {"window_step", window_step},
        {"attach_step", attach_step},
        {"alloc_mem_64k", alloc_mem_64k},
    };
    REQUIRE(argc > 2);
    int wanted = strcmp(argv[2], "threads_put_8") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    peer = (me + 1) % ranks;
    kind = argv[1];
    source = malloc(BIG);
    char *memory = malloc(SIZE);
    REQUIRE(provided >= wanted && ranks > 1 && source && memory);
    memset(source, 1, BIG);
    char *base = memset(open_window(memory, SIZE, &win), 0, SIZE);
    own = (long *)(base + INSIDE);
    there = locate(own, INSIDE);
    run_rows(rows, COUNT(rows), argv + 2, me == 0, agree);
    MPI_Win_free(&win);
    MPI_Finalize();
    free(memory);
    free(source);
    return 0;
}
