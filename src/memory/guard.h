/* Holding other threads' writes to some pages, with userfaultfd. Nothing depends on it. */
#ifndef FARSIDE_MEMORY_GUARD_H
#define FARSIDE_MEMORY_GUARD_H

#include "memory/range.h"

/* A descriptor for the caller to close, or negative if the kernel does not offer all that it takes:
 * holding its own writes for a thread, such as read(), and writes to untouched pages. */
int guard_open(void);

/* From here until the lift, a write to the pages sleeps: the caller's would never wake. */
bool guard_raise(int guard, struct range pages);
/* Only after a raise that succeeded, or it could end another userfaultfd's watch. The pages may
 * have been replaced meanwhile, and then the writers find the new ones. */
void guard_lift(int guard, struct range pages);

#endif
