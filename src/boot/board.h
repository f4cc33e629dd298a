/* The board is one memfd that oshrun shares with its PEs, and their only channel to it.
 *
 * Each PE inherits the descriptor, and OSHRUN_VARIABLE as "PE,DESCRIPTOR,PID OF OSHRUN". A process
 * owns a PE's slot by holding a record lock on the byte at that offset. The kernel keeps the lock
 * across exec, does not pass it to children and drops it at death, so wrappers between oshrun and
 * the PE do not matter. All atomics here are sequentially consistent; none is on a fast path. */
#ifndef FARSIDE_BOOT_BOARD_H
#define FARSIDE_BOOT_BOARD_H

#include "boot/boot.h"
#include <signal.h>
#include <stdatomic.h>
#include <sys/types.h>

#define BOARD_NAME "farside-board"
/* The last byte is the version of this layout. */
#define BOARD_MAGIC UINT64_C(0x4641525349444503)
/* A signal that neither programs nor Valgrind use. */
#define BOARD_ENDING_SIGNAL (SIGRTMAX - 2)

enum { BOARD_MOST_PES = 4096, BOARD_CHUNK = 4096 };

struct slot {
    _Atomic int32_t owner; /* the latest owner's pid, in its own pid namespace */
    _Atomic int32_t jobs;  /* how many jobs it has joined and not left */
    struct wait_record wait_record[WAIT_RECORD_EACH];
};

enum cause {
    CAUSE_NONE,
    CAUSE_PE,      /* `pe` asked for the end, and prints any message itself */
    CAUSE_DEATH,   /* `pe` has died, and oshrun will say how */
    CAUSE_LAUNCHER /* a time-out, a signal or a failure to start */
};

/* Why the job ends. Only the first claim counts. */
struct claim {
    _Alignas(uint32_t) uint16_t pe;
    uint8_t cause, status;
};

struct board {
    uint64_t magic;
    int32_t size;
    _Atomic uint32_t claim;
    _Atomic bool ending;         /* set after `claim`: every PE should exit */
    _Atomic int32_t first_ended; /* the first PE to have ended, or -1 */
    _Atomic uint32_t arrivals;   /* in this round of the all-gather */
    _Atomic uint32_t rounds;     /* completed so far */
    _Atomic uint32_t changes; /* futex, bumped when `ending`, `first_ended` or `rounds` changes */
    struct slot slots[];      /* followed by the areas of even and of odd rounds */
};

/* The descriptor survives exec. */
int board_create(int size, struct board **board, int *descriptor);
/* NULL if the descriptor is no board of this layout. */
struct board *board_map(int descriptor);
void board_unmap(struct board *board);

/* False if another process has the slot. */
bool board_take_slot(struct board *board, int descriptor, int pe);
/* The pid of the live owner, 0 if there is none or it is the caller, -1 if that cannot be told. */
pid_t board_owner(int descriptor, int pe);
/* The caller must not own the slot, since a process cannot see its own lock. */
bool board_died_in_job(struct board *board, int descriptor, int pe);

int board_allgather(struct board *board, int pe, const void *mine, void *all, size_t size);
/* Records that a PE has exited, which makes every later all-gather fail. */
void board_mark_ended(struct board *board, int pe);

/* True for the first claim only. */
bool board_claim(struct board *board, enum cause cause, int pe, int status);
struct claim board_read_claim(struct board *board);
/* Tells every PE to exit. The cause must have been claimed first. */
void board_end_all(struct board *board);

#endif
