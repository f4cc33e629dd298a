/* Initialisation and finalisation, which nest and repeat, and questions about the library. */
#include "core/context.h"
#include "memory/adopt/image.h"
#include "memory/dump.h"
#include "progress/tagged.h"
#include "shmem/active_set.h"
#include "shmem/heap.h"
#include "shmem/symmetric.h"
#include "shmem/teams.h"
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct face face;

/* Atomic, because any thread may ask about them at any time. */
static _Atomic int depth, thread_level;
static pid_t owner;
static bool was_started_by_start_pes;
static int exit_status;

/* The terms on which the PEs must agree, though their settings and machines may differ. Each is the
 * largest that any PE gives, so a complement stands for a smallest. */
enum { NOT_NATURAL_CAPACITY, LEAST_CAPACITY, SEGMENTS, THREAD_LEVEL, PROGRAM, NOT_PROGRAM, TERMS };

void slip(const char *call, const char *format, ...)
{
    if (!observer_is_due(require_job(call)))
        return;
    char text[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    NOTICE(face.job, EVENT_SLIP, .call = call, .source = text);
}

static int max_int(int a, int b)
{
    return a > b ? a : b;
}

static int agree_on_terms(far_job *job, int level, uint64_t *terms)
{
    struct static_segment segments[MAX_STATIC_SEGMENTS];
    uint64_t program = image()->identity;
    terms[NOT_NATURAL_CAPACITY] = ~(uint64_t)symmetric_heap_capacity(job);
    terms[LEAST_CAPACITY] = job->settings.symmetric_size;
    terms[SEGMENTS] = (uint64_t)statics_segments(segments);
    terms[THREAD_LEVEL] = (uint64_t)level;
    terms[PROGRAM] = program;
    terms[NOT_PROGRAM] = ~program;
    TRY(tagged_agree_on(job->world, FAR_OK, terms, TERMS));
    if (terms[PROGRAM] == ~terms[NOT_PROGRAM])
        return FAR_OK;
    face.programs = calloc((size_t)job->size, sizeof *face.programs);
    if (!face.programs)
        return fail_memory("the table of PEs");
    return tagged_allgather(job->world, &program, face.programs, sizeof program);
}

static int open_memory(const uint64_t *terms)
{
    size_t natural = ~terms[NOT_NATURAL_CAPACITY];
    size_t least = terms[LEAST_CAPACITY];
    size_t capacity = max_size(natural, least);
    char *heap;
    int status = symmetric_heap_open(&capacity, &heap);
    if (status == FAR_OK)
        status = symmetric_open(heap, capacity, (int)terms[SEGMENTS]);
    if (status < 0 && least > natural)
        return fail(status, "cannot provide the %zu bytes of SHMEM_SYMMETRIC_SIZE: %s", least,
                    far_error_message());
    if (status == FAR_OK && face.job->settings.debug && face.job->rank == 0)
        say("%d PEs on %d node(s); each heap has room for %zu bytes; inline calls are %s",
            face.job->size, face.job->peers.map.node_count, capacity,
            far_shmem_inline_table.pes ? "on" : "off");
    return status;
}

static void print_banner(const struct settings *settings)
{
    if (!settings->print_version && !settings->print_info)
        return;
    printf("%s %s, OpenSHMEM %d.%d\n", SHMEM_VENDOR_STRING, far_version(), SHMEM_MAJOR_VERSION,
           SHMEM_MINOR_VERSION);
    if (settings->print_info)
        settings_print(stdout);
    fflush(stdout);
}

/* Exit handlers also run in a forked child, which is no PE, and while the job is being ended. */
static bool may_finalize(void)
{
    return depth > 0 && getpid() == owner && !ending_has_begun();
}

/* A PE that fails does not finalize, so that the launcher ends the job at once. Only for start_pes
 * does the standard ask otherwise. */
static void record_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status & UINT8_MAX;
    if (may_finalize())
        face.job->face.leaves_at_exit = exit_status == 0 || was_started_by_start_pes;
}

