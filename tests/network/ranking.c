/* The order in which transports are tried, also on hardware that this machine may lack. */
#include "base/settings.h"
#include "support/check.h"
#include "transport/choice.h"
#include "transport/loader.h"
#include <string.h>

static void expect(int setting, bool has_hardware, const char *order)
{
    struct transport_choice choices[MAX_TRANSPORT_CHOICES];
    char text[64] = "";
    int count = transport_choices(setting, has_hardware, choices);
    for (int i = 0; i < count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), " %s%s",
                 transport_name(choices[i].transport), choices[i].needs_hardware ? "/rdma" : "");
    if (strcmp(text + 1, order) != 0)
        FAIL("tries%s, not %s", text, order);
}

int main(void)
{
    expect(TRANSPORT_AUTO, false, "ofi ucx");
    expect(TRANSPORT_AUTO, true, "ucx/rdma ofi/rdma ofi ucx");
    expect(TRANSPORT_OFI, true, "ofi");
    expect(TRANSPORT_UCX, false, "ucx");
    return 0;
}
