/* The gate that holds Farside's own writers still while memory is adopted or restored. */
#ifndef FARSIDE_MEMORY_GATE_H
#define FARSIDE_MEMORY_GATE_H

#include <stdbool.h>

/* Around carrying out peers' commands. It may nest, and fails while the gate is closed. */
bool gate_try_enter(void);
void gate_leave(void);

/* An agent is inside the gate whenever it is awake, and outside it writes only to its own stack.
 * Its creator counts it (+1, -1), so that adoption can tell it from the application's threads. */
void gate_count_agent(int change);
/* Sleeps while the gate is closed. */
void gate_enter(void);

/* Waits until nobody is inside. One closer at a time, and never from inside. */
void gate_close(void);
void gate_open(void);
int gate_agents(void);

#endif
