/* The pool's file. Programs close descriptors that they do not know, so each use checks it. */
#include "memory/backing.h"

#include "base/cancellation.h"
#include "base/error.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Clear of the standard streams, and of the low numbers that programs pick for themselves. */
enum { PREFERRED_DESCRIPTOR = 48 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holder_cancel_state;
static int descriptor = -1;
static struct stat identity;

void backing_lock(void)
{
    int state = cancellation_disable();
    pthread_mutex_lock(&lock);
    holder_cancel_state = state;
}

void backing_unlock(void)
{
    int state = holder_cancel_state;
    pthread_mutex_unlock(&lock);
    cancellation_restore(state);
}

bool file_limit_lift(struct rlimit *saved)
{
    if (getrlimit(RLIMIT_FSIZE, saved) != 0)
        return false;
    struct rlimit lifted = {RLIM_INFINITY, RLIM_INFINITY};
    return saved->rlim_cur == RLIM_INFINITY || setrlimit(RLIMIT_FSIZE, &lifted) == 0;
}

void file_limit_restore(const struct rlimit *saved)
{
    if (saved->rlim_cur != RLIM_INFINITY)
        setrlimit(RLIMIT_FSIZE, saved);
}

int file_resize(int file, uint64_t size)
{
    struct rlimit saved;
    if (!file_limit_lift(&saved))
        return fail(FAR_ERR_SYSTEM, "shared memory is a large sparse file, which the hard limit on "
                                    "file size forbids: use `ulimit -S -f` instead of `ulimit -f`");
    int result = FAR_OK;
    if (ftruncate(file, (off_t)size) != 0)
        result = fail_errno("cannot size the file for shared memory");
    file_limit_restore(&saved);
    return result;
}

int backing_create(void)
{
    int first = memfd_create("farside", MFD_CLOEXEC);
    if (first < 0)
        return fail_errno("cannot create the file for shared memory");
    int file = fcntl(first, F_DUPFD_CLOEXEC, PREFERRED_DESCRIPTOR);
    if (file < 0)
        file = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int result = file < 0 || fstat(file, &identity) != 0
                     ? fail_errno("no descriptor for shared memory")
                     : file_resize(file, BACKING_SIZE);
    close(first);
    if (result == FAR_OK)
        descriptor = file;
    else if (file >= 0)
        close(file);
    return result;
}

bool backing_exists(void)
{
    return descriptor >= 0;
}

bool backing_is(dev_t device, ino_t inode)
{
    return backing_exists() && device == identity.st_dev && inode == identity.st_ino;
}

int backing_descriptor(void)
{
    struct stat now;
    bool valid =
        backing_exists() && fstat(descriptor, &now) == 0 && backing_is(now.st_dev, now.st_ino);
    return valid ? descriptor : -1;
}

static _Atomic uint32_t generation;

uint32_t backing_generation(void)
{
    return generation;
}

void backing_abandon(void)
{
    generation++;
    if (backing_descriptor() >= 0)
        close(descriptor);
    descriptor = -1;
}

void backing_punch(struct range pages)
{
    generation++;
    if (!range_is_empty(pages) && backing_descriptor() >= 0)
        fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)pages.begin,
                  (off_t)range_size(pages));
}

size_t backing_resident(int file)
{
    struct stat now;
    return fstat(file, &now) == 0 ? (size_t)now.st_blocks * S_BLKSIZE : 0;
}

/* SEEK_HOLE would scan to the end of the data, however far past `rest` that is. Instead, runs
 * double in length while each starts with data. The system call is made directly, because move.c
 * must not enter hooked wrappers. */
bool backing_next_data(int file, struct range *rest, struct range *run)
{
    long found = range_is_empty(*rest) ? 0 : syscall(SYS_lseek, file, rest->begin, SEEK_DATA);
    if (found < 0 && errno == ENXIO)
        return false;
    uintptr_t begin = found < 0 ? rest->begin : max_size((uintptr_t)found, rest->begin);
    size_t size = begin == run->end ? min_size(2 * range_size(*run), HUGE_GRAIN) : 1;
    *run = (struct range){begin, min_size(round_up(begin + size, page_size()), rest->end)};
    rest->begin = run->end;
    return !range_is_empty(*run);
}
