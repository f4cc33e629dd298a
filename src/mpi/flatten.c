/* Decoding a datatype into loops, by asking the host how it was constructed. */
#include "mpi/layout.h"

#include <stdlib.h>
#include <string.h>

/* A constructor's arguments. `numbers` has all but the types, in the order of its signature. */
struct contents {
    int combiner;
    MPI_Count *numbers; /* the start of one block, which also holds the types */
    MPI_Datatype *types;
    size_t integer_count, address_count, large_count, type_count;
    MPI_Count room[32]; /* most types need no more */
};

/* A type that is being decoded. The bodies of its loops are among the whole layout's loops. */
struct part {
    struct shape shape;
    MPI_Count extent;
    struct element element;
    bool is_predefined;
};

static int decode_part(struct loops *loops, MPI_Datatype type, struct part *part);

/* Makes the part into `count` blocks of `length` parts. */
static int repeat_blocks(struct loops *loops, struct part *part, MPI_Count offset, MPI_Count count,
                         MPI_Count length, MPI_Count stride)
{
    REQUIRE(shape_repeat(loops, &part->shape, 0, length, part->extent));
    return shape_repeat(loops, &part->shape, offset, count, stride);
}

/* Along one dimension of `size` parts: `length` of them from `first` on, and again every `period`.
 */
struct selection {
    MPI_Count size, first, length, period;
};

static struct selection select_distributed(const MPI_Count *numbers, MPI_Count dimension)
{
    MPI_Count dimensions = numbers[2];
    const MPI_Count *at = numbers + 3 + dimension;
    MPI_Count size = at[0];
    MPI_Count distribution = at[dimensions];
    MPI_Count length = at[2 * dimensions];
    const MPI_Count *grid = numbers + 3 + 3 * dimensions;
    if (distribution == MPI_DISTRIBUTE_NONE)
        return (struct selection){size, 0, size, size};
    MPI_Count place = numbers[1]; /* the grid of processes is always in row-major order */
    for (MPI_Count i = dimensions - 1; i > dimension; i--)
        place /= grid[i];
    MPI_Count processes = grid[dimension];
    if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_BLOCK ? (size + processes - 1) / processes : 1;
    return (struct selection){size, place % processes * length, length, processes * length};
}

static int apply_selection(struct loops *loops, struct part *part, struct selection selection)
{
    MPI_Count room = selection.size - selection.first;
    MPI_Count whole = room < selection.length || selection.length <= 0
                          ? 0
                          : (room - selection.length) / selection.period + 1;
    MPI_Count rest = selection.first + whole * selection.period;
    struct part blocks = *part;
    struct sequence sequence = {0};
    REQUIRE(repeat_blocks(loops, &blocks, selection.first * part->extent, whole, selection.length,
                          selection.period * part->extent));
    int error = sequence_add(&sequence, &blocks.shape);
    if (error == MPI_SUCCESS && selection.length > 0)
        error = sequence_add_repeated(loops, &sequence, part->shape, rest * part->extent,
                                      selection.size - rest, part->extent);
    return sequence_end(loops, &sequence, error, &part->shape);
}

static int apply_darray(struct loops *loops, const MPI_Count *numbers, struct part *part)
{
    MPI_Count dimensions = numbers[2];
    bool is_c = numbers[3 + 4 * dimensions] == MPI_ORDER_C;
    for (MPI_Count i = 0; i < dimensions; i++) {
        struct selection selection = select_distributed(numbers, is_c ? dimensions - 1 - i : i);
        REQUIRE(apply_selection(loops, part, selection));
        part->extent *= selection.size;
    }
    return MPI_SUCCESS;
}

static int apply_subarray(struct loops *loops, const MPI_Count *numbers, struct part *part)
{
    MPI_Count dimensions = numbers[0];
    bool is_c = numbers[1 + 3 * dimensions] == MPI_ORDER_C;
    for (MPI_Count i = 0; i < dimensions; i++) {
        const MPI_Count *size = numbers + 1 + (is_c ? dimensions - 1 - i : i);
        REQUIRE(shape_repeat(loops, &part->shape, size[2 * dimensions] * part->extent,
                             size[dimensions], part->extent));
        part->extent *= *size;
    }
    return MPI_SUCCESS;
}

static int apply_indexed(struct loops *loops, const struct contents *contents, struct part *part)
{
    int combiner = contents->combiner;
    bool one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool in_bytes = combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    MPI_Count count = contents->numbers[0];
    const MPI_Count *lengths = contents->numbers + 1;
    const MPI_Count *places = lengths + (one_length ? 1 : count);
    struct entries entries = {(size_t)count, !one_length, lengths, places,
                              in_bytes ? 1 : part->extent};
    return shape_index(loops, &part->shape, part->extent, &entries);
}

