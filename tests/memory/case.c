/* Runs the case that is named. With "old-kernel", all that is optional is refused first. */
#include "case.h"

#include "memory/pages.h"
#include "memory/view.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static struct {
    const char *name;
    void (*run)(void);
} cases[64];
static size_t case_count;

void add_case(const char *name, void (*run)(void))
{
    CHECK(case_count < COUNT_OF(cases));
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

void skip(const char *why)
{
    fprintf(stderr, "skipped: %s\n", why);
    _exit(EXIT_SKIPPED);
}

char *map_pages(size_t size)
{
    char *wide = mmap(NULL, size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(wide != MAP_FAILED);
    CHECK_EQUAL(mprotect(wide + PAGE, size, PROT_READ | PROT_WRITE), 0);
    madvise(wide + PAGE, size, MADV_NOHUGEPAGE); /* so that touching a byte takes one page */
    return wide + PAGE;
}

static char pattern(size_t index, unsigned seed)
{
    return (char)(1 + (index + seed) % 127);
}

void fill(char *bytes, size_t size, unsigned seed)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern(i, seed);
}

bool is_filled(const char *bytes, size_t size, unsigned seed)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != pattern(i, seed))
            return false;
    return true;
}

bool is_zero(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

struct share acquire(void *base, size_t size)
{
    struct share share;
    CHECK_OK(share_acquire(base, size, &(struct share_request){.may_adopt = true}, &share));
    return share;
}

struct share acquire_undisturbed(void *base, size_t size)
{
    struct share share;
    struct share_request request = {.may_adopt = true, .others.undisturbed = true};
    CHECK_OK(share_acquire(base, size, &request, &share));
    return share;
}

struct views *open_own_pool(void)
{
    static int descriptor;
    static struct fd_table pools = {.count = 1, .held = &descriptor};
    struct views *views = NULL;
    descriptor = pool_descriptor();
    CHECK_OK(views_open(&pools, 0, &views));
    return views;
}

char *as_peer(const void *base, size_t size)
{
    static struct views *views;
    static pid_t owner;
    if (owner != getpid())
        views = open_own_pool();
    owner = getpid();
    char *local = NULL;
    CHECK_OK(view_acquire(views, (uintptr_t)base, size, &local));
    return local;
}

bool is_shared(const void *address)
{
    FILE *maps = fopen("/proc/thread-self/maps", "r");
    CHECK(maps);
    bool shared = false;
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        char *at = line;
        uintptr_t begin = strtoull(at, &at, 16);
        uintptr_t end = strtoull(at + 1, &at, 16);
        if (begin <= (uintptr_t)address && (uintptr_t)address < end)
            shared = at[4] == 's';
    }
    fclose(maps);
    return shared;
}

size_t pool_usage(void)
{
    struct stat file;
    CHECK_EQUAL(fstat(pool_descriptor(), &file), 0);
    return (size_t)file.st_blocks * 512;
}

size_t count_mappings(void)
{
    int maps = open("/proc/self/maps", O_RDONLY);
    CHECK(maps >= 0 || errno == ESRCH || errno == EACCES); /* if the first thread has ended */
    size_t count = 0;
    char text[4096];
    for (ssize_t got; (got = read(maps, text, sizeof text)) > 0;)
        while (got > 0)
            count += text[--got] == '\n';
    close(maps);
    return count;
}

size_t count_descriptors(void)
{
    size_t count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void *stand_by(void *barrier)
{
    pthread_barrier_wait(barrier);
    for (;;)
        pause();
    return NULL;
}

void start_bystander(void)
{
    static pthread_barrier_t started;
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 2);
    CHECK_EQUAL(pthread_create(&thread, NULL, stand_by, &started), 0);
    pthread_detach(thread);
    pthread_barrier_wait(&started);
}

void expect_success(pid_t child)
{
    int status = -1;
    CHECK(child > 0);
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

void in_child(void (*child)(void))
{
    pid_t id = fork();
    if (id == 0) {
        child();
        _exit(0);
    }
    expect_success(id);
}

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define REFUSE_IF(test, value, cause) \
    BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | (cause))
#define LOW_HALF (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0)

/* No PROCMAP_QUERY, and neither MADV_POPULATE_WRITE nor MADV_COLLAPSE. */
static void act_as_old_kernel(void)
{
    struct sock_filter rules[] = {
        LOAD(offsetof(struct seccomp_data, nr)),
        REFUSE_IF(BPF_JEQ, SYS_ioctl, ENOTTY),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        LOAD(offsetof(struct seccomp_data, args[2]) + LOW_HALF),
        REFUSE_IF(BPF_JGE, MADV_POPULATE_WRITE, EINVAL),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        skip("seccomp filters are not allowed here");
}

int main(int count, char **arguments)
{
    CHECK(count > 1);
    if (count > 2 && strcmp(arguments[2], "old-kernel") == 0)
        act_as_old_kernel();
    CHECK(pool_descriptor() >= 0);
    for (size_t i = 0; i < case_count; i++) {
        if (strcmp(arguments[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    FAIL("there is no case %s", arguments[1]);
}
