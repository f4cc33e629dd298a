/* Ranks the transports: RDMA hardware first, and then plain TCP. */
#include "transport/choice.h"

#include "base/settings.h"
#include <dirent.h>
#include <string.h>

/* A list that starts with a caret names what to leave out. */
static bool names_tcp(const char *ucx_tls)
{
    return ucx_tls && *ucx_tls != '^' && strstr(ucx_tls, "tcp");
}

int transport_choices(int setting, enum rdma_hosts rdma, const char *ucx_tls,
                      struct transport_choice choices[MAX_TRANSPORT_CHOICES])
{
    int count = 0;
    if (setting != TRANSPORT_AUTO) {
        /* UCX over TCP accepts puts from any host, so it is used only if UCX_TLS names it. */
        bool shuns_tcp = setting == TRANSPORT_UCX && rdma != RDMA_NOWHERE && !names_tcp(ucx_tls);
        choices[count++] =
            (struct transport_choice){setting, shuns_tcp, false, "FARSIDE_TRANSPORT asks for it"};
        return count;
    }
    if (rdma == RDMA_ON_ALL) {
        /* On EFA, UCX has neither RMA nor events, and libfabric may have both. */
        static const char why[] = "it drives the RDMA hardware";
        choices[count++] = (struct transport_choice){TRANSPORT_UCX, true, true, why};
        choices[count++] = (struct transport_choice){TRANSPORT_OFI, true, false, why};
        choices[count++] = (struct transport_choice){TRANSPORT_UCX, true, false, why};
    }
    choices[count++] =
        (struct transport_choice){TRANSPORT_TCP, false, false, "no RDMA hardware is usable"};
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
