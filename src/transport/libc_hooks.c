/* Reading the first instructions of libc's munmap. */
#include "transport/libc_hooks.h"

#include "base/hash.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { HOOK_WORDS = 4 }; /* enough for a hook's jump on any architecture */

static const char *code; /* NULL if libc is linked statically */

/* The name munmap may stand for an interposer, such as a sanitizer's. */
static void find_code(void)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    code = libc ? dlsym(libc, "munmap") : NULL;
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
    Dl_info libc;
    uint64_t words[HOOK_WORDS];
    int file = has_code() && dladdr(code, &libc) ? open(libc.dli_fname, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return true;
    /* In glibc, code has the same offset in the file as in memory. */
    ssize_t size = pread(file, words, sizeof words, code - (const char *)libc.dli_fbase);
    close(file);
    return size != sizeof words || memcmp(words, code, sizeof words) != 0;
}
