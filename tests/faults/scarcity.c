/* Stands between Farside and libc. Other callers, such as a network's library, are let through. */
#include "scarcity.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_BLOCKS = 1024 };

static _Atomic long requests_left;
static const char *_Atomic refused;
static bool counts_the_program, reports;
static void *_Atomic blocks[MOST_BLOCKS];

void scarcity_refuse(long number)
{
    refused = NULL;
    requests_left = number;
}

const char *scarcity_refused(void)
{
    return refused;
}

long scarcity_blocks(void)
{
    long count = 0;
    for (int i = 0; i < MOST_BLOCKS; i++)
        count += blocks[i] != NULL;
    return count;
}

/* At the first request, which may come from the library's constructor. */
static void read_order(void)
{
    const char *order = getenv("SCARCITY");
    const char *place = getenv("FARSIDE_OSHRUN");
    char *comma;
    if (!order || strtol(order, &comma, 10) != (place ? strtol(place, NULL, 10) : -1))
        return;
    reports = true;
    counts_the_program = !place;
    scarcity_refuse(strtol(comma + 1, NULL, 10));
}

enum { ELSEWHERE, IN_FARSIDE, IN_ANOTHER };

static int locate(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    const char *name = object->dlpi_name;
    bool is_farside = strstr(name, "/libfarside.so") || strstr(name, "/lib/farside/") ||
                      (!*name && counts_the_program);
    for (const ElfW(Phdr) *header = object->dlpi_phdr;
         header < object->dlpi_phdr + object->dlpi_phnum; header++)
        if ((uintptr_t)address - object->dlpi_addr - header->p_vaddr < header->p_memsz)
            return is_farside ? IN_FARSIDE : IN_ANOTHER;
    return ELSEWHERE;
}

static bool is_farside(void *caller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!environ) /* the loader allocates before libc has started */
        return false;
    pthread_once(&once, read_order);
    return dl_iterate_phdr(locate, caller) == IN_FARSIDE;
}

static bool is_due(const char *function, int cause)
{
    if (requests_left <= 0 || --requests_left != 0)
        return false;
    refused = function;
    if (reports)
        dprintf(STDERR_FILENO, "scarcity: refused %s\n", function);
    errno = cause;
    return true;
}

static void *record(void *block)
{
    for (int i = 0; i < MOST_BLOCKS; i++)
        if (!blocks[i] && atomic_compare_exchange_strong(&blocks[i], &(void *){NULL}, block))
            return block;
    abort();
}

static void forget(void *block)
{
    for (int i = 0; block && i < MOST_BLOCKS; i++)
        if (blocks[i] == block)
            blocks[i] = NULL;
}

#define CALLED_BY_FARSIDE is_farside(__builtin_return_address(0))
#define REFUSES(cause) (CALLED_BY_FARSIDE && is_due(__func__, cause))
#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define ALLOCATE(call) \
    (!CALLED_BY_FARSIDE ? (call) : is_due(__func__, ENOMEM) ? NULL : record(call))

/* By glibc's own names, because dlsym allocates. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
void *malloc(size_t size)
{
    return ALLOCATE(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return ALLOCATE(__libc_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return ALLOCATE(__libc_memalign(alignment, size));
}

void *realloc(void *block, size_t size)
{
    return ALLOCATE((forget(block), __libc_realloc(block, size)));
}

void free(void *block)
{
    forget(block);
    __libc_free(block);
}

void *tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
    return REFUSES(ENOMEM) ? NULL : NEXT(tsearch)(key, root, compare);
}

void *mmap(void *place, size_t size, int protection, int flags, int file, off_t offset)
{
    return REFUSES(ENOMEM) ? MAP_FAILED : NEXT(mmap)(place, size, protection, flags, file, offset);
}

/* The optional last argument of these three. */
#define LAST_ARGUMENT(type, name, previous) \
    va_list rest;                           \
    va_start(rest, previous);               \
    type name = va_arg(rest, type);         \
    va_end(rest)

void *mremap(void *from, size_t old_size, size_t size, int flags, ...)
{
    LAST_ARGUMENT(void *, to, flags);
    return REFUSES(ENOMEM) ? MAP_FAILED : NEXT(mremap)(from, old_size, size, flags, to);
}

int open(const char *path, int flags, ...)
{
    LAST_ARGUMENT(mode_t, mode, flags);
    return REFUSES(EMFILE) ? -1 : NEXT(open)(path, flags, mode);
}

int fcntl(int file, int command, ...)
{
    LAST_ARGUMENT(void *, argument, command);
    if (command == F_DUPFD_CLOEXEC && REFUSES(EMFILE))
        return -1;
    return NEXT(fcntl)(file, command, argument);
}

int madvise(void *base, size_t size, int advice)
{
    if (advice == MADV_POPULATE_WRITE && REFUSES(ENOMEM))
        return -1;
    return NEXT(madvise)(base, size, advice);
}

int ftruncate(int file, off_t size)
{
    return REFUSES(ENOSPC) ? -1 : NEXT(ftruncate)(file, size);
}

int memfd_create(const char *name, unsigned flags)
{
    return REFUSES(EMFILE) ? -1 : NEXT(memfd_create)(name, flags);
}

FILE *fopen(const char *path, const char *mode)
{
    return REFUSES(EMFILE) ? NULL : NEXT(fopen)(path, mode);
}

DIR *opendir(const char *path)
{
    return REFUSES(EMFILE) ? NULL : NEXT(opendir)(path);
}

int socket(int domain, int type, int protocol)
{
    return REFUSES(EMFILE) ? -1 : NEXT(socket)(domain, type, protocol);
}

int accept4(int listener, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    return REFUSES(EMFILE) ? -1 : NEXT(accept4)(listener, address, length, flags);
}

int pipe2(int ends[2], int flags)
{
    return REFUSES(EMFILE) ? -1 : NEXT(pipe2)(ends, flags);
}

int eventfd(unsigned count, int flags)
{
    return REFUSES(EMFILE) ? -1 : NEXT(eventfd)(count, flags);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    return REFUSES(EAGAIN) ? EAGAIN : NEXT(pthread_create)(thread, attributes, run, argument);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
