/* What the mock card counts, for a program that defines and exports this variable. */
#ifndef FARSIDE_TESTS_RDMA_MOCK_CARD_H
#define FARSIDE_TESTS_RDMA_MOCK_CARD_H

#include "transport/module.h"

struct mock_card_counts {
    _Atomic int asked[OWN_READS_AND_WRITES + 1]; /* registrations of each use, refused ones too */
    _Atomic int own_open;                        /* those of local buffers that are open now */
    _Atomic size_t bytes[26]; /* that each lettered card has been given to transfer */
};

extern struct mock_card_counts mock_card_counts __attribute__((weak, visibility("default")));

#endif
