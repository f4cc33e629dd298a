/* Which transports a job tries, and in what order. */
#ifndef FARSIDE_TRANSPORT_CHOICE_H
#define FARSIDE_TRANSPORT_CHOICE_H

#include <stdbool.h>

struct transport_choice {
    int transport; /* TRANSPORT_OFI or TRANSPORT_UCX */
    bool needs_hardware;
    const char *why;
};

/* What to try, best first, given FARSIDE_TRANSPORT. Returns how many. */
enum { MAX_TRANSPORT_CHOICES = 4 };
int transport_choices(int setting, bool has_hardware,
                      struct transport_choice choices[MAX_TRANSPORT_CHOICES]);

/* Whether this machine has any RDMA device: a cheap look, that loads nothing. */
bool machine_has_rdma(void);

#endif
