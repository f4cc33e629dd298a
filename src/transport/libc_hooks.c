/* Reading the first instructions of libc's munmap. */
#include "transport/libc_hooks.h"

#include "base/hash.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { HOOK_WORDS = 4 }; /* enough for a hook's jump on any architecture */

static const char *code;             /* NULL if libc is linked statically */
static uint64_t in_file[HOOK_WORDS]; /* zeros, which match no code, if the file cannot be read */

/* The name munmap may stand for an interposer, such as a sanitizer's. */
static void find_code(void)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    code = libc ? dlsym(libc, "munmap") : NULL;
    Dl_info object;
    int file = code && dladdr(code, &object) ? open(object.dli_fname, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    /* In glibc, code has the same offset in the file as in memory. */
    if (pread(file, in_file, sizeof in_file, code - (const char *)object.dli_fbase) < 0)
        memset(in_file, 0, sizeof in_file);
    close(file);
}

static bool has_code(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_code);
    return code != NULL;
}

uint64_t libc_hooks_hash(void)
{
    uint64_t words[HOOK_WORDS] = {0};
    if (has_code())
        memcpy(words, code, sizeof words);
    uint64_t hash = 0;
    for (int i = 0; i < HOOK_WORDS; i++)
        hash = hash_add(hash, words[i]);
    return hash | 1;
}

bool libc_is_hooked(void)
{
    return !has_code() || memcmp(in_file, code, sizeof in_file) != 0;
}
