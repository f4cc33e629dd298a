/* The two exchanges of start-up. In the first a process learns who shares its node. In the second
 * it learns how the others have fared, and its node gets the directory. Both are collective, and
 * are made in one of two ways, depending on what the launcher offers. */
#ifndef FARSIDE_JOB_EXCHANGE_H
#define FARSIDE_JOB_EXCHANGE_H

#include "boot/star.h"
#include "core/directory.h"
#include "job/facts.h"
#include "net/offer.h"

struct exchange {
    struct boot *boot;
    const struct exchange_ops *ops;
    struct greeting own;
    /* In order of rank. They are this node's, unless own.status is a failure, and may include other
     * failures. */
    struct greeting *greetings;
    int count;
    struct facts facts;     /* of this node at least; after the second exchange, of the whole job */
    int directory_file;     /* the caller sets it between the two; -1 if there is none */
    uint64_t directory_end; /* of what earlier rounds have written */
    size_t largest_table;   /* of addresses, if the launcher can fetch them on demand instead */
    struct star star;
    int *firsts; /* only under an all-gather: the first process of each process's node */
};

/* How one process has fared, or several. */
struct report {
    int32_t status, culprit;
    struct offer offer;
    uint32_t lacks_network; /* the failure is only that none of the planned transports has opened */
    uint32_t address_size;  /* the largest; a multiple of 8 */
};

static inline int report_severity(const struct report *report)
{
    /* FAR_ERR_PEER usually follows from another process's failure. */
    return report->status == FAR_OK         ? 0
           : report->lacks_network          ? 1
           : report->status == FAR_ERR_PEER ? 2
                                            : 3;
}

static inline bool report_is_fatal(const struct report *report)
{
    return report->status != FAR_OK && !report->lacks_network;
}

/* Give reports in order of their first process. Returns whether `from` has the new culprit. */
static inline bool report_merge(struct report *into, const struct report *from)
{
    offer_merge(&into->offer, &from->offer);
    into->address_size = (uint32_t)max_size(into->address_size, from->address_size);
    if (report_severity(from) <= report_severity(into))
        return false;
    into->status = from->status;
    into->culprit = from->culprit;
    into->lacks_network = from->lacks_network;
    return true;
}

struct outcome {
    struct report report;
    struct directory_layout layout; /* unless the report is fatal */
    char message[ERROR_MESSAGE_SIZE];
};

/* A failure that either call returns may be this process's alone, and no exchange may follow it. */
struct exchange_ops {
    int (*greet)(struct exchange *exchange);
    /* `outcome` comes in with this process's report and message, and gets the job's. */
    int (*report)(struct exchange *exchange, const void *address, struct outcome *outcome);
};

extern const struct exchange_ops exchange_by_allgather, exchange_by_store;

#endif
