/* Rounds on a forum, src/collective/forum.c and forum.h. In each, every member fills its outbox and
 * arrives. The first and the last are barriers, after which each member reads every outbox; the one
 * between is a broadcast, in which the others wait only for seat 0.
 * With COUNTED, arrivals are tallied in two groups, as they are on a large node. */
#define THREADS 3
#define ROUNDS 3
#define GROUP_MEMBERS 2

#define SLOT(seat) (round % 2 * (THREADS + 1) + seat)
#define STAMP(seat) SLOT(seat)
#define OUTBOX(seat) (8 + SLOT(seat))
#define TALLY(group) (16 + group)
#define GROUPS TALLY(2)
#define WORDS 19
#include "memory.pml"

Bell forum_bell;

inline is_last(tally, expected) {
    update(memory[tally]++; last = memory[tally] == expected);
    if :: last -> store(tally, 0) :: else fi
}

inline forum_arrive() {
    store_release(STAMP(_pid), round);
#ifdef COUNTED
    is_last(TALLY(_pid / GROUP_MEMBERS), (_pid < GROUP_MEMBERS -> GROUP_MEMBERS : 1));
    if :: last -> is_last(GROUPS, 2) :: else fi;
    if
#ifdef FAULT_ANNOUNCEMENT_NOT_RELEASED
    :: last -> store(STAMP(THREADS), round); last = false
#else
    :: last -> store_release(STAMP(THREADS), round); last = false
#endif
    :: else
    fi
#endif
}

inline forum_wake() {
#ifndef FAULT_NO_DOORBELL_FENCE
    fence();
#endif
    bell_ring(forum_bell)
}

inline forum_wait_for(other) {
    WAIT_UNTIL(load(STAMP(other), seen), seen == round, forum_bell);
    seen = 0
}

inline forum_wait_all() {
#ifdef COUNTED
    forum_wait_for(THREADS);
#else
    for (seat : 0 .. THREADS - 1) {
        if :: seat != _pid -> forum_wait_for(seat) :: else fi
    };
#endif
    unsettled = false;
    forum_wake()
}

inline read_outbox(other) {
    atomic { load(OUTBOX(other), seen); assert(seen == round); seen = 0 }
}

active [THREADS] proctype member() {
    byte round, seat, seen;
    bool unsettled, last;
    do
    :: round < ROUNDS ->
#ifndef FAULT_ROUND_NOT_SETTLED
       if :: unsettled -> forum_wait_all() :: else fi; /* forum_begin */
#endif
       d_step { round++; unsettled = true };
       store(OUTBOX(_pid), round);
       forum_arrive();
       if
       :: round == 2 -> forum_wake(); forum_wait_for(0); read_outbox(0)
       :: else -> forum_wait_all(); for (seat : 0 .. THREADS - 1) { read_outbox(seat) }
       fi
    :: else -> break
    od
}

MEMORY
