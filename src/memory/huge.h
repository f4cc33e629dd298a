/* Huge pages for the parts of the pool that the program has filled. A thread makes them, because a
 * program may fill memory and use it without calling the library. */
#ifndef FARSIDE_MEMORY_HUGE_H
#define FARSIDE_MEMORY_HUGE_H

/* The thread runs while the process is in a job, once huge_expect has reported an allocation of at
 * least one huge page. The caller must hold no lock of memory/. */
void huge_count_job(int change);
void huge_expect(void);
/* Starts the thread too, and has it call this one function under the backing's lock. */
void huge_call_periodically(void (*function)(void));

void huge_reset_in_child(void);

#endif
