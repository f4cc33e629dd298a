/* A star connects the processes of a node to one of them, its leader, while they join a job. They
 * need no help from the launcher for that, except a barrier: the first to bind a socket whose name
 * they all know becomes the leader. */
#ifndef FARSIDE_BOOT_STAR_H
#define FARSIDE_BOOT_STAR_H

#include "base/compiler.h"
#include <pthread.h>
#include <stdatomic.h>

struct star {
    int leader;       /* the connection to it, or -1 in the leader itself */
    int count;        /* in the leader: the other members */
    int *connections; /* in the leader: to each of those */

    /* Until star_seal. */
    int listener, error;
    pthread_t acceptor;
    _Atomic bool is_sealed;
};

/* Call star_open, then a barrier of all that may use the name, and then star_seal. A process for
 * which either fails is left as the leader of a star without others, as after star_close. */
int star_open(struct star *star, uint64_t name);
int star_seal(struct star *star);
void star_close(struct star *star);

/* Both fail only if the other end has gone: the first returns false, the second NULL. The caller
 * frees what it receives. */
bool star_send(int connection, const void *bytes, size_t size);
void *star_receive(int connection, size_t *size);

#endif
