/* Shadow memory: the latest accesses to each 256 bytes of a target, and the races among them. */
#include "inspect/check/checker.h"
#include <sched.h>

enum { CELL = 256, TRACES = 7, LOCK_TRIES = 100000 };

struct trace {
    uint8_t first, last; /* bytes of the cell */
    uint8_t kind;
    uint8_t shape; /* of an atomic's elements: two are atomic to each other only if it is equal */
    uint16_t origin;
    call_id call;
    stamp when;
};

struct bucket {
    _Atomic bool is_locked;
    uint8_t count, hand;
    uint16_t region;
    uint64_t cell;
    struct trace traces[TRACES];
};

_Static_assert(sizeof(struct bucket) == BUCKET_SIZE, "the check area is laid out by BUCKET_SIZE");

/* Returns NULL if the bucket's holder seems to have died. Consecutive cells have consecutive
 * buckets. */
static struct bucket *lock_bucket(struct checker *checker, const struct access *access, size_t cell)
{
    size_t id = region_part(access->region, access->rank)->id;
    size_t index = (cell + id * 40503) & (checker->bucket_count - 1);
    struct bucket *bucket =
        &checker->peers[region_process(access->region, access->rank)].buckets[index];
    /* Acquire pairs with unlock_bucket. */
    for (int tries = 0; atomic_exchange_explicit(&bucket->is_locked, true, memory_order_acquire);
         tries++) {
        if (tries == LOCK_TRIES)
            return NULL;
        if (tries > 100)
            sched_yield();
    }
    return bucket;
}

static void unlock_bucket(struct bucket *bucket)
{
    atomic_store_explicit(&bucket->is_locked, false, memory_order_release);
}

static bool overlap(const struct trace *a, const struct trace *b)
{
    return a->first <= b->last && b->first <= a->last;
}

static bool conflict(const struct trace *a, const struct trace *b)
{
    return ((a->kind | b->kind) & ACCESS_WRITE) &&
           (!(a->kind & b->kind & ACCESS_ATOMIC) || a->shape != b->shape);
}

/* Whether every access that would race with `old` also races with `new`. */
static bool replaces(const struct trace *new, const struct trace *old)
{
    return new->first <= old->first && old->last <= new->last &&
           (new->kind == ACCESS_WRITE || (new->kind == old->kind &&new->shape == old->shape));
}

static bool continues(const struct trace *new, const struct trace *old)
{
    return new->when == old->when &&new->call == old->call &&new->kind == old->kind &&new->shape ==
               old->shape &&new->first <= old->last + 1 &&
           old->first <= new->last + 1;
}

static void print_trace(struct checker *checker, FILE *stream, const struct trace *trace)
{
    static const char *const verbs[] = {"reads", "writes", "reads atomically",
                                        "updates atomically"};
    char call[CALL_TEXT_SIZE];
    fprintf(stream, "  PE %d %s in %s\n", trace->origin, verbs[trace->kind],
            call_text(checker, trace->origin, trace->call, call));
}

static COLD void report(struct checker *checker, const struct access *access, size_t cell,
                        const struct trace *earlier, const struct trace *later)
{
    /* Processes that have pointers to each other's memory may have synchronised unobserved. */
    bool is_pending = clock_is_pending(checker, earlier->origin, earlier->when);
    if (checker->first_area->has_pointers_out && !is_pending)
        return;
    if (!finding_claim(checker, call_hash(checker, earlier->origin, earlier->call) +
                                    call_hash(checker, later->origin, later->call)))
        return;
    struct finding finding;
    FILE *stream = finding_begin(&finding);
    struct access shared = *access;
    shared.offset = cell * CELL + max_size(earlier->first, later->first);
    fprintf(stream, "race on PE %d, at ", region_process(access->region, access->rank));
    blocks_print_place(checker, stream, &shared);
    fputc('\n', stream);
    print_trace(checker, stream, earlier);
    print_trace(checker, stream, later);
    if (earlier->kind & later->kind & ACCESS_ATOMIC)
        fputs("  Atomics exclude each other only if their type, alignment and domain agree.\n",
              stream);
    else if (is_pending)
        fprintf(stream, "  PE %d had not completed its operation by a fence, a quiet or a flush.\n",
                earlier->origin);
    else
        fputs("  Nothing orders the completion of the one before the other.\n", stream);
    finding_print(&finding);
}

/* Adds a trace to the bucket. Fills `rivals` with the traces that race with it, and returns their
 * number. */
