/* One lane whose writes go by the card or in batches, while the target recalls the key:
 * src/rma/origin/lane_queue.c, keys.c and src/rma/target/grant.c. The card carries out its transfers
 * in any order. Each step under a lock is atomic here.
 *
 * A batch stands for a signal, a notification, an unlock or an accumulate too. The card's atomics are
 * all on one word, and its puts on different ones. Only those puts may pass each other, and not
 * across a fence. A flush returns once `completed` has reached what was posted. */
#define WRITES 4

mtype = { request, key, recall, returned, batch, reply };
chan to_target = [2 * WRITES + 2] of { mtype, byte };
chan to_origin = [2 * WRITES + 3] of { mtype, byte };

/* The origin. Writes are numbered from 1, and those after `started` are in the lane's queue. */
byte posted, started, completed, users;
bool by_card[WRITES + 1], in_card[WRITES + 1], has_ended[WRITES + 1];
bool is_atomic[WRITES + 1], follows_fence[WRITES + 1];
bool has_key, is_recalled;
/* The target. */
bool is_written[WRITES + 1];
bool is_registered, is_held, is_suspended, is_returned;

#define NEXT (started + 1)
#define IS_CARDS_PUT(number) (by_card[number] && !is_atomic[number])
#if defined(FAULT_TRANSFER_PASSES_BATCH)
#define MAY_OVERLAP (!by_card[started])
#elif defined(FAULT_BATCH_PASSES_TRANSFER)
#define MAY_OVERLAP (!by_card[NEXT])
#elif defined(FAULT_FENCE_IGNORED)
#define MAY_OVERLAP (IS_CARDS_PUT(NEXT) && IS_CARDS_PUT(started))
#elif defined(FAULT_ATOMICS_OVERLAP)
#define MAY_OVERLAP (by_card[NEXT] && by_card[started] && !follows_fence[NEXT])
#else
#define MAY_OVERLAP (IS_CARDS_PUT(NEXT) && IS_CARDS_PUT(started) && !follows_fence[NEXT])
#endif
#define MAY_START (completed == started || (!by_card[NEXT] && !by_card[started]) || MAY_OVERLAP)
#ifdef FAULT_LATER_TRANSFER_COMPLETES
#define MAY_COMPLETE (completed < started && has_ended[started])
#else
#define MAY_COMPLETE (completed < WRITES && has_ended[completed + 1])
#endif

inline release_key() {
    users--;
    if :: users == 0 && is_recalled -> is_recalled = false; to_target!returned, 0 :: else fi
}

inline write(which) {
    d_step {
        byte earlier = which - 1;
        bool may_pass = IS_CARDS_PUT(which);
        do
        :: earlier > 0 ->
           may_pass = may_pass && !follows_fence[earlier + 1];
           assert(is_written[earlier] || (may_pass && IS_CARDS_PUT(earlier)));
           earlier--
        :: else -> break
        od;
        may_pass = false;
        is_written[which] = true
    }
}

active proctype origin() {
end:
    do
    :: atomic { posted < WRITES -> posted++;
       if
       :: has_key -> by_card[posted] = true; users++;
          if :: is_atomic[posted] = true :: follows_fence[posted] = true :: true fi
       :: !has_key -> to_target!request, 0
       :: true
       fi }
    :: atomic { started < posted && MAY_START -> started++;
       if :: by_card[started] -> in_card[started] = true :: else -> to_target!batch, started fi }
    :: atomic { MAY_COMPLETE -> completed++; assert(is_written[completed]); release_key() }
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
    assert(completed == WRITES && is_written[WRITES])
}
