/* The layer keeps freed datatypes for constructors that get the same arguments. A program must not
 * be able to tell them from new ones. */
#include "cases.h"

enum { WORDS = 256, KINDS = 4, VARIANTS = 64 };

static struct arena arena;

/* Each bit of `variant` changes one argument. */
static MPI_Datatype make(int kind, int variant)
{
    MPI_Datatype type;
    MPI_Datatype part = variant & 1 ? MPI_INT : MPI_LONG;
    int count = 2 + (variant >> 1 & 1);
    int length = 2 + (variant >> 2 & 1);
    int stride = variant & 8 ? 24 : 32;
    if (kind == 0)
        MPI_Type_contiguous(count, part, &type);
    else if (kind == 1)
        MPI_Type_vector(count, length, stride, part, &type);
    else if (kind == 2)
        MPI_Type_create_hvector(count, length, stride, part, &type);
    else
        MPI_Type_create_subarray(2, (int[]){5, stride}, (int[]){count, length},
                                 (int[]){0, variant >> 4 & 1},
                                 variant & 32 ? MPI_ORDER_C : MPI_ORDER_FORTRAN, part, &type);
    return type;
}

static void get_with(MPI_Datatype type, long *words)
{
    MPI_Type_commit(&type);
    memset(words, 0, WORDS * sizeof *words);
    MPI_Get(words, 1, type, next, 0, 1, type, arena.win);
    MPI_Win_flush(next, arena.win);
}

static void use_and_free(MPI_Datatype type)
{
    long words[WORDS];
    get_with(type, words);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

/* The first type of each recipe is the host's own, and says what later ones must do. */
static void arguments_are_told_apart(void)
{
    static long expected[KINDS * VARIANTS][WORDS];
    static MPI_Datatype types[KINDS * VARIANTS];
    uint64_t state = 1;
    for (int i = 0; i < KINDS * VARIANTS; i++)
        types[i] = make(i % KINDS, i / KINDS);
    for (int i = 0; i < KINDS * VARIANTS; i++) {
        get_with(types[i], expected[i]);
        MPI_Type_free(&types[i]);
    }
    for (int round = 0; round < 4 * KINDS * VARIANTS; round++) {
        long words[WORDS];
        int i = (int)(next_random(&state) % COUNT_OF(types));
        MPI_Datatype one = make(i % KINDS, i / KINDS);
        MPI_Datatype other = make(i % KINDS, i / KINDS);
        CHECK(one != other);
        get_with(one, words);
        CHECK(memcmp(words, expected[i], sizeof words) == 0);
        MPI_Type_free(&one);
        MPI_Type_commit(&other);
        MPI_Type_free(&other);
    }
}

/* The host has nowhere to put an unrelated type but a freed handle, so this shows that it is kept.
 */
static void a_used_type_comes_back(void)
{
    MPI_Datatype first = make(1, 0);
    MPI_Datatype unrelated;
    use_and_free(first);
    MPI_Type_contiguous(99, MPI_CHAR, &unrelated);
    MPI_Datatype second = make(1, 0);
    CHECK(second == first && unrelated != first);
    MPI_Type_free(&unrelated);
    MPI_Type_free(&second);
}

static void a_name_does_not_come_back(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Datatype type = make(1, 0);
    MPI_Type_set_name(type, "column");
    use_and_free(type);
    type = make(1, 0);
    MPI_Type_get_name(type, name, &length);
    CHECK_EQUAL(length, 0);
    use_and_free(type);
}

static void a_type_in_use_does_not_come_back(void)
{
    long words[WORDS];
    MPI_Datatype held = make(1, 0);
    MPI_Datatype outer;
    MPI_Datatype inner;
    get_with(held, words);
    MPI_Type_contiguous(2, held, &outer);
    MPI_Type_get_contents(outer, 1, 0, 1, (int[1]){0}, NULL, &inner);
    MPI_Type_free(&inner);
    inner = make(1, 0);
    CHECK(inner != held);
    MPI_Type_free(&inner);
    MPI_Type_free(&outer);
    MPI_Type_free(&held);
}

static int count_deletion(MPI_Datatype type, int key, void *deletions, void *extra)
{
    (void)type, (void)key, (void)extra;
    ++*(int *)deletions;
    return MPI_SUCCESS;
}

static void an_attribute_is_deleted_at_once(void)
{
    int deletions = 0;
    int key;
    MPI_Datatype type = make(1, 0);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Type_set_attr(type, key, &deletions);
    use_and_free(type);
    CHECK_EQUAL(deletions, 1);
    MPI_Type_free_keyval(&key);
}

/* The layer keeps no more types after this. */
void test_spare_types(void)
{
    arena = arena_open(ALLOCATE, WORDS * sizeof(long));
    memset(arena.base, 1, WORDS * sizeof(long));
    MPI_Win_lock_all(0, arena.win);
    settle(arena.win);
    arguments_are_told_apart();
    a_used_type_comes_back();
    a_name_does_not_come_back();
    /* Each of these ends reuse in its process. */
    if (me % 2 == 0)
        a_type_in_use_does_not_come_back();
    an_attribute_is_deleted_at_once();
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
}
