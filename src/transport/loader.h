/* Finding and loading network modules, without their libraries changing the process. */
#ifndef FARSIDE_TRANSPORT_LOADER_H
#define FARSIDE_TRANSPORT_LOADER_H

#include "transport/module.h"

struct transport_choice {
    int transport; /* TRANSPORT_OFI or TRANSPORT_UCX */
    bool needs_hardware;
    const char *why;
};

/* What to try, best first, given FARSIDE_TRANSPORT. Returns how many. */
enum { MAX_TRANSPORT_CHOICES = 4 };
int transport_choices(int setting, bool has_hardware,
                      struct transport_choice choices[MAX_TRANSPORT_CHOICES]);
const char *transport_name(int transport);

/* Whether this machine has any RDMA device: a cheap look, that loads nothing. */
bool machine_has_rdma(void);

/* Loads the module if need be, and opens a port. Signal handlers and the environment are left as
 * they were, and any threads that it starts block all signals. */
int module_open_port(int transport, const struct port_request *request,
                     const struct module **module, struct port **port);

#endif
