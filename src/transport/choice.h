/* Which transports a job tries, and in what order. */
#ifndef FARSIDE_TRANSPORT_CHOICE_H
#define FARSIDE_TRANSPORT_CHOICE_H

#include <stdbool.h>

struct transport_choice {
    int transport; /* any but TRANSPORT_AUTO */
    bool needs_hardware;
    bool needs_rma;
    const char *why;
};

enum rdma_hosts { RDMA_NOWHERE, RDMA_ON_SOME, RDMA_ON_ALL };

/* What to try, best first, given FARSIDE_TRANSPORT and UCX_TLS, which may be NULL. Returns how
 * many, which is the same whatever UCX_TLS is. */
enum { MAX_TRANSPORT_CHOICES = 4 };
int transport_choices(int setting, enum rdma_hosts rdma, const char *ucx_tls,
                      struct transport_choice choices[MAX_TRANSPORT_CHOICES]);

/* Whether this machine has any RDMA device. It only reads /sys, and loads no library. */
bool machine_has_rdma(void);

#endif
