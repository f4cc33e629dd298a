/* The command line of oshrun. */
#ifndef FARSIDE_OSHRUN_OPTIONS_H
#define FARSIDE_OSHRUN_OPTIONS_H

#include "../common.h"
#include "hosts.h"
#include "mapping.h"

/* In a label, %r stands for the PE, %h for the host and %s for the stream. */
#define LABEL_RANK "[%r] "
#define LABEL_TAG "[1,%r]<%s>:"

enum { NO_READER = -1 };

/* One part of the command line. Colons separate the parts. */
struct program {
    int pes;
    struct hosts listed, filed; /* of --host and of --hostfile */
    char **variables;           /* NAME=VALUE for this program alone, ending in NULL */
    const char *folder;         /* NULL: oshrun's own */
    char **command;
};

struct options {
    int pes;
    struct program *programs;
    int program_count;
    struct mapping mapping;
    struct hosts hosts; /* with the PEs of each; none: this machine */
    const char *label;  /* NULL: none */
    int reader;         /* the PE that gets standard input */
    int64_t timeout_ns; /* zero: none */
    bool outlives_pes;  /* a death does not end the job */
    char **exported;    /* variables that other hosts need too, ending in NULL */
    /* An option that only Hydra can carry out on other hosts, and one that only mpirun can. */
    const char *needs_hydra, *needs_mpirun;
};

/* Puts the job's variables into the environment. Exits after --help, --version or a mistake. */
void options_read(int argc, char **argv, struct options *options);

#endif
