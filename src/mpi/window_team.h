/* A window team is a team of the core's, with the words by which a window's ranks synchronise.
 * Creating one costs more than the rest of a window, so a few are kept after their windows are
 * freed, for the next window on the same ranks. */
#ifndef FARSIDE_MPI_WINDOW_TEAM_H
#define FARSIDE_MPI_WINDOW_TEAM_H

#include "base/list.h"
#include "base/sparse.h"
#include "mpi/error.h"

enum { SMALL_WINDOW_TEAM = 64 };

/* One rank's part of a window. See `struct target`. */
struct window_part {
    size_t unit, start, size;
};

/* Members set theirs at every exclusive lock, so no two share a cache line. */
struct bypass_flag {
    _Alignas(CACHE_PAIR) _Atomic bool is_up;
};

/* Each member has these words. The counts only increase, so a new window need not reset them. */
struct sync_words {
    /* These two are used at member 0 only; see global_lock.h. */
    struct bypass_flag bypasses[SMALL_WINDOW_TEAM];
    _Atomic int64_t stalled_since_ns;
    struct window_part part; /* in the team's present window, from before its region is made */
    _Alignas(CACHE_PAIR) _Atomic uint64_t completes;
    _Alignas(CACHE_PAIR) _Atomic uint64_t posts[]; /* by the member that posted */
};

struct window_team {
    far_team *core;
    far_region *region; /* of the words; its locks guard the accumulates that the host computes */
    struct sync_words *own;
    struct sync_words *first; /* member 0's, if they are mapped here */
    struct region_header *first_header;
    bool is_small; /* it has at most SMALL_WINDOW_TEAM members, and all of them map `first` */
    uint64_t completes_awaited;
    struct sparse posts_awaited; /* a uint64_t for each member */
    int64_t id;
    int rank, size;
    struct link among_idle;
};

/* Positive, and never given out again by any process. */
int64_t window_team_new_id(void);

/* Takes an idle team of these ranks, or returns NULL. The caller gives it back unless every rank
 * has taken the same one. */
struct window_team *window_team_claim(const int *world_ranks, int size);
void window_team_give_back(struct window_team *team);

/* Both are collective. */
int window_team_create(const int *world_ranks, int size, int64_t id, struct window_team **result);
int window_team_release(struct window_team *team);

/* After the job has been left. */
void window_team_free(struct window_team *team);
void window_teams_close(void);

#endif
