/* A process's inbox, and which thread is woken to read it: src/transport/shm/ring.c and doorbell.h,
 * and in src/progress, progress.c, `rest` in agent.c, and the steps of a wait in wait.c.
 *
 * With WAITER there is one sender, and an application thread that waits for the first message, does
 * the agent's work meanwhile, and then goes away. Without WAITER, two senders fill the ring and
 * wrap round it. The first sender's messages are awaited, so they do not wake the agent.
 * A record is a header, which holds its position, and a body. */
#ifdef WAITER
#define SENDERS 1
#define SIZE(message) 1
#else
#define SENDERS 2
#define SIZE(message) (message < 4 -> 2 : 1)
#endif
#define THREADS 3
#define EACH 2
#define CELLS 3
#define SKIP 7
#define HEADER_FOR(position, kind) ((position) * 8 + (kind))
#define IS_FOR(header, position) ((header) % 8 != 0 && (header) / 8 == (position))

#define WRITER 0
#define KNOWN_HEAD 1
#define TAIL 2
#define HEAD 3
#define PROGRESSING 4
#define ANSWERED 5
#define RECORD(position) (6 + (position) % CELLS)
#define BODY(position) (9 + (position) % CELLS)
#define WORDS 12
#include "memory.pml"

byte pollers;
Eventcount agent_eventcount, waiters;
byte delivered[SENDERS];

inline doorbell_ring(agent_too) {
#ifndef FAULT_NO_DOORBELL_FENCE
    fence();
#endif
    if
    :: pollers == 0 ->
       if :: agent_too -> eventcount_signal(agent_eventcount) :: else fi;
       eventcount_signal(waiters)
    :: else
    fi
}

inline append(message) {
    load(TAIL, tail);
    load(KNOWN_HEAD, head);
    skipped = (SIZE(message) > CELLS - tail % CELLS -> CELLS - tail % CELLS : 0);
#define END (tail + skipped + SIZE(message))
    if
    :: END - head > CELLS -> load(HEAD, head); store(KNOWN_HEAD, head)
    :: else
    fi;
    if
    :: END - head <= CELLS ->
       if :: skipped > 0 -> store_release(RECORD(tail), HEADER_FOR(tail, SKIP)) :: else fi;
       store(BODY(tail + skipped), message);
#ifdef FAULT_HEADER_NOT_RELEASED
       store(RECORD(tail + skipped), HEADER_FOR(tail + skipped, 1));
#else
       store_release(RECORD(tail + skipped), HEADER_FOR(tail + skipped, 1));
#endif
       store(TAIL, END);
       d_step { appended = true; tail = 0; head = 0; skipped = 0 }
    :: else -> d_step { tail = 0; skipped = 0 }
    fi
}

active [SENDERS] proctype sender() {
    byte sent, tail, head, skipped;
    bool appended, awaited;
    do
    :: sent < EACH ->
#ifdef WAITER
       if :: sent == 0 -> awaited = true :: awaited = false fi;
#else
       awaited = _pid == 0;
#endif
       d_step { memory[WRITER] == 0; memory[WRITER] = 1 }; /* take_turn, until it succeeds */
       append((1 + _pid * EACH + sent));
       store_release(WRITER, 0);
#ifdef FAULT_FULL_RING_WAKES_NOBODY
       doorbell_ring(!awaited);
#else
       doorbell_ring((!awaited || !appended));
#endif
       if
       :: d_step { appended; appended = false; awaited = false; sent++ }
       :: d_step { !appended && memory[HEAD] != head; head = 0 } /* the backlog is tried again */
       fi
    :: else -> break
    od
}

inline deliver(message) {
    d_step {
        assert(message > 0 && (message - 1) % EACH == delivered[(message - 1) / EACH]);
        delivered[(message - 1) / EACH]++
    };
#ifdef WAITER
    if :: message == 1 -> store_release(ANSWERED, 1) :: else fi
#endif
}

inline ring_receive() {
    load(HEAD, head);
    do
    :: load(RECORD(head), record);
       if
       :: d_step { !IS_FOR(record, head); head = 0; record = 0 }; break
       :: d_step { record == HEADER_FOR(head, SKIP); head = head + CELLS - head % CELLS; record = 0 }
       :: else ->
          load(BODY(head), record);
          deliver(record);
          d_step { head = head + SIZE(record); record = 0; moved = true }
       fi;
       store_release(HEAD, head)
    od
}

inline progress() {
#ifdef WAITER
    load(PROGRESSING, refused);
    d_step {
        moved = false;
        refused = refused || memory[PROGRESSING];
        memory[PROGRESSING] = memory[PROGRESSING] || !refused
    };
#else
    moved = false;
#endif
    if
    :: !refused ->
       ring_receive();
#ifdef WAITER
       store_release(PROGRESSING, 0);
#endif
#ifndef FAULT_NO_FENCE_AFTER_PROGRESS
       !moved || fence();
#endif
       if :: moved -> eventcount_signal(waiters) :: else fi
    :: else
    fi
}

inline inbox_has_messages() {
    load(HEAD, head);
    load(RECORD(head), record);
    load(HEAD, tail);
    d_step { has_messages = IS_FOR(record, head) || tail != head; tail = 0; head = 0; record = 0 }
}

active proctype agent() {
    byte head, tail, record;
    bool moved, refused, has_messages;
    do
    :: progress();
       if
       :: !moved ->
          eventcount_prepare(agent_eventcount);
          if
          :: refused -> memory[PROGRESSING] == 0 /* a short sleep, for as long as it is refused */
          :: else ->
             inbox_has_messages();
             if
             :: !has_messages -> eventcount_begin_wait(agent_eventcount);
end:            IS_AWAKE(agent_eventcount)
             :: else
             fi
          fi;
          d_step { DISARM(agent_eventcount); has_messages = false }
       :: else
       fi
    od
}

#ifdef WAITER
inline start_polling() {
    if :: !polling -> update(pollers++; polling = true) :: else fi
}

inline stop_polling() {
    if
    :: polling ->
       update(pollers--; polling = false);
#ifndef FAULT_NO_LAST_LOOK
       inbox_has_messages();
       if
       :: has_messages -> progress(); if :: refused -> eventcount_signal(agent_eventcount) :: else fi
       :: else
       fi
#endif
    :: else
    fi;
    d_step { has_messages = false; moved = false; refused = false }
}

inline sleep_briefly() {
    if
    :: !armed -> eventcount_prepare(waiters); armed = true
    :: else -> eventcount_begin_wait(waiters); IS_AWAKE(waiters); armed = false
    fi
}

/* The clock is not modelled, so each turn that it decides may be taken at any step. */
active proctype waiter() {
    byte head, tail, record;
    bool moved, refused, has_messages, answered, polling, armed, worked;
    if :: true -> start_polling() :: skip fi;
    do
    :: load(ANSWERED, answered);
       if :: answered -> break :: else fi;
       inbox_has_messages();
       if :: has_messages -> progress() :: else fi;
       d_step { worked = moved; has_messages = false; moved = false; refused = false };
       if
       :: worked -> start_polling()
       :: skip /* it spins or yields */
#ifdef FAULT_SLEEPS_AS_POLLER
       :: !worked -> sleep_briefly()
#endif
       :: true -> stop_polling(); if :: !worked -> sleep_briefly() :: skip fi
       fi;
       worked = false
    od;
    stop_polling()
}
#endif

MEMORY

active proctype at_rest() {
    timeout;
    assert(delivered[SENDERS - 1] == EACH)
}
