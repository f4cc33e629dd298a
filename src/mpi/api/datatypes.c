/* Reusing datatypes. Many programs make a type for each one-sided call, which costs the host more
 * than the call costs this layer. So a simple type that such a call has used is kept as a spare
 * when it is freed, and a constructor that gets the same arguments returns it, with its layout. */
#include "mpi/layer.h"
#include "mpi/layout.h"
#include <string.h>

enum { SET_BITS = 7, WAYS = 2 }; /* two, for the origin's and the target's type of one call */

/* Whoever exchanges a layout out of here owns the reference to its type. */
static const struct layout *_Atomic spares[1 << SET_BITS][WAYS];

/* Reuse ends once a program could notice it. An attribute must be deleted when its type is freed,
 * and MPI_Type_get_contents may give a second reference to a type. */
static _Atomic bool could_be_noticed;

static const struct layout *_Atomic *set_of(const struct recipe *recipe)
{
    uint64_t hash = (uintptr_t)recipe->part;
    for (int i = 0; i < recipe->count; i++)
        hash = hash * 33 + (uint64_t)recipe->numbers[i];
    return spares[hash * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SET_BITS)];
}

static MPI_Datatype type_of(const struct layout *layout)
{
    return (MPI_Datatype)atomic_load_explicit(&layout->entry.handle, memory_order_relaxed);
}

static void free_spare(const struct layout *spare)
{
    if (spare)
        HOST(Type_free)(&(MPI_Datatype){type_of(spare)});
}

void spare_types_free(void)
{
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        for (int way = 0; way < WAYS; way++)
            free_spare(atomic_exchange(&spares[i][way], NULL));
}

static bool take_spare(const struct recipe *recipe, MPI_Datatype *type)
{
    const struct layout *_Atomic *set = set_of(recipe);
    for (int way = 0; way < WAYS && type && !could_be_noticed; way++) {
        const struct layout *spare = atomic_load_explicit(&set[way], memory_order_relaxed)
                                         ? atomic_exchange(&set[way], NULL)
                                         : NULL;
        if (!spare)
            continue;
        const struct recipe *own = &spare->recipe;
        if (own->combiner == recipe->combiner && own->part == recipe->part &&
            own->count == recipe->count &&
            memcmp(own->numbers, recipe->numbers, (size_t)own->count * sizeof(MPI_Count)) == 0) {
            *type = type_of(spare);
            return true;
        }
        free_spare(atomic_exchange(&set[way], spare));
    }
    return false;
}

static bool is_nameless(MPI_Datatype type)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    return PMPI_Type_get_name(type, name, &length) == MPI_SUCCESS && length == 0;
}

INTERPOSE(Type_free, MPI_Datatype *type)
{
    const struct layout *layout = type && layer.job ? layout_known(*type) : NULL;
    if (!layout || layout->recipe.count == 0 || could_be_noticed || !is_nameless(*type))
        return HOST(Type_free)(type);
    const struct layout *_Atomic *set = set_of(&layout->recipe);
    for (int way = 0; way < WAYS && layout; way++)
        layout = atomic_exchange(&set[way], layout);
    free_spare(layout);
    *type = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

INTERPOSE(Type_create_keyval, MPI_Type_copy_attr_function *on_copy,
          MPI_Type_delete_attr_function *on_delete, int *key, void *extra)
{
    could_be_noticed = true;
    return HOST(Type_create_keyval)(on_copy, on_delete, key, extra);
}

INTERPOSE(Type_get_contents, MPI_Datatype type, int most_integers, int most_addresses,
          int most_types, int integers[], MPI_Aint addresses[], MPI_Datatype types[])
{
    could_be_noticed = true;
    return HOST(Type_get_contents)(type, most_integers, most_addresses, most_types, integers,
                                   addresses, types);
}

#if HAVE_LARGE_COUNTS
INTERPOSE(Type_get_contents_c, MPI_Datatype type, MPI_Count most_integers, MPI_Count most_addresses,
          MPI_Count most_counts, MPI_Count most_types, int integers[], MPI_Aint addresses[],
          MPI_Count counts[], MPI_Datatype types[])
{
    could_be_noticed = true;
    return HOST(Type_get_contents_c)(type, most_integers, most_addresses, most_counts, most_types,
                                     integers, addresses, counts, types);
}
#endif

/* Open MPI's Fortran bindings make keys by themselves, but get each derived type from this call. */
#ifdef OPEN_MPI
INTERPOSE(Type_c2f, MPI_Datatype type)
{
    could_be_noticed = true;
    return HOST(Type_c2f)(type);
}
#endif

INTERPOSE(Type_contiguous, int count, MPI_Datatype part, MPI_Datatype *type)
{
    return take_spare(&(struct recipe){MPI_COMBINER_CONTIGUOUS, 1, part, {count}}, type)
               ? MPI_SUCCESS
               : HOST(Type_contiguous)(count, part, type);
}

INTERPOSE(Type_vector, int count, int length, int stride, MPI_Datatype part, MPI_Datatype *type)
{
    return take_spare(&(struct recipe){MPI_COMBINER_VECTOR, 3, part, {count, length, stride}}, type)
               ? MPI_SUCCESS
               : HOST(Type_vector)(count, length, stride, part, type);
}

INTERPOSE(Type_create_hvector, int count, int length, MPI_Aint stride, MPI_Datatype part,
          MPI_Datatype *type)
{
    return take_spare(&(struct recipe){MPI_COMBINER_HVECTOR, 3, part, {count, length, stride}},
                      type)
               ? MPI_SUCCESS
               : HOST(Type_create_hvector)(count, length, stride, part, type);
}

INTERPOSE(Type_create_subarray, int dimensions, const int sizes[], const int lengths[],
          const int starts[], int order, MPI_Datatype part, MPI_Datatype *type)
{
    if (dimensions > 0 && dimensions <= MOST_RECIPE_DIMENSIONS && sizes && lengths && starts) {
        struct recipe recipe = {MPI_COMBINER_SUBARRAY, 3 * dimensions + 2, part, {dimensions}};
        for (int i = 0; i < dimensions; i++) {
            recipe.numbers[1 + i] = sizes[i];
            recipe.numbers[1 + dimensions + i] = lengths[i];
            recipe.numbers[1 + 2 * dimensions + i] = starts[i];
        }
        recipe.numbers[recipe.count - 1] = order;
        if (take_spare(&recipe, type))
            return MPI_SUCCESS;
    }
    return HOST(Type_create_subarray)(dimensions, sizes, lengths, starts, order, part, type);
}
