/* The gate that holds Farside's own writers still while memory is adopted or restored. */
#ifndef FARSIDE_MEMORY_GATE_H
#define FARSIDE_MEMORY_GATE_H

#include "base/compiler.h"

/* Around carrying out peers' commands. It fails while the gate is closed, unless it is nested. */
bool gate_try_enter(void);
void gate_leave(void);
bool gate_is_inside(void);

/* An agent is inside the gate whenever it is awake, and outside it writes only to its own stack.
 * Its creator counts it, so that adoption can tell it from the application's threads: +1 after it
 * has been created, and -1 before it is told to end. */
void gate_count_agent(int change);
/* Sleeps while the gate is closed. */
void gate_enter(void);

/* Waits until nobody is inside. Closers take turns. Never from inside. */
void gate_close(void);
void gate_open(void);
int gate_agents(void);

void gate_reset_in_child(void);

#endif
