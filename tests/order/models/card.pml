/* One lane whose writes go by the card or in batches, with a fence after each, while the target
 * recalls the key: src/rma/origin/lane_queue.c, keys.c and src/rma/target/grant.c. The card carries
 * out its transfers in any order. Each step under a lock is atomic here. */
#define WRITES 4

mtype = { request, key, recall, returned, batch, reply };
chan to_target = [2 * WRITES + 2] of { mtype, byte };
chan to_origin = [2 * WRITES + 3] of { mtype, byte };

/* The origin. Writes are numbered from 1, and those after `started` are in the lane's queue. */
byte posted, started, completed, users;
bool by_card[WRITES + 1], in_card[WRITES + 1], has_ended[WRITES + 1];
bool has_key, is_recalled;
/* The target. */
byte written;
bool is_registered, is_held, is_suspended, is_returned;

#define NEXT (started + 1)
#define TRANSFER_IS_IN_FLIGHT (users > 0 && completed < started && by_card[started])
#if defined(FAULT_TRANSFER_PASSES_BATCH)
#define MAY_START (!TRANSFER_IS_IN_FLIGHT)
#elif defined(FAULT_BATCH_PASSES_TRANSFER)
#define MAY_START (!by_card[NEXT] || completed == started)
#elif defined(FAULT_FENCE_IGNORED)
#define MAY_START (completed == started || by_card[NEXT] == by_card[started])
#else
#define MAY_START (completed == started || (!by_card[NEXT] && !by_card[started]))
#endif

inline release_key() {
    users--;
    if :: users == 0 && is_recalled -> is_recalled = false; to_target!returned, 0 :: else fi
}

inline write(which) {
    assert(written + 1 == which);
    written++
}

active proctype origin() {
end:
    do
    :: atomic { posted < WRITES -> posted++;
       if
       :: has_key -> by_card[posted] = true; users++
       :: !has_key -> to_target!request, 0
       :: true
       fi }
    :: atomic { started < posted && MAY_START -> started++;
       if :: by_card[started] -> in_card[started] = true :: else -> to_target!batch, started fi }
    :: atomic { completed < WRITES && has_ended[completed + 1] -> completed++; release_key() }
    :: atomic { to_origin?reply, eval(completed + 1) -> completed++ }
    :: atomic { to_origin?key, _ -> has_key = true }
    :: atomic { to_origin?recall, _ -> has_key = false;
#ifdef FAULT_KEY_RETURNED_IN_USE
       to_target!returned, 0
#else
       is_recalled = true; users++; release_key()
#endif
       }
    od
}

active [WRITES] proctype card() {
    byte number = _pid;
end:
    atomic { in_card[number] -> assert(is_registered); write(number); has_ended[number] = true }
}

active proctype agent() {
    byte number;
end:
    do
    :: atomic { to_target?batch, number -> write(number); to_origin!reply, number; number = 0 }
    :: atomic { to_target?request, _ ->
       if :: !is_suspended -> is_registered = true; is_held = true; to_origin!key, 0 :: else fi }
    :: atomic { to_target?returned, _ -> is_returned = true }
    od
}

active proctype owner() {
    atomic {
#ifndef FAULT_GRANTS_GO_ON
        is_suspended = true;
#endif
        if :: is_held -> to_origin!recall, 0 :: else -> is_returned = true fi
    };
    atomic { is_returned -> is_registered = false }
}

active proctype at_rest() {
    timeout;
    assert(completed == WRITES && written == WRITES)
}
