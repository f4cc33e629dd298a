/* The order in which transports are tried, also on hardware that this machine may lack. */
#include "base/settings.h"
#include "support/check.h"
#include "transport/choice.h"
#include "transport/loader.h"
#include <string.h>

static void expect(int setting, enum rdma_hosts rdma, const char *ucx_tls, const char *order)
{
    struct transport_choice choices[MAX_TRANSPORT_CHOICES];
    char text[64] = "";
    int count = transport_choices(setting, rdma, ucx_tls, choices);
    for (int i = 0; i < count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), " %s%s",
                 transport_name(choices[i].transport),
                 choices[i].needs_rma        ? "/rma"
                 : choices[i].needs_hardware ? "/rdma"
                                             : "");
    if (strcmp(text + 1, order) != 0)
        FAIL("tries%s, not %s", text, order);
}

int main(void)
{
    expect(TRANSPORT_AUTO, RDMA_NOWHERE, "tcp", "tcp");
    expect(TRANSPORT_AUTO, RDMA_ON_SOME, NULL, "tcp");
    expect(TRANSPORT_AUTO, RDMA_ON_ALL, "rc,tcp", "ucx/rma ofi/rdma ucx/rdma tcp");
    expect(TRANSPORT_TCP, RDMA_ON_ALL, NULL, "tcp");
    expect(TRANSPORT_OFI, RDMA_ON_ALL, NULL, "ofi");
    expect(TRANSPORT_UCX, RDMA_NOWHERE, NULL, "ucx");
    expect(TRANSPORT_UCX, RDMA_ON_SOME, NULL, "ucx/rdma");
    expect(TRANSPORT_UCX, RDMA_ON_ALL, "all", "ucx/rdma");
    expect(TRANSPORT_UCX, RDMA_ON_ALL, "^tcp", "ucx/rdma");
    expect(TRANSPORT_UCX, RDMA_ON_ALL, "rc,tcp", "ucx");
    return 0;
}
