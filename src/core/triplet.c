/* Checking triplets, and finding those of a grid. */
#include "core/triplet.h"

int triplet_rank(struct triplet triplet, int pe)
{
    int distance = pe - triplet.start;
    if (distance == 0)
        return 0;
    if (triplet.stride == 0 || distance % triplet.stride != 0)
        return -1;
    int rank = distance / triplet.stride;
    return rank > 0 && rank < triplet.size ? rank : -1;
}

bool triplet_fits(struct triplet triplet, int parent_size)
{
    int64_t last = triplet.start + (int64_t)triplet.stride * ((int64_t)triplet.size - 1);
    return triplet.size > 0 && (triplet.stride != 0 || triplet.size == 1) && triplet.start >= 0 &&
           triplet.start < parent_size && last >= 0 && last < parent_size;
}

void triplets_of_grid(const far_team *parent, int xrange, struct triplet *row,
                      struct triplet *column)
{
    int width = xrange < parent->size ? xrange : parent->size;
    int x = parent->rank % width;
    int row_start = parent->rank - x;
    int row_size = parent->size - row_start < width ? parent->size - row_start : width;
    *row = (struct triplet){row_start, 1, row_size};
    *column = (struct triplet){x, width, (parent->size - x - 1) / width + 1};
}
