/* The interface of farside/inspect.so, which holds the checker, lazy mode and the profiler. The
 * module cannot link to the library's hidden names, so the library hands it a table of them. */
#ifndef FARSIDE_JOB_INSPECT_H
#define FARSIDE_JOB_INSPECT_H

#include "base/allocate.h"
#include "base/kernels.h"
#include "base/number.h"
#include "base/site.h"
#include "base/spinlock.h"
#include "base/writable.h"
#include "core/liveness.h"
#include "core/team.h"
#include "core/thread.h"
#include "memory/pool.h"
#include "memory/process.h"
#include "memory/quiesce.h"
#include "net/messages.h"
#include "progress/agent.h"
#include "progress/events.h"
#include "progress/tagged.h"
#include "rma/origin/observed.h"
#include "rma/target/executor.h"

/* The module reads the library's structures, so the two must be of one release. */
enum { INSPECT_VERSION = FAR_VERSION_MAJOR << 20 | FAR_VERSION_MINOR << 10 | FAR_VERSION_PATCH };

/* The functions that the module calls by their usual names: FUNCTION(result, name, parameters,
 * arguments), or PROCEDURE if there is no result. The module fails to link if one is missing. */
/* clang-format off */
#define INSPECT_IMPORTS(FUNCTION, PROCEDURE) \
    FUNCTION(int, agent_start, (far_job *job), (job)) \
    FUNCTION(void *, allocate_or_wait, (size_t size), (size)) \
    FUNCTION(int, completion_forbid_in_callback, (const char *what), (what)) \
    FUNCTION(int, completion_prepare, (far_job *job, const far_completion *completion), \
             (job, completion)) \
    PROCEDURE(completion_report, (const far_completion *completion, int rank, int process, \
              int status), (completion, rank, process, status)) \
    PROCEDURE(copy_strided, (void *to, ptrdiff_t to_stride, const void *from, \
              ptrdiff_t from_stride, size_t block, size_t count), \
              (to, to_stride, from, from_stride, block, count)) \
    PROCEDURE(doorbell_ring_socket, (const struct doorbell *doorbell), (doorbell)) \
    FUNCTION(const char *, event_call, (const far_job *job, const struct event *event), \
             (job, event)) \
    PROCEDURE(executor_listen, (far_job *job, struct observer *listener), (job, listener)) \
    FUNCTION(int, far_barrier, (far_team *team), (team)) \
    FUNCTION(const char *, far_error_message, (void), ()) \
    FUNCTION(int, far_fence, (far_context *context, far_job *job), (context, job)) \
    FUNCTION(int, far_gather, (far_team *team, void *destination, const void *source, \
             size_t size), (team, destination, source, size)) \
    FUNCTION(int, far_reduce, (far_team *team, void *destination, const void *source, \
             size_t count, far_type type, far_op op), (team, destination, source, count, type, op)) \
    FUNCTION(int, far_region_address, (far_region *region, int rank, size_t offset, size_t size, \
             void **pointer), (region, rank, offset, size, pointer)) \
    FUNCTION(int, job_map, (far_job *job, int process, uint64_t address, size_t size, \
             char **local), (job, process, address, size, local)) \
    PROCEDURE(job_unmap, (far_job *job, int process, const char *local), (job, process, local)) \
    FUNCTION(bool, liveness_has_left, (const far_job *job, int process), (job, process)) \
    PROCEDURE(liveness_poll, (far_job *job, int64_t now_ns), (job, now_ns)) \
    PROCEDURE(liveness_poll_now, (far_job *job), (job)) \
    FUNCTION(size_t, net_backlog, (const far_job *job), (job)) \
    PROCEDURE(net_send, (far_job *job, int process, struct message *message, size_t size), \
              (job, process, message, size)) \
    FUNCTION(bool, number_read_whole, (const char *text, int *value), (text, value)) \
    PROCEDURE(observer_add, (far_job *job, struct observer *observer), (job, observer)) \
    FUNCTION(const char *, observer_call, (const far_job *job), (job)) \
    PROCEDURE(observer_notice, (far_job *job, const struct event *event), (job, event)) \
    FUNCTION(int, observer_pass, (struct observer *self, const struct posting *posting), \
             (self, posting)) \
    PROCEDURE(pool_release, (void *base, size_t size), (base, size)) \
    FUNCTION(int, pool_reserve, (size_t size, size_t alignment, void **base), \
             (size, alignment, base)) \
    FUNCTION(const char *, posting_call, (const struct posting *posting), (posting)) \
    FUNCTION(far_way, posting_way, (const struct posting *posting), (posting)) \
    PROCEDURE(quiesce_count_agent, (int change), (change)) \
    PROCEDURE(quiesce_enter, (void), ()) \
    FUNCTION(bool, quiesce_is_inside, (void), ()) \
    PROCEDURE(quiesce_leave, (void), ()) \
    FUNCTION(bool, read_text, (const char *path, char *text, size_t size), (path, text, size)) \
    FUNCTION(bool, settings_ask_for_lazy, (const struct settings *settings), (settings)) \
    FUNCTION(uintptr_t, site_above, (const void *frame), (frame)) \
    PROCEDURE(site_locate, (uintptr_t site, struct site_place *place), (site, place)) \
    FUNCTION(uintptr_t, site_of_caller, (void), ()) \
    PROCEDURE(spin_wait_and_lock, (struct spinlock *lock), (lock)) \
    FUNCTION(int, tagged_agree, (far_team *team, int status), (team, status)) \
    FUNCTION(int, tagged_allgather, (far_team *team, const void *mine, void *all, size_t size), \
             (team, mine, all, size)) \
    FUNCTION(int, tagged_broadcast, (far_team *team, void *data, size_t size), (team, data, size)) \
    FUNCTION(int, tagged_receive, (far_team *team, int rank, void *data, size_t size), \
             (team, rank, data, size)) \
    FUNCTION(int, tagged_send, (far_team *team, int rank, const void *data, size_t size), \
             (team, rank, data, size)) \
    FUNCTION(int, team_rank_of, (const far_team *team, int process), (team, process)) \
    FUNCTION(int, thread_start, (pthread_t *thread, void *(*run)(void *), void *argument), \
             (thread, run, argument)) \
    FUNCTION(int, writable_check_reports, (const char *profile, const char *trace), \
             (profile, trace))
/* clang-format on */

struct inspect_library {
#define DECLARE_FUNCTION(result, name, ...) __typeof__(&name) name;
#define DECLARE_PROCEDURE(name, ...) __typeof__(&name) name;
    INSPECT_IMPORTS(DECLARE_FUNCTION, DECLARE_PROCEDURE)
    /* A macro cannot forward variable arguments. */
    DECLARE_PROCEDURE(error_describe, )
    DECLARE_PROCEDURE(say, )
    /* These read the library's variables, so the module calls them through the table. */
    bool (*completion_in_callback)(void);
    bool (*devices_in_use)(void);
    const void *(*observer_hide)(void);
    const struct observed_thread *(*observed_thread)(void);
};

/* The module exports one of these, as `farside_module`. */
struct inspect_module {
    int version;
    /* Is called once, before the others. */
    void (*open)(const struct inspect_library *library);
    int (*attach)(far_job *job);
    /* These two run at exit, after the program's own handlers. */
    void (*rescue_profiles)(void);
    void (*fail_for_findings)(int status);
};

/* Gives the job the observers that its settings ask for, if any. Collective. */
int inspect_attach(far_job *job);

#endif
