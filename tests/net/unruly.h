/* What a test may ask of the unruly module, which exports this as `unruly`. */
#ifndef FARSIDE_TESTS_NETWORK_UNRULY_H
#define FARSIDE_TESTS_NETWORK_UNRULY_H

#include <stdatomic.h>
#include <stdbool.h>

struct unruly {
    _Atomic bool holds_transfer, has_held_transfer; /* one, which it accepts and does not start */
    _Atomic bool loses_a_batch, loses_a_reply;      /* the next to arrive */
    _Atomic bool refuses_transfers;                 /* it starts none */
    _Atomic bool fails_transfers;                   /* it reports each as failed */
};

#endif
