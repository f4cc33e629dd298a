/* The calls of libxpmem, and surviving an access to a segment whose owner has died. */
#include "memory/xpmem.h"

#include "base/error.h"
#include "memory/pages.h"
#include "memory/process.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define LIBRARY "libxpmem.so.0"

enum { READ_AND_WRITE = 2, PERMIT_BY_MODE = 1, OWNER_ONLY = 0600 };

struct xpmem_address {
    int64_t permit;
    off_t offset;
};

/* The library is never closed, because closing any descriptor of /dev/xpmem ends every segment and
 * attachment of the process, those of its MPI library too. */
static struct {
    int64_t (*make)(void *base, size_t size, int permit_type, void *mode);
    int (*remove)(int64_t id);
    int64_t (*get)(int64_t id, int flags, int permit_type, void *mode);
    int (*release)(int64_t permit);
    void *(*attach)(struct xpmem_address address, size_t size, void *place);
    int (*detach)(void *local);
    bool is_loaded;
} xpmem;

enum { UNUSED, ATTACHED, BEING_REPLACED, REPLACED };

/* The signal handler reads these without a lock, so they are reused and never freed. */
struct attached {
    struct attached *next;
    _Atomic int state; /* storing ATTACHED publishes the other fields */
    char *_Atomic local;
    _Atomic size_t size;
    const struct segment *segment;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct attached *_Atomic all_attached;
static struct sigaction earlier_bus, earlier_segv;

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define FIND(name) (*(void **)&xpmem.name = dlsym(library, "xpmem_" #name))
    xpmem.is_loaded = library && FIND(make) && FIND(remove) && FIND(get) && FIND(release) &&
                      FIND(attach) && FIND(detach);
    (void)dlerror(); /* the program would take the failure for its own */
}

int64_t segment_make(const char **obstacle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *obstacle = "Valgrind does not know its mappings";
    if (process_under_valgrind())
        return 0;
    pthread_once(&once, load);
    *obstacle = LIBRARY " cannot be loaded";
    if (!xpmem.is_loaded)
        return 0;
    pthread_mutex_lock(&lock); /* the library's first call opens the device without a lock */
    int64_t id = xpmem.make(NULL, SIZE_MAX, PERMIT_BY_MODE, pointer_to(OWNER_ONLY));
    pthread_mutex_unlock(&lock);
    *obstacle = id > 0 ? NULL : "/dev/xpmem is missing, or is closed to this user";
    return id > 0 ? id : 0;
}

void segment_remove(int64_t id)
{
    if (id != 0)
        xpmem.remove(id);
}

static struct attached *attached_at(const void *address)
{
    struct attached *attached = all_attached;
    while (attached && (attached->state == UNUSED ||
                        !range_has(range_at(attached->local, attached->size), (uintptr_t)address)))
        attached = attached->next;
    return attached;
}

static bool has_gone(const struct segment *segment)
{
    int64_t permit = xpmem.get(segment->id, READ_AND_WRITE, PERMIT_BY_MODE, NULL);
    if (permit > 0)
        xpmem.release(permit);
    return permit <= 0;
}

static void on_fault(int number, siginfo_t *info, void *context);

static void handle(int number, struct sigaction *earlier)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(number, NULL, earlier);
    sigaction(number, &action, NULL);
}

/* XPMEM kills a process that maps over an attachment, so it has to be detached first. Until the
 * new pages are in place, another thread's access raises SIGSEGV, and is retried. */
static void replace(struct attached *attached)
{
    static atomic_flag is_handled = ATOMIC_FLAG_INIT;
    static _Atomic bool is_ready;
    if (!atomic_flag_test_and_set(&is_handled)) {
        handle(SIGSEGV, &earlier_segv);
        is_ready = true;
    }
    while (!is_ready)
        sched_yield();
    const struct segment *segment = attached->segment;
    segment->on_death(segment->argument, segment->process);
    char *local = attached->local;
    xpmem.detach(local);
    if (mmap(local, attached->size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != local) {
        say("process %d has died while this one was using its memory", segment->process);
        abort();
    }
    attached->state = REPLACED;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    const struct sigaction *earlier = number == SIGBUS ? &earlier_bus : &earlier_segv;
    if (earlier->sa_handler == SIG_DFL || earlier->sa_handler == SIG_IGN ||
        (unsigned)earlier->sa_flags & SA_RESETHAND) {
        /* A real fault recurs on return. A signal that was sent has to be raised again. */
        sigaction(number, earlier, NULL);
        if (info->si_code <= 0)
            raise(number);
    } else if (earlier->sa_flags & SA_SIGINFO) {
        earlier->sa_sigaction(number, info, context);
    } else {
        earlier->sa_handler(number);
    }
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    struct attached *attached = info->si_code > 0 ? attached_at(info->si_addr) : NULL;
    if (!attached) {
        pass_on(number, info, context);
    } else if (attached->state == ATTACHED && !has_gone(attached->segment)) {
        say("process %d has unmapped memory that it still exposes, or XPMEM cannot map that kind "
            "(FARSIDE_XPMEM=off does without)",
            attached->segment->process);
        pass_on(number, info, context);
    } else if (atomic_compare_exchange_strong(&attached->state, &(int){ATTACHED}, BEING_REPLACED)) {
        replace(attached);
    } else {
        sched_yield();
    }
    errno = saved;
}

static struct attached *find_unused_locked(void)
{
    struct attached *attached = all_attached;
    while (attached && attached->state != UNUSED)
        attached = attached->next;
    if (attached || !(attached = calloc(1, sizeof *attached)))
        return attached;
    if (!all_attached)
        handle(SIGBUS, &earlier_bus);
    attached->next = all_attached;
    all_attached = attached;
    return attached;
}

/* The kernel places nothing between a quarter and a third of the address space while it has room
 * elsewhere. So no other thread's mmap takes the addresses that `replace` leaves free for a moment.
 */
static char *attach_locked(const struct segment *segment, struct range pages)
{
    static size_t used;
    size_t size = range_size(pages);
    uintptr_t top = getauxval(AT_RANDOM); /* on the first thread's stack */
    if (used + size > top / 3 - top / 4)
        used = 0;
    void *hint = pointer_to(round_up(top / 4, HUGE_GRAIN) + used);
    used += size;
    void *place = mmap(hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (place == MAP_FAILED)
        return MAP_FAILED;
    char *local =
        xpmem.attach((struct xpmem_address){segment->permit, (off_t)pages.begin}, size, place);
    if (local != place)
        munmap(place, size);
    return local;
}

char *segment_attach(struct segment *segment, struct range pages)
{
    char *local = MAP_FAILED;
    pthread_mutex_lock(&lock);
    if (segment->permit == 0)
        segment->permit = xpmem.get(segment->id, READ_AND_WRITE, PERMIT_BY_MODE, NULL);
    struct attached *attached = segment->permit > 0 ? find_unused_locked() : NULL;
    if (attached)
        local = attach_locked(segment, pages);
    if (local != MAP_FAILED) {
        attached->local = local;
        attached->size = range_size(pages);
        attached->segment = segment;
        attached->state = ATTACHED;
    }
    pthread_mutex_unlock(&lock);
    return local == MAP_FAILED ? NULL : local;
}

void segment_detach(char *local)
{
    pthread_mutex_lock(&lock);
    struct attached *attached = attached_at(local);
    if (atomic_exchange(&attached->state, UNUSED) == ATTACHED)
        xpmem.detach(local);
    else
        munmap(local, attached->size);
    pthread_mutex_unlock(&lock);
}

void segment_release(struct segment *segment)
{
    if (segment->permit > 0)
        xpmem.release(segment->permit);
}