static int add_trace(struct checker *checker, struct bucket *bucket, struct trace new,
                     struct trace rivals[TRACES])
{
    int count = 0;
    int rival_count = 0;
    int stale = -1;
    struct trace merged = new;
    for (int i = 0; i < bucket->count; i++) {
        const struct trace old = bucket->traces[i];
        bool is_own = old.origin == new.origin;
        if (is_own && continues(&new, &old)) {
            merged.first = old.first < merged.first ? old.first : merged.first;
            merged.last = old.last > merged.last ? old.last : merged.last;
            continue;
        }
        bool touches = overlap(&new, &old);
        bool is_past = is_own ? old.when != new.when
                              : (touches || bucket->count == TRACES) &&
                                    clock_is_after(checker, old.origin, old.when);
        if ((is_own || is_past) && replaces(&new, &old))
            continue;
        if (!is_own && !is_past && touches && conflict(&new, &old))
            rivals[rival_count++] = old;
        if (is_past && stale < 0)
            stale = count;
        bucket->traces[count++] = old;
    }
    if (count == TRACES) {
        int victim = stale >= 0 ? stale : bucket->hand++ % TRACES;
        for (count--; victim < count; victim++)
            bucket->traces[victim] = bucket->traces[victim + 1];
    }
    bucket->traces[count] = merged;
    bucket->count = (uint8_t)(count + 1);
    return rival_count;
}

static struct trace trace_of(const struct checker *checker, const struct access *access)
{
    struct trace trace = {.kind = (uint8_t)access->kind,
                          .origin = (uint16_t)checker->rank,
                          .call = access->call,
                          .when = access->when};
    /* OpenSHMEM and MPI require concurrent atomics to agree in type. farside.h does not. */
    if (access->kind & ACCESS_ATOMIC && checker->observer.job->face.names_calls)
        trace.shape =
            (uint8_t)((size_t)__builtin_ctzl(access->element) << 5 | (size_t)access->is_real << 4 |
                      (size_t)access->is_of_other_domain << 3 |
                      access->offset % access->element % 8);
    return trace;
}

static void clip(struct trace *trace, const struct access *access, size_t cell)
{
    trace->first = (uint8_t)(max_size(access->offset, cell * CELL) % CELL);
    trace->last =
        (uint8_t)(min_size(access->offset + access->size - 1, cell * CELL + CELL - 1) % CELL);
}

/* Only as many cells are recorded as there are buckets, because further cells would evict the first
 * ones. */
static size_t end_cell(const struct checker *checker, const struct access *access)
{
    if (access->size == 0 || access->size > SIZE_MAX - access->offset)
        return 0;
    return min_size((access->offset + access->size - 1) / CELL + 1,
                    access->offset / CELL + checker->bucket_count);
}

void shadow_record(struct checker *checker, const struct access *access)
{
    const struct region_part *target = region_part(access->region, access->rank);
    struct trace trace = trace_of(checker, access);
    for (size_t cell = access->offset / CELL, end = end_cell(checker, access); cell < end; cell++) {
        struct bucket *bucket = lock_bucket(checker, access, cell);
        if (!bucket)
            return;
        if (bucket->cell != cell || bucket->region != target->id) {
            bucket->cell = cell;
            bucket->region = target->id;
            bucket->count = 0;
        }
        struct trace rivals[TRACES];
        clip(&trace, access, cell);
        int count = add_trace(checker, bucket, trace, rivals);
        unlock_bucket(bucket);
        for (int i = 0; i < count; i++)
            report(checker, access, cell, &rivals[i], &trace);
    }
}

void shadow_see(struct checker *checker, const struct access *access)
{
    const struct region_part *target = region_part(access->region, access->rank);
    unsigned wanted = ACCESS_WRITE | (access->kind & ACCESS_ATOMIC);
    for (size_t cell = access->offset / CELL, end = end_cell(checker, access); cell < end; cell++) {
        struct bucket *bucket = lock_bucket(checker, access, cell);
        if (!bucket)
            return;
        struct trace seen;
        clip(&seen, access, cell);
        for (int i = 0; bucket->cell == cell && bucket->region == target->id && i < bucket->count;
             i++) {
            struct trace *trace = &bucket->traces[i];
            if ((trace->kind & wanted) == wanted && overlap(trace, &seen))
                trace->when = clock_seen(checker, trace->origin, trace->when);
        }
        unlock_bucket(bucket);
    }
}
