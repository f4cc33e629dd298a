/* The variables that libfabric and UCX find as they start. Built WITH_MPI, the program stands for
 * an MPI that has hooked libc. */
#include "base/settings.h"
#include "support/check.h"
#include "transport/loader.h"
#include <dlfcn.h>
#include <string.h>

#ifdef WITH_MPI
static const bool is_plain = false;
__attribute__((visibility("default"))) int PMPI_Init;
#else
static const bool is_plain = true;
#endif

static int transport, refusals;

static void expect(const char *name, const char *value)
{
    const char *found = getenv(name);
    if (value ? !found || strcmp(found, value) != 0 : found != NULL)
        FAIL("%s is %s", name, found ? found : "unset");
}

/* A module calls this while the loader's variables are set. */
static PRINTF_LIKE(1, 2) void describe(const char *format, ...)
{
    (void)format;
    refusals++;
    if (transport == TRANSPORT_UCX) {
        expect("UCX_MEM_EVENTS", is_plain ? "y" : "n");
    } else {
        expect("FI_MR_CACHE_MONITOR", is_plain ? NULL : "disabled");
        expect("FI_EFA_ENABLE_SHM_TRANSFER", is_plain ? "0" : NULL);
    }
}

static void ignore(int event, void *details, void *argument)
{
    (void)event, (void)details, (void)argument;
}

static void hook_libc(void)
{
    enum { UCM_EVENT_VM_UNMAPPED = 1 << 17 };
    void *library = dlopen("libucs.so.0", RTLD_NOW);
    CHECK(library);
    int (*set_handler)(int, int, void (*)(int, void *, void *), void *);
    *(void **)&set_handler = dlsym(library, "ucm_set_event_handler");
    CHECK_EQUAL(set_handler(UCM_EVENT_VM_UNMAPPED, 0, ignore, NULL), 0);
}

int main(void)
{
    unsetenv("UCX_MEM_EVENTS");
    unsetenv("FI_MR_CACHE_MONITOR");
    unsetenv("FI_EFA_ENABLE_SHM_TRANSFER");
    if (!is_plain)
        hook_libc();
    struct port_request request = {
        .interface = "absent0", .needs_hardware = true, .processes = 2, .describe = describe};
    const int transports[] = {TRANSPORT_UCX, TRANSPORT_OFI};
    for (int i = 0; i < 2; i++) {
        const struct module *module;
        struct port *port;
        transport = transports[i];
        CHECK_EQUAL(module_open_port(transport, &request, &module, &port), FAR_ERR_UNSUPPORTED);
        CHECK_EQUAL(refusals, i + 1);
    }
    return 0;
}
