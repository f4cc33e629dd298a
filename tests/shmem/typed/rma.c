/* Every put and get, of every type and size, in every form. */
#include "shmem/typed/types.h"

enum operation {
    P,
    PUT,
    PUT_NBI,
    PUT_SIGNAL,
    PUT_SIGNAL_NBI,
    IPUT,
    IBPUT,
    G,
    GET,
    GET_NBI,
    IGET,
    IBGET,
    OPERATIONS
};

/* Each operation moves blocks of elements; strides are in elements. */
static const struct shape {
    const char *name;
    size_t blocks, block;
    ptrdiff_t dest_stride, source_stride;
} shapes[OPERATIONS] = {
    [P] = {"p", 1, 1, 1, 1},
    [PUT] = {"put", 1, 37, 37, 37},
    [PUT_NBI] = {"put_nbi", 1, 35, 35, 35},
    [PUT_SIGNAL] = {"put_signal", 1, 19, 19, 19},
    [PUT_SIGNAL_NBI] = {"put_signal_nbi", 1, 3, 3, 3},
    [IPUT] = {"iput", 11, 1, 3, 2},
    [IBPUT] = {"ibput", 5, 3, 4, 7},
    [G] = {"g", 1, 1, 1, 1},
    [GET] = {"get", 1, 37, 37, 37},
    [GET_NBI] = {"get_nbi", 1, 5, 5, 5},
    [IGET] = {"iget", 11, 1, 2, 3},
    [IBGET] = {"ibget", 5, 3, 7, 4},
};

enum { LENGTH = 40, FIRST_SIGNAL = 100, SIGNAL = 7 };

struct memory {
    _Alignas(max_align_t) char source[LENGTH * ELEMENT_ROOM];
    char dest[OPERATIONS][LENGTH * ELEMENT_ROOM];
    uint64_t signals[OPERATIONS];
};

struct call {
    enum operation operation;
    shmem_ctx_t ctx;
    void *dest;
    const void *source;
    uint64_t *signal;
    struct shape shape;
    int pe;
};

#define CONTIGUOUS dest, source, call->shape.block
#define STRIDES dest, source, call->shape.dest_stride, call->shape.source_stride
#define STRIDED STRIDES, call->shape.blocks, call->pe
#define BLOCKED STRIDES, call->shape.block, call->shape.blocks, call->pe
#define SIGNALLED(how) CONTIGUOUS, call->signal, SIGNAL, how, call->pe

/* clang-format off */
#define DEFINE_TYPED(FORM, T, name)                                                          \
    static bool rma_##FORM##_##name(const struct call *call)                                 \
    {                                                                                        \
        T *dest = call->dest;                                                                \
        const T *source = call->source;                                                      \
        switch (call->operation) {                                                           \
        case P: FORM(name, p, dest, *source, call->pe); break;                               \
        case PUT: FORM(name, put, CONTIGUOUS, call->pe); break;                              \
        case PUT_NBI: FORM(name, put_nbi, CONTIGUOUS, call->pe); break;                      \
        case PUT_SIGNAL: FORM(name, put_signal, SIGNALLED(SHMEM_SIGNAL_SET)); break;         \
        case PUT_SIGNAL_NBI: FORM(name, put_signal_nbi, SIGNALLED(SHMEM_SIGNAL_ADD)); break; \
        case IPUT: FORM(name, iput, STRIDED); break;                                         \
        case IBPUT: FORM(name, ibput, BLOCKED); break;                                       \
        case G: *dest = FORM(name, g, source, call->pe); break;                              \
        case GET: FORM(name, get, CONTIGUOUS, call->pe); break;                              \
        case GET_NBI: FORM(name, get_nbi, CONTIGUOUS, call->pe); break;                      \
        case IGET: FORM(name, iget, STRIDED); break;                                         \
        case IBGET: FORM(name, ibget, BLOCKED); break;                                       \
        default: return false;                                                               \
        }                                                                                    \
        return true;                                                                         \
    }

