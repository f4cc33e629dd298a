/* One word whose card's atomics are not atomic with the processor's: src/rma/target/loopback.c and
 * grant.c. An origin adds to it by the card or by command, and so does a neighbour by command, while
 * the owner recalls the key and later grants it again. Each step under a lock is atomic here. */
#define ADDS 3
#define ORIGIN 0
#define NEIGHBOUR 1

/* The target. */
byte word, users;
bool card_is_busy, is_registered, is_recalled, is_suspended, is_returned, has_command[2];
/* The origin. */
bool has_key, holds_key;
byte finished;

/* The card reads the word, and writes it a step later. */
inline by_card(condition, value) {
    atomic { !card_is_busy -> assert(is_registered); card_is_busy = true; old = word };
    atomic { if :: condition -> word = value :: else fi; card_is_busy = false }
}

inline by_command(lane) {
    has_command[lane] = true;
    !has_command[lane]
}

/* A transfer holds its key while it waits behind a command in the lane. */
active proctype origin() {
    byte old, adds;
    do
    :: atomic { adds < ADDS && !has_key && !holds_key && !is_suspended && !is_recalled ->
       is_registered = true; has_key = true }
    :: adds < ADDS -> by_command(ORIGIN); adds++
    :: atomic { adds < ADDS && has_key -> holds_key = true };
       if :: adds + 1 < ADDS -> by_command(ORIGIN); adds++ :: true fi;
       by_card(true, old + 1);
       atomic { adds++; old = 0; holds_key = false }
    :: adds == ADDS -> break
    od;
    finished++
}

active proctype neighbour() {
    by_command(NEIGHBOUR);
    finished++
}

#if defined(FAULT_PROCESSOR_BESIDE_CARD)
#define CARD_MAY_REACH false
#elif defined(FAULT_GRANT_FORGOTTEN_AT_RECALL)
#define CARD_MAY_REACH (is_registered && !is_recalled)
#else
#define CARD_MAY_REACH is_registered
#endif
#ifdef FAULT_COMMANDS_AWAIT_RECALL
#define IS_ENDING is_recalled
#else
#define IS_ENDING (is_recalled && is_returned)
#endif

/* The agent goes on with one lane while the other's command is in the card. */
proctype agent(byte lane) {
    byte old, guess;
end:
    do
    :: atomic { has_command[lane] && !CARD_MAY_REACH -> word++; has_command[lane] = false }
    :: atomic { has_command[lane] && CARD_MAY_REACH && !IS_ENDING -> users++; guess = word };
       by_card(old == guess, guess + 1);
       atomic {
           users--;
#ifdef FAULT_GUESS_TRUSTED
           has_command[lane] = false;
#else
           has_command[lane] = old != guess;
#endif
           old = 0; guess = 0
       }
    od
}

active proctype owner() {
    atomic { run agent(ORIGIN); run agent(NEIGHBOUR) };
    atomic { is_suspended = true; is_recalled = is_registered };
    has_key = false;
    atomic { !holds_key -> is_returned = true };
#ifdef FAULT_KEY_ENDED_IN_USE
    atomic { is_registered = false; is_recalled = false };
#else
    atomic { users == 0 -> is_registered = false; is_recalled = false };
#endif
    is_suspended = false;
    finished == 2;
    assert(word == ADDS + 1)
}