static int open_face(int level)
{
    far_features needs = {.threading = FAR_THREADS_MULTIPLE, .data_before_notice = 1};
    TRY(ending_join((far_job_options){.needs = needs}, &face.job));
    /* Registered after joining, so that the handler runs before the profiler's. */
    if (!owner && on_exit(record_exit, NULL) != 0)
        return fail_memory("an exit handler");
    owner = getpid();
    if (face.job->rank == 0)
        print_banner(&face.job->settings);

    if (face.job->size == 1)
        statics_restore();
    dump_skip_untouched();

    uint64_t terms[TERMS];
    TRY(agree_on_terms(face.job, level, terms));
    face.concurrent = terms[THREAD_LEVEL] == SHMEM_THREAD_MULTIPLE;
    face.world.core = face.job->world;
    face.default_context.team = &face.world;
    TRY(far_context_create(face.job, 0, &face.default_context.core));
    face.default_context.core->may_route = true;
    TRY(open_memory(terms));
    return teams_open();
}

static void close_face(const char *call)
{
    observer_name_call(call);
    bool keeps_heap = face.job->face.leaves_at_exit;
    struct face closed = {.was_finalized = true,
                          .last_rank = face.job->rank,
                          .last_size = face.job->size,
                          .was_checked = face.job->settings.check};
    must(call, ending_leave(face.job));
    symmetric_close();
    if (!keeps_heap) /* other threads may use it until the process is gone */
        symmetric_heap_close();
    active_sets_forget();
    teams_forget();
    free(face.programs);
    face = closed;
}

/* An inner call may raise the level of threading, and never lowers it. */
static void initialize(const char *call, int level)
{
    observer_name_call(call);
    if (depth == 0) {
        must(call, open_face(level));
    } else if (!ending_is_led_here()) {
        level = max_int(level, thread_level);
        int32_t most = level;
        must(call, far_reduce(face.world.core, &most, &most, 1, FAR_INT32, FAR_MAX));
        if (!face.concurrent && most == SHMEM_THREAD_MULTIPLE)
            face.concurrent = true;
    }
    thread_level = level;
    depth++;
}

DEFINE(void, _init, void)
{
    initialize(CALL, SHMEM_THREAD_SERIALIZED);
}

DEFINE(int, _init_thread, int requested, int *provided)
{
    bool is_level = requested >= SHMEM_THREAD_SINGLE && requested <= SHMEM_THREAD_MULTIPLE;
    initialize(CALL, is_level ? requested : SHMEM_THREAD_MULTIPLE);
    if (!is_level)
        slip(CALL, "%d is no SHMEM_THREAD_ level", requested);
    if (provided)
        *provided = thread_level;
    return 0;
}

DEFINE(void, _finalize, void)
{
    if (!face.was_finalized)
        require_job(CALL);
    if (!may_finalize())
        return;
    if (depth == 1) {
        close_face(CALL);
    } else {
        complete_before_barrier(CALL);
        must(CALL, far_barrier(face.world.core));
    }
    depth--;
}

/* This is a destructor and not an exit handler, because the program's own handlers and destructors
 * may still call the library, even those that were registered before shmem_init. */
__attribute__((destructor(102))) static void finalize_at_exit(void)
{
    if (may_finalize() && face.job->face.leaves_at_exit) {
        ending_note_exit(exit_status);
        close_face("exit");
        depth = 0;
    }
}

DEFINE_UNPREFIXED(void, start_pes, int npes)
{
    (void)npes;
    if (depth > 0)
        return;
    initialize(CALL, SHMEM_THREAD_SERIALIZED);
    was_started_by_start_pes = true;
}

DEFINE(void, _global_exit, int status)
{
    end_job(status == 0 && face.job && observers_object(face.job) ? EXIT_FAILURE : status);
}

DEFINE(void, _query_initialized, int *initialized)
{
    *initialized = depth > 0;
}

DEFINE(void, _query_thread, int *provided)
{
    *provided = thread_level;
}

DEFINE(int, _my_pe, void)
{
    return is_harmlessly_late() ? face.last_rank : require_job(CALL)->rank;
}

DEFINE(int, _n_pes, void)
{
    return is_harmlessly_late() ? face.last_size : require_job(CALL)->size;
}

DEFINE_UNPREFIXED(int, _my_pe, void)
{
    return is_harmlessly_late() ? face.last_rank : require_job(CALL)->rank;
}

DEFINE_UNPREFIXED(int, _num_pes, void)
{
    return is_harmlessly_late() ? face.last_size : require_job(CALL)->size;
}

DEFINE(void, _info_get_version, int *major, int *minor)
{
    *major = SHMEM_MAJOR_VERSION;
    *minor = SHMEM_MINOR_VERSION;
}

DEFINE(void, _info_get_name, char *name)
{
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

/* Does nothing. The standard leaves its meaning to a profiler that replaces it. */
DEFINE(void, _pcontrol, int level, ...)
{
    (void)level;
}