#define SIZED(op, ...) shmem_##op(__VA_ARGS__)
#define SIZED_CTX(op, ...) shmem_ctx_##op(call->ctx, __VA_ARGS__)
#define STRIDED_CASES(FORM, size)                      \
    case IPUT: FORM(iput##size, STRIDED); break;       \
    case IBPUT: FORM(ibput##size, BLOCKED); break;     \
    case IGET: FORM(iget##size, STRIDED); break;       \
    case IBGET: FORM(ibget##size, BLOCKED); break;
#define NO_CASES(FORM, size)
#define DEFINE_SIZED(FORM, size, name, MORE_CASES)                                             \
    static bool sized_##FORM##_##name(const struct call *call)                                 \
    {                                                                                          \
        void *dest = call->dest;                                                               \
        const void *source = call->source;                                                     \
        switch (call->operation) {                                                             \
        case PUT: FORM(put##size, CONTIGUOUS, call->pe); break;                                \
        case PUT_NBI: FORM(put##size##_nbi, CONTIGUOUS, call->pe); break;                      \
        case PUT_SIGNAL: FORM(put##size##_signal, SIGNALLED(SHMEM_SIGNAL_SET)); break;         \
        case PUT_SIGNAL_NBI: FORM(put##size##_signal_nbi, SIGNALLED(SHMEM_SIGNAL_ADD)); break; \
        case GET: FORM(get##size, CONTIGUOUS, call->pe); break;                                \
        case GET_NBI: FORM(get##size##_nbi, CONTIGUOUS, call->pe); break;                      \
        MORE_CASES(FORM, size)                                                                 \
        default: return false;                                                                 \
        }                                                                                      \
        return true;                                                                           \
    }

/* Each size, with a type that has it. */
#define SIZES(X, F)                                                                      \
    X(F, mem, uchar, NO_CASES) X(F, 8, uint8, STRIDED_CASES) X(F, 16, uint16, STRIDED_CASES) \
    X(F, 32, uint32, STRIDED_CASES) X(F, 64, uint64, STRIDED_CASES)                      \
    X(F, 128, complexd, STRIDED_CASES)

ALL_FORMS(RMA_TYPES, DEFINE_TYPED)
SIZES(DEFINE_SIZED, SIZED)
SIZES(DEFINE_SIZED, SIZED_CTX)

#define LIST_TYPED(FORM, T, name) CALLER(rma, FORM, name)
#define LIST_SIZED(FORM, size, name, MORE_CASES) CALLER(sized, FORM, name)
static const struct caller callers[] = {
    ALL_FORMS(RMA_TYPES, LIST_TYPED)
    SIZES(LIST_SIZED, SIZED)
    SIZES(LIST_SIZED, SIZED_CTX)
};
/* clang-format on */

/* Transfers start at element 1, so that a write before their start shows. */
static void expect_transfer(const struct caller *caller, const struct shape *shape,
                            const char *dest, int owner)
{
    const struct type *type = caller->type;
    expect_untouched(caller, shape->name, dest, 0, 1);
    for (size_t i = 0; i < LENGTH - 1; i++) {
        size_t block = i / (size_t)shape->dest_stride;
        size_t within = i % (size_t)shape->dest_stride;
        if (block < shape->blocks && within < shape->block)
            expect_number(caller, shape->name, type->load(dest, 1 + i),
                          datum(type, owner, 1 + block * (size_t)shape->source_stride + within));
        else
            expect_untouched(caller, shape->name, dest, 1 + i, 1);
    }
}

static void test_caller(const struct caller *caller, struct route route, void *room)
{
    struct memory *memory = room;
    size_t size = caller->type->size;
    bool made[OPERATIONS];

    fill_with_data(caller->type, memory->source, LENGTH);
    memset(memory->dest, UNTOUCHED, sizeof memory->dest);
    memory->signals[PUT_SIGNAL] = memory->signals[PUT_SIGNAL_NBI] = FIRST_SIGNAL;
    shmem_barrier_all();

    for (enum operation op = 0; op < OPERATIONS; op++) {
        made[op] = caller->make(&(struct call){op, route.ctx, memory->dest[op] + size,
                                               memory->source + size, &memory->signals[op],
                                               shapes[op], route.right});
        if (made[op] && op == GET_NBI)
            shmem_ctx_quiet(route.ctx);
        if (made[op] && op >= G)
            expect_transfer(caller, &shapes[op], memory->dest[op], right);
    }
    shmem_ctx_quiet(route.ctx);
    shmem_sync_all();

    for (enum operation op = 0; op < G; op++)
        if (made[op])
            expect_transfer(caller, &shapes[op], memory->dest[op], left);
    CHECK_EQUAL(memory->signals[PUT_SIGNAL], SIGNAL);
    CHECK_EQUAL(memory->signals[PUT_SIGNAL_NBI], FIRST_SIGNAL + SIGNAL);
}

static void test_callers(void *memory)
{
    on_each_route(callers, COUNT(callers), memory, test_caller);
}

int main(void)
{
    join_job();
    on_heap_and_statics(sizeof(struct memory), test_callers);
    shmem_finalize();
    return 0;
}