/* Makes the constructor's only part into its result, except for the extent. */
static int apply(struct loops *loops, const struct contents *contents, struct part *part)
{
    const MPI_Count *numbers = contents->numbers;
    switch (contents->combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return MPI_SUCCESS;
    case MPI_COMBINER_CONTIGUOUS:
        return shape_repeat(loops, &part->shape, 0, numbers[0], part->extent);
    case MPI_COMBINER_VECTOR:
        return repeat_blocks(loops, part, 0, numbers[0], numbers[1], numbers[2] * part->extent);
    case MPI_COMBINER_HVECTOR:
        return repeat_blocks(loops, part, 0, numbers[0], numbers[1], numbers[2]);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return apply_indexed(loops, contents, part);
    case MPI_COMBINER_SUBARRAY:
        return apply_subarray(loops, numbers, part);
    case MPI_COMBINER_DARRAY:
        return apply_darray(loops, numbers, part);
    default:
        return refuse(MPI_ERR_TYPE, "a datatype has the unknown combiner %d", contents->combiner);
    }
}

static int decode_struct(struct loops *loops, const struct contents *contents, struct part *whole)
{
    const MPI_Count *lengths = contents->numbers + 1;
    const MPI_Count *places = lengths + contents->type_count;
    struct part part = {0};
    struct sequence sequence = {0};
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < contents->type_count && error == MPI_SUCCESS; i++) {
        if (i == 0 || contents->types[i] != contents->types[i - 1])
            error = decode_part(loops, contents->types[i], &part);
        if (error != MPI_SUCCESS || part.shape.loop.size == 0 || lengths[i] == 0)
            continue;
        if (sequence.members.count == 0)
            whole->element = part.element;
        else if (!elements_match(&whole->element, &part.element))
            whole->element = (struct element){.handle = MPI_DATATYPE_NULL};
        error =
            sequence_add_repeated(loops, &sequence, part.shape, places[i], lengths[i], part.extent);
    }
    return sequence_end(loops, &sequence, error, &whole->shape);
}

static int decode_derived(struct loops *loops, const struct contents *contents, struct part *part)
{
    if (contents->combiner == MPI_COMBINER_STRUCT || contents->type_count == 0)
        return decode_struct(loops, contents, part);
    REQUIRE(decode_part(loops, contents->types[0], part));
    return apply(loops, contents, part);
}

static bool is_value_and_index(int combiner)
{
#if HAVE_MPI_4_1
    return combiner == MPI_COMBINER_VALUE_INDEX;
#else
    (void)combiner;
    return false;
#endif
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX ||
           is_value_and_index(combiner);
}

static int read_envelope(MPI_Datatype type, struct contents *contents)
{
#if HAVE_LARGE_COUNTS
    MPI_Count counts[4];
    REQUIRE(PMPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3],
                                     &contents->combiner));
#else
    int counts[4] = {0};
    REQUIRE(PMPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[3], &contents->combiner));
#endif
    contents->integer_count = (size_t)counts[0];
    contents->address_count = (size_t)counts[1];
    contents->large_count = (size_t)counts[2];
    contents->type_count = (size_t)counts[3];
    return MPI_SUCCESS;
}

static int read_numbers(MPI_Datatype type, struct contents *contents, int *integers,
                        MPI_Aint *addresses)
{
    /* Large counts come after the integers that open a signature, and before any others. */
    size_t opening = contents->combiner == MPI_COMBINER_DARRAY ? 3 : 1;
    opening = min_size(opening, contents->integer_count);
#if HAVE_LARGE_COUNTS
    REQUIRE(HOST(Type_get_contents_c)(
        type, (MPI_Count)contents->integer_count, (MPI_Count)contents->address_count,
        (MPI_Count)contents->large_count, (MPI_Count)contents->type_count, integers, addresses,
        contents->numbers + opening, contents->types));
#else
    REQUIRE(HOST(Type_get_contents)(type, (int)contents->integer_count,
                                    (int)contents->address_count, (int)contents->type_count,
                                    integers, addresses, contents->types));
#endif
    MPI_Count *numbers = contents->numbers;
    for (size_t i = 0; i < opening; i++)
        numbers[i] = integers[i];
    numbers += contents->large_count;
    for (size_t i = opening, count = contents->integer_count; i < count; i++)
        numbers[i] = integers[i];
    for (size_t i = 0; i < contents->address_count; i++)
        numbers[contents->integer_count + i] = addresses[i];
    return MPI_SUCCESS;
}

