/* What the clients of PMI-1 and PMIx share: one connection that lasts until exit, and what the
 * launcher is told then. */
#ifndef FARSIDE_BOOT_PMI_CLIENT_H
#define FARSIDE_BOOT_PMI_CLIENT_H

#include "boot/boot.h"

struct pmi_protocol {
    struct boot_store store;
    /* May be called from any thread, even during a fence. */
    void (*abort)(int status);
    /* Called at exit, if the process has left every job. */
    void (*finalize)(void);
};

/* Call this once connected. It marks the rank as taken, so that descendants run alone. */
struct boot *pmi_client_start(const char *name, int rank, int size,
                              const struct pmi_protocol *protocol);
/* True also in a forked child of the process that called pmi_client_start. */
bool pmi_client_has_started(void);

/* Reconnects the descriptor `inherited` to a thread, which answers MPI's init itself and forwards
 * every other request to `connection`. It reads from there only while MPI waits for a reply. */
int pmi_relay_start(int inherited, int connection);

#endif
