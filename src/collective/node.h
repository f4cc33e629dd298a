/* Collectives among a team's members on one node. They work for a single member too. */
#ifndef FARSIDE_COLLECTIVE_NODE_H
#define FARSIDE_COLLECTIVE_NODE_H

#include "collective/node_area.h"

/* `root` is a local rank. The root may pass a NULL `destination`. */
int node_broadcast(struct node_area *area, void *destination, const void *source, size_t size,
                   int root);
/* `total`, which may be NULL, gets the sum of the sizes. */
int node_gather(struct node_area *area, void *destination, const void *source, size_t size,
                size_t *total);
/* Contributes to a node_gather without receiving the result. */
int node_contribute(struct node_area *area, const void *source, size_t size);
/* Fails if there are bytes to gather but no destination. The total is known only after the members
 * have exchanged their sizes, so this check comes in the middle of the call. */
int check_gathered(const void *destination, size_t size);
/* The buffers have a block for each rank of the team; those of other nodes are left alone. */
int node_alltoall(struct node_area *area, void *destination, const void *source, size_t block);

/* A fold is a reduction or a scan. FOLD_TO_FIRST gives the total to local rank 0 only, and the
 * other members pass no destination. */
enum fold_kind { FOLD_TO_ALL, FOLD_TO_FIRST, FOLD_INCLUSIVE, FOLD_EXCLUSIVE };

struct fold {
    char *destination;
    const char *source;
    size_t count;
    far_type type;
    far_op op;
    enum fold_kind kind;
};

/* The result is that of combining from left to right in rank order, whatever the size and the kind
 * of memory. */
int node_fold(struct node_area *area, const struct fold *fold);

#endif
