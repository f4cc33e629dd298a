/* Opening and closing a job's network. */
#ifndef FARSIDE_NET_SETUP_H
#define FARSIDE_NET_SETUP_H

#include "net/offer.h"
#include "net/ports.h"
#include "net/reach.h"

/* How far the search for a network has got. It starts as zeros, and is the same in all processes.
 */
struct network_search {
    int first;          /* the first attempt that may still work */
    unsigned timed_out; /* a bit for each choice of transport whose cards have failed a trial */
};

/* Makes attempts until one works, and fills in the offer. Its plan stays zero after any failure but
 * that none works. */
int network_open(far_job *job, const struct network_search *search, struct offer *offer);
/* Given the merged offers of all, returns FAR_OK if they have opened the same. FAR_ERR_BUSY means
 * that all must close their network and open another. The thread's message must be that of any
 * process that could open none. */
int network_judge(far_job *job, const struct offer *all, int nodes, struct network_search *search);
/* Collective, after network_judge and once the directory is open. Tries cards that Farside has
 * chosen, and calls `agree` only if one seems to fail. Returns like network_judge. */
int network_confirm(far_job *job, struct network_search *search, reach_agree_fn *agree,
                    void *argument);
void network_close(far_job *job);
/* Returns the port for the calling thread, and opens a new one if the limit allows. */
int network_pick_port(far_job *job);

#endif