/* Call free_contents only if this succeeds. */
static int read_contents(MPI_Datatype type, struct contents *contents)
{
    size_t numbers = contents->integer_count + contents->address_count + contents->large_count;
    size_t size = numbers * sizeof(MPI_Count) + contents->address_count * sizeof(MPI_Aint) +
                  contents->type_count * sizeof(MPI_Datatype) +
                  contents->integer_count * sizeof(int);
    contents->numbers = size <= sizeof contents->room ? contents->room : calloc(1, size);
    if (!contents->numbers)
        return refuse_memory("a datatype's contents");
    MPI_Aint *addresses = (void *)(contents->numbers + numbers);
    contents->types = (void *)(addresses + contents->address_count);
    int error =
        read_numbers(type, contents, (void *)(contents->types + contents->type_count), addresses);
    if (error != MPI_SUCCESS && contents->numbers != contents->room)
        free(contents->numbers);
    return error;
}

static bool is_derived(MPI_Datatype type)
{
    const struct layout *known = layout_known(type);
    struct contents contents;
    if (known)
        return !known->is_predefined;
    return read_envelope(type, &contents) == MPI_SUCCESS && !is_predefined(contents.combiner);
}

static void free_contents(struct contents *contents)
{
    for (size_t i = 0; i < contents->type_count; i++)
        if (is_derived(contents->types[i]))
            HOST(Type_free)(&contents->types[i]);
    if (contents->numbers != contents->room)
        free(contents->numbers);
}

/* Only a pair can have a gap: between its value and its index. */
static int decode_predefined(struct loops *loops, MPI_Datatype type, struct contents *contents,
                             struct part *part)
{
    MPI_Count size;
    MPI_Count lowest;
    MPI_Count span;
    MPI_Count index_size = sizeof(int);
    REQUIRE(PMPI_Type_size_x(type, &size));
    REQUIRE(PMPI_Type_get_true_extent_x(type, &lowest, &span));
    if (size == 0)
        return MPI_SUCCESS;
    part->element = element_describe(type, contents->combiner, (size_t)size);
    part->shape = shape_of_block(0, size);
    if (size >= span)
        return MPI_SUCCESS;
    if (is_value_and_index(contents->combiner)) {
        REQUIRE(read_contents(type, contents));
        int error = PMPI_Type_size_x(contents->types[1], &index_size);
        free_contents(contents);
        REQUIRE(error);
    }
    struct shape value = shape_of_block(0, size - index_size);
    struct shape index = shape_of_block(span - index_size, index_size);
    struct sequence sequence = {0};
    int error = sequence_add(&sequence, &value);
    return sequence_end(loops, &sequence,
                        error == MPI_SUCCESS ? sequence_add(&sequence, &index) : error,
                        &part->shape);
}

static void note_recipe(const struct contents *contents, struct recipe *recipe)
{
    int combiner = contents->combiner;
    size_t count = contents->integer_count + contents->address_count;
    if ((combiner != MPI_COMBINER_CONTIGUOUS && combiner != MPI_COMBINER_VECTOR &&
         combiner != MPI_COMBINER_HVECTOR && combiner != MPI_COMBINER_SUBARRAY) ||
        contents->large_count > 0 || count > COUNT_OF(recipe->numbers) ||
        is_derived(contents->types[0]))
        return;
    *recipe = (struct recipe){combiner, (int)count, contents->types[0], {0}};
    memcpy(recipe->numbers, contents->numbers, count * sizeof *recipe->numbers);
}

static int decode(struct loops *loops, MPI_Datatype type, struct part *part, struct recipe *recipe)
{
    struct contents contents = {0};
    MPI_Count lower_bound;
    *part = (struct part){.element.handle = MPI_DATATYPE_NULL};
    REQUIRE(read_envelope(type, &contents));
    if (is_predefined(contents.combiner)) {
        REQUIRE(decode_predefined(loops, type, &contents, part));
    } else {
        REQUIRE(read_contents(type, &contents));
        int error = decode_derived(loops, &contents, part);
        if (recipe)
            note_recipe(&contents, recipe);
        free_contents(&contents);
        REQUIRE(error);
    }
    part->is_predefined = is_predefined(contents.combiner);
    return PMPI_Type_get_extent_x(type, &lower_bound, &part->extent);
}

/* Describing an element is slow, so a predefined part gets a layout of its own for the next time.
 */
static int decode_part(struct loops *loops, MPI_Datatype type, struct part *part)
{
    const struct layout *known = layout_known(type);
    if (known && known->shape.loop.parts == 0) {
        *part = (struct part){known->shape, known->extent, known->element, known->is_predefined};
        return MPI_SUCCESS;
    }
    REQUIRE(decode(loops, type, part, NULL));
    return part->is_predefined ? layout_learn_locked(type, &known) : MPI_SUCCESS;
}

int flatten(MPI_Datatype type, struct layout *layout)
{
    struct part part;
    REQUIRE(decode(&layout->loops, type, &part, &layout->recipe));
    layout->shape = part.shape;
    layout->extent = part.extent;
    layout->element = part.element;
    layout->is_predefined = part.is_predefined;
    return MPI_SUCCESS;
}
