/* Reading the identities of this machine and this host. */
#include "base/host.h"

#include "base/error.h"
#include "base/hash.h"
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int identify_machine(uint64_t *machine)
{
    char text[256] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    /* Falling back after a transient error would put this process on a node of its own. */
    if (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return fail_errno("cannot read this machine's identity");
    if (!file || !fgets(text, sizeof text, file))
        gethostname(text, sizeof text - 1);
    if (file)
        fclose(file);
    *machine = hash_add_text(0, text);
    return FAR_OK;
}

uint64_t identify_host(uint64_t machine)
{
    struct stat network;
    return stat("/proc/self/ns/net", &network) == 0 ? hash_add(machine, network.st_ino) : machine;
}
