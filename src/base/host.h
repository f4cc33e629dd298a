/* Numbers by which processes tell whether they share a machine, which is a running kernel, or a
 * host, which is one of its network namespaces. */
#ifndef FARSIDE_BASE_HOST_H
#define FARSIDE_BASE_HOST_H

#include <stdint.h>

int identify_machine(uint64_t *machine);
uint64_t identify_host(uint64_t machine);

#endif
