/* What the layer tells the job's observers, if it has any. */
#ifndef FARSIDE_MPI_OBSERVER_H
#define FARSIDE_MPI_OBSERVER_H

#include "core/observer.h"
#include "mpi/layer.h"

static ALWAYS_INLINE void layer_name_call(const char *call)
{
    if (UNLIKELY(layer.observers))
        layer.observers->name_call(call);
}

#define LAYER_NOTICE(...)                                                       \
    do {                                                                        \
        if (UNLIKELY(layer.observers)) {                                        \
            struct observation observation_ = {.event = {.kind = __VA_ARGS__}}; \
            layer.observers->begin(layer.job, &observation_);                   \
            layer.observers->end(layer.job, &observation_, FAR_OK);             \
        }                                                                       \
    } while (0)

#endif
