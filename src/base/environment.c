/* Every list that has been `environ` is kept, since a thread may still be reading it. An equal one
 * is used again, so that repeated changes take no more memory. */
#include "base/environment.h"

#include "base/text.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct environment {
    struct environment *next;
    char *entries[];
};

static struct environment *_Atomic kept;

/* Only `one` may be NULL. */
static bool are_equal(char *const *one, char *const *other)
{
    for (; one && *one && *one == *other; one++)
        other++;
    return !*other && (!one || !*one);
}

static bool have_one_name(const char *entry, const char *other)
{
    size_t length = strcspn(other, "=");
    return strncmp(entry, other, length) == 0 && entry[length] == '=';
}

/* Both `first` and `left_out` may be NULL. */
static struct environment *copy(const char *first, const char *left_out)
{
    char *const *list = environ;
    size_t count = count_strings(list);
    struct environment *made = calloc(1, sizeof *made + (count + 2) * sizeof *list);
    if (!made)
        return NULL;
    char **end = made->entries;
    if (first)
        *end++ = (char *)first;
    for (size_t i = 0; i < count && list[i]; i++)
        if (!left_out || !have_one_name(list[i], left_out))
            *end++ = list[i];
    return made;
}

static struct environment *keep(struct environment *made)
{
    for (struct environment *old = kept; old; old = old->next)
        if (are_equal(old->entries, made->entries)) {
            free(made);
            return old;
        }
    made->next = kept;
    while (!atomic_compare_exchange_weak(&kept, &made->next, made))
        continue;
    return made;
}

static bool install(struct environment *made)
{
    if (!made)
        return false;
    if (are_equal(environ, made->entries))
        free(made);
    else /* Release: getenv's loads of the entries depend on its load of this pointer. */
        __atomic_store_n(&environ, keep(made)->entries, __ATOMIC_RELEASE);
    return true;
}

bool environment_set(const char *entry)
{
    return install(copy(entry, entry));
}

bool environment_set_default(const char *entry)
{
    for (char *const *other = environ; other && *other; other++)
        if (have_one_name(*other, entry))
            return true;
    return environment_set(entry);
}

bool environment_unset(const char *name)
{
    return install(copy(NULL, name));
}

struct environment *environment_save(void)
{
    return copy(NULL, NULL);
}

void environment_restore(struct environment *saved)
{
    (void)install(saved);
}
