/* Finding and loading network modules, without their libraries changing the process. */
#ifndef FARSIDE_TRANSPORT_LOADER_H
#define FARSIDE_TRANSPORT_LOADER_H

#include "transport/module.h"

const char *transport_name(int transport);

/* Loads the module if need be, and opens a port. Signal handlers and the environment are left as
 * they were, and any threads that it starts block all signals. */
int module_open_port(int transport, const struct port_request *request,
                     const struct module **module, struct port **port);

/* Whether another library has replaced the hooks of this one's registration cache, which may then
 * answer with pages that have gone. */
bool transport_has_lost_hooks(int transport);

#endif
