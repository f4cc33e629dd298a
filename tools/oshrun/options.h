/* The command line of oshrun. */
#ifndef FARSIDE_OSHRUN_OPTIONS_H
#define FARSIDE_OSHRUN_OPTIONS_H

#include "../common.h"
#include "hosts.h"

enum bind_to { BIND_IF_THEY_FIT, BIND_TO_CORE, BIND_TO_NONE };

struct options {
    int pes;
    enum bind_to bind_to;
    bool label;
    int64_t timeout_ns; /* zero: none */
    struct hosts hosts; /* none: this machine */
    char **exported;    /* the values of -x */
    int exported_count;
    char **command;
};

/* Puts the variables of -x into the environment. Exits after --help, --version or a mistake. */
void options_read(int argc, char **argv, struct options *options);

#endif
