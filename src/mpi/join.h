/* Joining the layer's job through the host. */
#ifndef FARSIDE_MPI_JOIN_H
#define FARSIDE_MPI_JOIN_H

/* Collective over layer.world. Sets layer.job on all ranks, or else fails on all. */
int layer_join(void);

#endif
