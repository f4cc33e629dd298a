/* A node's record, which its first process puts in the launcher's store. */
#ifndef FARSIDE_JOB_NODE_RECORD_H
#define FARSIDE_JOB_NODE_RECORD_H

#include "job/exchange.h"

/* Two things follow. If `stride` is zero, the first is the rank of each member, padded to 8 bytes.
 * The second is the message of a failure, or else the addresses of the first `stored` members. */
struct node_record {
    struct report report;
    struct facts facts;
    int32_t members, stride, stored, unused;
};

static inline size_t node_record_head(const struct node_record *record)
{
    return sizeof *record +
           (record->stride ? 0 : round_up((size_t)record->members * sizeof(int32_t), 8));
}

static inline size_t node_record_size(const struct node_record *record)
{
    return node_record_head(record) + (record->report.status != FAR_OK
                                           ? ERROR_MESSAGE_SIZE
                                           : (size_t)record->stored * record->report.address_size);
}

#endif
