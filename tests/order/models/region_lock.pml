/* A region's lock: src/core/ticket.h, lock.c, and run_lock and grant_locks in executor.c.
 * Two neighbours take their tickets themselves, and a third member has the agent take one.
 * ring.pml shows that a message reaches the agent, so here messages are a channel. */
#define THREADS 4
#define DATA 0
#define WORDS 1
#include "memory.pml"

#define SHARED 16 /* a ticket's weight: readers count in the high half of a byte */
#define EXCLUSIVE 1
#define IS_CALLED(mode, ticket) \
    (mode == SHARED -> releases % SHARED == ticket % SHARED : releases == ticket)

mtype = { LOCK, UNLOCK, WRITE, NUDGE };
chan inbox = [5] of { mtype, byte };
byte requests, releases, waiters_by_agent;
bool granted;
byte inside, writes;

inline enter(mode) {
    d_step {
        assert(inside == 0 || (mode == SHARED && inside % SHARED == 0));
        assert(memory[DATA] == writes);
        inside = inside + mode;
        writes = writes + (mode == EXCLUSIVE)
    }
}

active [2] proctype neighbour() {
    byte mode, ticket, times;
    for (times : _pid .. 1) {
        if :: mode = SHARED :: mode = EXCLUSIVE fi;
        update(ticket = requests; requests = requests + mode);
        IS_CALLED(mode, ticket); /* nothing rings for this, so its sleeps are short */
        enter(mode);
        if :: mode == EXCLUSIVE -> store(DATA, writes) :: else fi;
        inside = inside - mode;
        update(releases = releases + mode; mode = 0; ticket = 0);
#ifndef FAULT_NO_NUDGE
        if :: waiters_by_agent != 0 -> inbox!NUDGE, 0 :: else fi
#endif
    }
}

active proctype stranger() {
    byte mode;
    if :: mode = SHARED :: mode = EXCLUSIVE fi;
    inbox!LOCK, mode;
    granted;
    enter(mode);
    if :: mode == EXCLUSIVE -> inbox!WRITE, writes :: else fi;
    inside = inside - mode;
    inbox!UNLOCK, mode
}

active proctype agent() {
    mtype kind;
    byte value, mode, ticket;
end:
    do
    :: inbox?kind, value;
       if
       :: kind == LOCK ->
          update(waiters_by_agent++; mode = value);
          update(ticket = requests; requests = requests + mode)
       :: kind == WRITE -> store(DATA, value)
       :: kind == UNLOCK -> update(releases = releases + value)
       :: else
       fi;
       if
       :: mode != 0 && IS_CALLED(mode, ticket) ->
          update(waiters_by_agent--; mode = 0);
          granted = true
       :: else
       fi
    od
}

MEMORY
