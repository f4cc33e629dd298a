/* Ranks the transports: RDMA hardware first, and then whatever runs over TCP. */
#include "transport/choice.h"

#include "base/settings.h"
#include <dirent.h>

int transport_choices(int setting, bool has_hardware,
                      struct transport_choice choices[MAX_TRANSPORT_CHOICES])
{
    int count = 0;
    if (setting != TRANSPORT_AUTO) {
        choices[count++] =
            (struct transport_choice){setting, false, "FARSIDE_TRANSPORT asks for it"};
        return count;
    }
    if (has_hardware) {
        choices[count++] =
            (struct transport_choice){TRANSPORT_UCX, true, "it drives the RDMA hardware"};
        choices[count++] =
            (struct transport_choice){TRANSPORT_OFI, true, "it drives the RDMA hardware"};
    }
    choices[count++] = (struct transport_choice){TRANSPORT_OFI, false,
                                                 "no RDMA hardware is usable, and libfabric is"};
    choices[count++] = (struct transport_choice){TRANSPORT_UCX, false,
                                                 "neither RDMA hardware nor libfabric is usable"};
    return count;
}

static bool has_entries(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(folder)) && entry->d_name[0] == '.')
        continue;
    closedir(folder);
    return entry != NULL;
}

bool machine_has_rdma(void)
{
    return has_entries("/sys/class/infiniband") || has_entries("/sys/class/cxi");
}
