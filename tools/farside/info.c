/* farside info: the version, what this machine offers, what a job provides, and the settings. */
#include "commands.h"

#include "base/error.h"
#include "base/kernels.h"
#include "base/settings.h"
#include "memory/budget.h"
#include "memory/pages.h"
#include "memory/xpmem.h"
#include "transport/choice.h"
#include "transport/loader.h"
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#define ROW "  %-22s"

static bool try_huge_page(size_t size)
{
    int file = memfd_create("farside-probe", MFD_CLOEXEC);
    if (file < 0)
        return false;
    char *place = ftruncate(file, (off_t)size) == 0 ? pages_place(size, size) : NULL;
    bool mapped = place && pages_map_sparse(place, size, file, 0);
    bool made = mapped && pages_open(place, size) && pwrite(file, "", 1, 0) == 1 &&
                madvise(place, size, MADV_COLLAPSE) == 0;
    if (mapped)
        munmap(place, size);
    close(file);
    return made;
}

static const char *describe_binding(void)
{
#ifdef HWLOC_LIBRARY
    return dlopen(HWLOC_LIBRARY, RTLD_LAZY) ? "yes, by hwloc" : "no: " HWLOC_LIBRARY " is missing";
#else
    return "no: built without hwloc's headers";
#endif
}

static void print_xpmem(const struct settings *settings)
{
    const char *obstacle = "FARSIDE_XPMEM is off";
    if (settings->xpmem)
        segment_remove(segment_make(&obstacle));
    printf(ROW "%s%s\n", "XPMEM", obstacle ? "no: " : "yes", obstacle ? obstacle : "");
}

static void print_machine(const struct settings *settings)
{
    static const char *const sets[] = {
        [SET_PORTABLE] = "portable", [SET_AVX2] = "AVX2", [SET_AVX512] = "AVX-512"};
    struct utsname system;
    cpu_set_t allowed;
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    long usable =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : online;

    printf("\nThis machine\n");
    if (uname(&system) == 0)
        printf(ROW "%s %s, %s\n", "system", system.sysname, system.release, system.machine);
    printf(ROW "%ld allowed, of %ld\n", "processors", usable, online);
    printf(ROW "%.1f GiB left, of %.1f GiB\n", "memory", (double)budget_memory_left() / GIB,
           (double)budget_memory_total() / GIB);
    printf(ROW "%s\n", "kernels", sets[kernels_best()]);
    if (try_huge_page(huge_page_size()))
        printf(ROW "yes, of %zu MiB\n", "huge pages", huge_page_size() / MIB);
    else
        printf(ROW "no MADV_COLLAPSE, so only if shmem_enabled says advise\n", "huge pages");
    print_xpmem(settings);
    printf(ROW "%s\n", "binding to cores", describe_binding());
}

/* As a job on several hosts would choose, if the others were like this one. */
static void print_network(const struct settings *settings)
{
    struct transport_choice choices[MAX_TRANSPORT_CHOICES];
    enum rdma_hosts rdma = machine_has_rdma() ? RDMA_ON_ALL : RDMA_NOWHERE;
    int count = transport_choices(settings->transport, rdma, getenv("UCX_TLS"), choices);
    struct port_request request = {.interface = *settings->interface ? settings->interface : NULL,
                                   .processes = 1,
                                   .describe = error_describe};
    printf("\nBetween nodes\n");
    printf(ROW "%s\n", "RDMA devices", machine_has_rdma() ? "yes" : "none");
    for (const struct transport_choice *choice = choices; choice < choices + count; choice++) {
        const struct module *module;
        struct port *port;
        request.needs_hardware = choice->needs_hardware;
        /* Without hardware the choice is the same on loopback, where no stranger can connect. */
        request.loopback_only = !machine_has_rdma();
        if (module_open_port(choice->transport, &request, &module, &port) != FAR_OK) {
            printf(ROW "no: %s\n", transport_name(choice->transport), far_error_message());
            continue;
        }
        printf(ROW "%s (%s), because %s\n", "transport", transport_name(choice->transport),
               port->name, choice->why);
        module->close(port);
        return;
    }
    printf(ROW "none is usable\n", "transport");
}

/* `names` has one for each bit, from the lowest, and ends with NULL. */
static void print_bits(const char *field, uint64_t bits, const char *const *names)
{
    const char *separator = "";
    printf(ROW, field);
    for (size_t bit = 0; names[bit]; bit++) {
        if (bits >> bit & 1) {
            printf("%s%s", separator, names[bit]);
            separator = ", ";
        }
    }
    puts(bits ? "" : "none unless asked for");
}

static int print_features(void)
{
    static const char *const threading[] = {"single", "serialized", "multiple"};
    static const char *const completion[] = {"any unless asked for", "per target", "per context"};
    static const char *const orders[] = {"read after read", "read after write", "write after read",
                                         "write after write", NULL};
    static const char *const kinds[] = {"host", "CUDA", NULL};
    const char *types[TYPE_COUNT + 1] = {0};
    for (int type = 0; type < TYPE_COUNT; type++)
        types[type] = element_name((far_type)type);
    far_features features;
    TRY(far_negotiate(NULL, &features));
    printf("\nWhat a job provides\n");
    printf(ROW "%s\n", "threading", threading[features.threading]);
    print_bits("ordering", features.ordering, orders);
    printf(ROW "%s\n", "completion_order", completion[features.completion_order]);
    printf(ROW "%s\n", "data_before_notice", features.data_before_notice ? "yes" : "no");
    print_bits("atomic_types", features.atomic_types, types);
    print_bits("locked_atomic_types", features.locked_atomic_types, types);
    print_bits("memory_kinds", features.memory_kinds, kinds);
    return FAR_OK;
}

int command_info(int argc, char **argv)
{
    if (argc > 1) {
        say("info takes no arguments, and was given \"%s\"", argv[1]);
        return EXIT_USAGE;
    }
    printf("Farside %s\n", far_version());
    struct settings settings;
    (void)settings_read(&settings); /* a bad one is reported last, where it is seen */
    print_machine(&settings);
    print_network(&settings);
    int status = print_features();
    printf("\nSettings\n");
    settings_print(stdout);
    fflush(stdout);

    settings_warn_of_unknown();
    if (status == FAR_OK && settings_read(&settings) == FAR_OK)
        return EXIT_SUCCESS;
    say("%s", far_error_message());
    return EXIT_FAILURE;
}
