/* ofi_module KIND: what the libfabric module makes of the provider that strict_ofi.c imitates. A
 * transfer to a dead peer is "stopped" by its registration or "awaited"; or there is "none". */
#include "support/check.h"
#include "transport/module.h"
#include <dlfcn.h>
#include <string.h>

static PRINTF_LIKE(1, 2) void describe(const char *format, ...)
{
    FAIL("the module refuses: %s", format);
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 2);
    void *library = dlopen(MODULE, RTLD_NOW | RTLD_NODELETE);
    CHECK(library);
    const struct module *module = dlsym(library, "farside_module");
    struct port *port;
    struct port_request request = {.loopback_only = true, .processes = 2, .describe = describe};
    CHECK_OK(module->open(&request, &port));
    CHECK_EQUAL(port->has_card, strcmp(arguments[1], "none") != 0);
    CHECK_EQUAL(port->largest_transfer > 0, port->has_card);
    CHECK_EQUAL(module->disconnect(port, 1), strcmp(arguments[1], "awaited") == 0);
    module->close(port);
    return 0;
}
