/* Every broadcast, collect and all-to-all, of every type, on teams and on active sets. */
#include "shmem/typed/types.h"

enum operation { BROADCAST, COLLECT, FCOLLECT, ALLTOALL, ALLTOALLS, OPERATIONS };
static const char *const names[OPERATIONS] = {"broadcast", "collect", "fcollect", "alltoall",
                                              "alltoalls"};

enum { MOST_PES = 8, EACH = 5, DEST_STRIDE = 3, SOURCE_STRIDE = 2 };
enum { LENGTH = MOST_PES * EACH * DEST_STRIDE + 1 };

struct memory {
    _Alignas(max_align_t) char source[LENGTH * ELEMENT_ROOM];
    char dest[OPERATIONS][LENGTH * ELEMENT_ROOM];
    long sync[OPERATIONS][SHMEM_SYNC_SIZE];
};

struct call {
    enum operation operation;
    const struct group *group;
    void *dest;
    const void *source;
    size_t count;
    int root;
    long *sync;
};

/* clang-format off */
#define ON_TEAM(FORM, name, op, ...) return FORM(name, op, call->group->team, __VA_ARGS__) == 0
#define ON_SET(FORM, name, op, ...)                                                             \
    FORM(name, op, __VA_ARGS__, call->group->start, call->group->log_stride, call->group->size, \
         call->sync);                                                                           \
    return true
#define DEFINE(ON, FORM, T, name)                                                        \
    static bool exchange_##FORM##_##name(const struct call *call)                        \
    {                                                                                    \
        T *dest = call->dest;                                                            \
        const T *source = call->source;                                                  \
        switch (call->operation) {                                                       \
        case BROADCAST: ON(FORM, name, broadcast, dest, source, call->count, call->root); \
        case COLLECT: ON(FORM, name, collect, dest, source, call->count);                \
        case FCOLLECT: ON(FORM, name, fcollect, dest, source, call->count);              \
        case ALLTOALL: ON(FORM, name, alltoall, dest, source, call->count);              \
        default: ON(FORM, name, alltoalls, dest, source, DEST_STRIDE, SOURCE_STRIDE, call->count); \
        }                                                                                \
    }
#define DEFINE_ON_TEAM(FORM, T, name) DEFINE(ON_TEAM, FORM, T, name)
#define LIST(FORM, T, name) CALLER(exchange, FORM, name)

#define BYTES(name, op, ...) shmem_##op##mem(__VA_ARGS__)
#define SET32(name, op, ...) shmem_##op##32(__VA_ARGS__)
#define SET64(name, op, ...) shmem_##op##64(__VA_ARGS__)

BOTH_FORMS(RMA_TYPES, DEFINE_ON_TEAM)
DEFINE(ON_TEAM, BYTES, void, uchar)
DEFINE(ON_SET, SET32, void, uint32)
DEFINE(ON_SET, SET64, void, uint64)

static const struct caller callers[] = {
    BOTH_FORMS(RMA_TYPES, LIST)
    CALLER(exchange, BYTES, uchar)
    CALLER(exchange, SET32, uint32)
    CALLER(exchange, SET64, uint64)
};
/* clang-format on */

/* In a collect the members give different amounts, and some give nothing. */
static size_t contribution(enum operation operation, int rank)
{
    return operation == COLLECT ? (size_t)(rank * 2 + 3) % EACH : EACH;
}

static bool sends_to_me(const struct caller *caller, const struct call *call, int rank)
{
    if (call->operation != BROADCAST)
        return true;
    /* On an active set, a broadcast leaves the root's own array alone. */
    bool on_set = strncmp(caller->name, "SET", 3) == 0;
    return rank == call->root && !(on_set && rank == call->group->rank);
}

static void expect_exchange(const struct caller *caller, const struct call *call)
{
    const char *name = names[call->operation];
    size_t dest_stride = call->operation == ALLTOALLS ? DEST_STRIDE : 1;
    size_t source_stride = call->operation == ALLTOALLS ? SOURCE_STRIDE : 1;
    size_t first = call->operation >= ALLTOALL ? (size_t)call->group->rank * EACH : 0;
    size_t at = 0;

    for (int rank = 0; rank < call->group->size; rank++) {
        size_t count = sends_to_me(caller, call, rank) ? contribution(call->operation, rank) : 0;
        for (size_t i = 0; i < count; i++, at += dest_stride) {
            expect_number(
                caller, name, caller->type->load(call->dest, at),
                datum(caller->type, member_pe(call->group, rank), (first + i) * source_stride));
            expect_untouched(caller, name, call->dest, at + 1, dest_stride - 1);
        }
    }
    expect_untouched(caller, name, call->dest, at, LENGTH - at);
}

static void test_caller(const struct caller *caller, const struct group *group, void *room)
{
    struct memory *memory = room;
    int root = (int)(caller - callers) % group->size;

    memset(memory->dest, UNTOUCHED, sizeof memory->dest);
    for (enum operation op = 0; op < OPERATIONS; op++)
        reset_sync(memory->sync[op]);
    shmem_barrier_all();

    for (enum operation op = 0; op < OPERATIONS && group->rank >= 0; op++) {
        struct call call = {
            op,   group,           memory->dest[op], memory->source, contribution(op, group->rank),
            root, memory->sync[op]};
        /* The source need only be ready on entry, and is free again on return. */
        fill_with_data(caller->type, memory->source, LENGTH);
        CHECK(caller->make(&call));
        memset(memory->source, 0, sizeof memory->source);
        expect_exchange(caller, &call);
        expect_sync_restored(call.sync);
    }
    shmem_barrier_all();
    if (group->rank < 0)
        CHECK(all_bytes_are(memory->dest, sizeof memory->dest, UNTOUCHED));
}

static void test_callers(void *memory)
{
    on_each_group(callers, COUNT(callers), memory, test_caller);
}

int main(void)
{
    join_job();
    CHECK(pes <= MOST_PES);
    on_heap_and_statics(sizeof(struct memory), test_callers);
    shmem_finalize();
    return 0;
}
