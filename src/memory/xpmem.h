/* XPMEM, a kernel module that maps a neighbour's memory here as it is. Its library is loaded on
 * demand. Every call is thread-safe. */
#ifndef FARSIDE_MEMORY_XPMEM_H
#define FARSIDE_MEMORY_XPMEM_H

#include "memory/range.h"

/* A neighbour's address space. It must stay in place while any of it is attached. */
struct segment {
    int64_t id;     /* from segment_make in its owner */
    int64_t permit; /* zero until the first attachment */
    /* Called in a signal handler if an access finds that the owner has gone. That access and later
     * ones then reach zeroed memory of this process. */
    void (*on_death)(void *argument, int process);
    void *argument;
    int process;
};

/* Offers this whole address space to the user's other processes. Returns the segment's id, or zero
 * and the reason why XPMEM cannot be used. */
int64_t segment_make(const char **obstacle);
/* Zero is allowed. */
void segment_remove(int64_t id);

/* Maps whole pages, or returns NULL. The mapping follows whatever the owner maps there later. */
char *segment_attach(struct segment *segment, struct range pages);
void segment_detach(char *local);
/* Call this once nothing is attached. */
void segment_release(struct segment *segment);

#endif
