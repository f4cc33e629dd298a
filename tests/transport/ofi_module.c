/* ofi_module KIND: what the libfabric module makes of the provider that strict_ofi.c imitates. A
 * transfer to a dead peer is "stopped" by its registration or "awaited"; or there is "none".
 * ofi_module lists: which lists it takes over TCP. */
#include "support/check.h"
#include "transport/module.h"
#include <dlfcn.h>
#include <string.h>

static PRINTF_LIKE(1, 2) void describe(const char *format, ...)
{
    FAIL("the module refuses: %s", format);
}

/* The list has one block of 1 MiB, and a hundred of `size` bytes. */
static int open_list(const struct module *module, struct port *port, size_t size)
{
    static char memory[MIB];
    struct iovec blocks[101] = {{memory, sizeof memory}};
    struct remote_buffer remote = {.size = sizeof memory + 100 * size};
    for (size_t i = 1; i < COUNT_OF(blocks); i++)
        blocks[i] = (struct iovec){memory, size};
    void *handle;
    int status =
        module->open_remote_blocks(port, blocks, COUNT_OF(blocks), PEER_READS, &remote, &handle);
    if (status == FAR_OK)
        module->close_remote_buffer(port, handle);
    return status;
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
    if (strcmp(arguments[1], "lists") == 0) {
        CHECK_EQUAL(open_list(module, port, 4 * KIB), FAR_OK);
        CHECK_EQUAL(open_list(module, port, 8), FAR_ERR_UNSUPPORTED);
    } else {
        CHECK_EQUAL(port->has_card, strcmp(arguments[1], "none") != 0);
        CHECK_EQUAL(port->largest_transfer > 0, port->has_card);
        CHECK_EQUAL(module->disconnect(port, 1), strcmp(arguments[1], "awaited") == 0);
    }
    module->close(port);
    return 0;
}
