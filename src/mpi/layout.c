/* The cache of layouts. An attribute on each derived type tells when its handle dies. */

#include "mpi/layout.h"
#include "mpi/layer.h"
#include <pthread.h>
#include <stdlib.h>

struct registry layouts;

static int attribute_key;
/* So that two threads do not both flatten a type. */
static pthread_mutex_t learning = PTHREAD_MUTEX_INITIALIZER;

static void discard(struct layout *layout)
{
    free(layout->loops.items);
    registry_release(&layout->entry);
}

static int on_type_destroyed(MPI_Datatype type, int key, void *layout, void *extra)
{
    (void)type, (void)key, (void)extra;
    discard(layout);
    return MPI_SUCCESS;
}

int layouts_open(void)
{
    return HOST(Type_create_keyval)(MPI_TYPE_NULL_COPY_FN, on_type_destroyed, &attribute_key, NULL);
}

static void measure(struct layout *layout)
{
    const struct loop *loop = &layout->shape.loop;
    layout->size = loop->size * loop->count;
    if (loop->parts == 0 && loop->count == 1 && loop->offset == 0 &&
        layout->shape.end == layout->extent)
        layout->dense_size = layout->size;
    if (layout->dense_size <= sizeof(uint64_t))
        layout->small_size = layout->dense_size;
    const struct element *element = &layout->element;
    if (layout->is_predefined && element->is_native && element->can_compare &&
        element->ops & OP_BIT(FAR_SUM))
        layout->word_size = (uint32_t)word_size(element->type);
}

int layout_learn_locked(MPI_Datatype type, const struct layout **result)
{
    *result = layout_known(type);
    if (*result)
        return MPI_SUCCESS;
    struct layout *layout = registry_take(&layouts, (handle_bits)type, sizeof *layout);
    if (!layout)
        return refuse_memory("a datatype's layout");
    int error = flatten(type, layout);
    if (error == MPI_SUCCESS && !layout->is_predefined)
        error = PMPI_Type_set_attr(type, attribute_key, layout);
    if (error != MPI_SUCCESS) {
        discard(layout);
        return error;
    }
    measure(layout);
    registry_publish(&layout->entry, (handle_bits)type);
    *result = layout;
    return MPI_SUCCESS;
}

int layout_learn(MPI_Datatype type, const struct layout **layout)
{
    char nothing = 0;
    int position = 0;
    if (type == MPI_DATATYPE_NULL)
        return refuse(MPI_ERR_TYPE, "a datatype is MPI_DATATYPE_NULL");
    /* No call asks whether a type is committed, but packing checks it. */
    if (PMPI_Pack(&nothing, 0, type, &nothing, 0, &position, layer.self) != MPI_SUCCESS)
        return refuse(MPI_ERR_TYPE, "a datatype is not valid, or has not been committed");
    pthread_mutex_lock(&learning);
    int error = layout_learn_locked(type, layout);
    pthread_mutex_unlock(&learning);
    return error;
}
