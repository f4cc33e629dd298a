/* A counter that turns hot while three processes add to it: word_update in
 * src/core/atomics_lock.h. Those who hold the lock use plain stores, and the others do not. */
#define THREADS 3
#define TIMES 2
#define REPEATS_TO_TURN_HOT 2

#define LOCK 0
#define IS_HOT 1
#define REPEATS 2
#define COUNTER 3
#define WORDS 4
#include "memory.pml"

active [THREADS] proctype adder() {
    byte added, seen;
    do
    :: added < TIMES ->
       load(IS_HOT, seen);
       if
       :: seen -> update(memory[COUNTER]++; added++; seen = 0)
       :: else ->
          d_step { DRAINED && memory[LOCK] == 0; memory[LOCK] = 1 };
#ifndef FAULT_NO_SECOND_LOOK
          load(IS_HOT, seen);
#endif
          if
          :: !seen ->
             load(COUNTER, seen);
             store_release(COUNTER, seen + 1);
             load(REPEATS, seen);
             store(REPEATS, seen + 1);
             if :: seen + 1 == REPEATS_TO_TURN_HOT -> store_release(IS_HOT, 1) :: else fi;
             added++
          :: else
          fi;
          store_release(LOCK, 0);
          seen = 0
       fi
    :: else -> break
    od
}

MEMORY

active proctype at_rest() {
    timeout;
    assert(memory[COUNTER] == THREADS * TIMES)
}
