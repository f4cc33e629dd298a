/* A job as oshrun sees it.
 *
 * oshrun is two processes. The one that the user started only passes on signals and the exit
 * status. Its child, the keeper, is the parent of the PEs and inherits all their orphans. Whichever
 * of the two is killed, the other is left to end the job. */
#ifndef FARSIDE_OSHRUN_JOB_H
#define FARSIDE_OSHRUN_JOB_H

#include "base/error.h"
#include "boot/board.h"
#include "options.h"

struct job {
    struct options options;
    struct board *board;
    int board_descriptor;
    pid_t front;         /* the process that the user started */
    sigset_t passed_on;  /* blocked in both processes, like SIGCHLD and SIGPIPE */
    sigset_t first_mask; /* for the PEs */
    pid_t *children;     /* for each PE: the command's process, or 0 */
    int running;         /* how many of them */
    bool warned;         /* oshrun has warned them of the end */
    int status;          /* of the first failure */
    bool death_explained;
    bool is_reported[BOARD_MOST_PES]; /* the PEs that the job has outlived */
    bool is_stopping;                 /* a signal has told it to end */
    char verdict[ERROR_MESSAGE_SIZE]; /* what oshrun says at the end, if anything */
    struct roster_entry *roster;      /* what each PE was waiting for, or NULL */
};

/* The terminal sends these to every process of the job by itself. */
static inline bool is_from_keyboard(int signal, int code)
{
    return code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
}

/* keeper.c: runs the job to its end, and returns the exit status. */
int keeper_run(struct job *job);

/* spawn.c: starts every PE, or as many as it can. */
int spawn_all(struct job *job);

/* verdict.c: which ends of PEs end the job, with what status and what message. */
void verdict_on_exit(struct job *job, int pe, int wait_status);
/* Notices PEs that have died behind a wrapper that lives on. */
void verdict_on_wrapped(struct job *job);
/* Ends the job for a reason of oshrun's own, unless it has another already. */
PRINTF_LIKE(3, 4) void verdict_impose(struct job *job, int status, const char *format, ...);
/* Once every PE has ended. */
void verdict_settle(struct job *job);
const char *signal_name(int signal);

/* waits.c: records what every PE is waiting for, once; and prints that after output_finish. */
void waits_record(struct job *job);
void waits_print(const struct job *job);

/* sweep.c: gives the descendants of this process `patience_ns` to end, and then kills them. */
void sweep_descendants(int64_t patience_ns);

#endif
