/* A library that refuses one of Farside's requests for memory, a mapping, a descriptor or a thread.
 * When preloaded it obeys SCARCITY="PE,NUMBER", where PE -1 is oshrun itself. */
#ifndef FARSIDE_TESTS_SCARCITY_H
#define FARSIDE_TESTS_SCARCITY_H

/* Counts requests from 1 on, and refuses this one. Zero refuses none. */
void scarcity_refuse(long number);
/* The function that was refused since then, or NULL. */
const char *scarcity_refused(void);
/* How many blocks Farside has from malloc and its kin. */
long scarcity_blocks(void);

#endif
