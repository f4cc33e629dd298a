/* The demands that STRICT_OFI lists, for strict_ofi.c to enforce. */
#ifndef FARSIDE_TESTS_TRANSPORT_STRICT_DEMANDS_H
#define FARSIDE_TESTS_TRANSPORT_STRICT_DEMANDS_H

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <stdbool.h>

#define ORIGINAL(name)                 \
    (__extension__(__typeof__(name) *) \
         dlsym(dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD), #name))

/* The library is preloaded, so these names must not replace the program's. */
#pragma GCC visibility push(hidden)

void read_demands(void);
bool demanded(const char *word);
extern int mr_mode;

/* The real provider gets its own name and none of the demands. So it uses offsets, and the keys
 * that it is given. */
struct fi_fabric_attr undisguised(const struct fi_fabric_attr *attributes);
struct fi_info relaxed(const struct fi_info *info, struct fi_domain_attr *domain,
                       struct fi_fabric_attr *fabric);

/* Whether the code at that address is the module's, since providers call libfabric too. */
bool is_module(const void *address);

#pragma GCC visibility pop

#endif
