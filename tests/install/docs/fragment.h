/* What the fragments of code in the docs take for granted. Each is compiled as a function's body.
 */
#include <farside.h>
#include <shmemx.h>
#include <stdio.h>

enum { FLAG, HALO };
extern int me, neighbour;
extern long counter, data, flag, source[4], table[4];
extern size_t size;
extern uint64_t step;
extern char *base, *edge;
extern far_region *region;
extern struct CUstream_st *stream;
void produce(char *), consume(char *);
