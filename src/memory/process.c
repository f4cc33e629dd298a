/* Facts about this process, mostly from /proc. */
#include "memory/process.h"

#include "base/cancellation.h"
#include "base/text.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An upper bound on the size of glibc's thread control block. */
enum { CONTROL_BLOCK = 2560 };

bool read_text(const char *path, char *text, size_t size)
{
    int state = cancellation_disable();
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0)
        close(file);
    cancellation_restore(state);
    text[got < 0 ? 0 : got] = '\0';
    return got > 0;
}

size_t number_after(const char *text, const char *key, size_t fallback)
{
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key))
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    return fallback;
}

/* Also returns true if the directory cannot be read, which is the cautious answer. */
static bool any_entry(const char *path, bool (*test)(int, const char *, void *), void *argument)
{
    DIR *directory = opendir(path);
    if (!directory)
        return true;
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(directory));)
        found = entry->d_name[0] != '.' && test(dirfd(directory), entry->d_name, argument);
    closedir(directory);
    return found;
}

/* Whether a descriptor belongs to something that writes memory behind the program's back. GPU
 * drivers pin pages without accounting for them, and io_uring may fill a buffer whenever the
 * submitting thread returns from a system call. */
static bool writes_unseen(int directory, const char *name, void *unused)
{
    (void)unused;
    static const char *const writers[] = {"anon_inode:[io_uring]", "/dev/nvidia", "/dev/kfd"};
    char target[32] = "";
    if (readlinkat(directory, name, target, sizeof target - 1) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        if (starts_with(target, writers[i]))
            return true;
    return false;
}

static bool may_use_dma(int directory, const char *name, void *unused)
{
    (void)unused;
    static const char *const harmless[] = {"/dev/null",   "/dev/zero",    "/dev/pt",
                                           "/dev/tty",    "/dev/console", "/dev/shm/",
                                           "/dev/random", "/dev/urandom"};
    char target[32] = "";
    if (readlinkat(directory, name, target, sizeof target - 1) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (starts_with(target, harmless[i]))
            return false;
    int flags = fcntl((int)strtol(name, NULL, 10), F_GETFL);
    return starts_with(target, "/dev/") || (flags >= 0 && flags & O_DIRECT);
}

/* The kernel's asynchronous I/O has no descriptor, and an io_uring may have closed its own, but
 * both keep their rings mapped. */
bool process_may_have_dma(void)
{
    FILE *maps = fopen(OWN_PROC("maps"), "re");
    if (!maps)
        return true;
    bool has_ring = false;
    for (char line[256]; !has_ring && fgets(line, sizeof line, maps);)
        has_ring = strstr(line, "/[aio]") || strstr(line, "anon_inode:[io_uring]");
    fclose(maps);
    return has_ring || any_entry(OWN_PROC("fd"), may_use_dma, NULL);
}

static _Atomic int own_pins;

void process_count_pins(int change)
{
    own_pins += change;
}

bool process_inspect(struct process *process)
{
    char status[4096];
    if (!read_text(OWN_PROC("status"), status, sizeof status))
        return false;
    process->threads = number_after(status, "Threads:", 0);
    process->locked = number_after(status, "VmLck:", 0) > 0;
    process->pinned = own_pins > 0 || number_after(status, "VmPin:", 0) > 0 ||
                      any_entry(OWN_PROC("fd"), writes_unseen, NULL);
    return process->threads > 0;
}

struct suspect {
    struct range mapping, pages;
};

/* A created thread's control block is at the top of its stack. The main thread's lies among other
 * data. */
static bool holds_thread(const struct suspect *suspect, uintptr_t block, bool first)
{
    struct range used = {first ? block - CONTROL_BLOCK : 0, first ? block + CONTROL_BLOCK : block};
    return range_has(suspect->mapping, block) &&
           !range_is_empty(range_overlap(used, suspect->pages));
}

static bool holds_named_thread(int directory, const char *name, void *suspect)
{
    (void)directory;
    long thread = strtol(name, NULL, 10);
    uintptr_t list = 0; /* the robust list, which glibc keeps in the control block */
    size_t size = 0;
    if (syscall(SYS_get_robust_list, thread, &list, &size) != 0)
        return errno != ESRCH;
    return holds_thread(suspect, list, thread == getpid());
}

bool process_runs_on(const struct process *process, struct range mapping, struct range pages)
{
    struct suspect suspect = {mapping, pages};
    uintptr_t self = (uintptr_t)pthread_self();
    bool first = process_on_first_thread();
    /* A coroutine's stack has no known top, so all of its mapping is left alone. */
    if (range_has(mapping, (uintptr_t)__builtin_frame_address(0)) &&
        (first || !range_has(mapping, self)))
        return true;
    if (holds_thread(&suspect, self, first) || range_has(pages, (uintptr_t)&errno))
        return true;
    return process->threads > 1 && any_entry("/proc/self/task", holds_named_thread, &suspect);
}

bool process_on_first_thread(void)
{
    return syscall(SYS_gettid) == getpid();
}

bool thread_is_running(pid_t thread)
{
    char path[48];
    char status[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread);
    return read_text(path, status, sizeof status) && !strstr(status, "\nState:\tS");
}

bool process_has_glibc_malloc(void)
{
    Dl_info allocator;
    Dl_info libc;
    return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
           dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc) &&
           allocator.dli_fbase == libc.dli_fbase;
}

bool process_has_static_libc(void)
{
    const ElfW(Phdr) *headers = (const void *)pointer_to(getauxval(AT_PHDR));
    for (size_t i = getauxval(AT_PHNUM); i-- > 0;)
        if (headers[i].p_type == PT_INTERP)
            return false;
    return true;
}

bool process_under_valgrind(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "vgpreload_core");
}

/* Every sanitizer that keeps shadow memory has an allocator with this function. */
extern size_t sanitizer_heap_size(void) __asm__("__sanitizer_get_heap_size")
    __attribute__((weak, visibility("default")));

bool process_under_sanitizer(void)
{
    return sanitizer_heap_size != NULL;
}
