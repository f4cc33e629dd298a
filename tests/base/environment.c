/* Changes to the environment leave the list that another thread may be reading as it was. */
#include "base/environment.h"

#include "base/text.h"
#include "support/check.h"

static bool has_value(const char *name, const char *value)
{
    const char *found = getenv(name);
    return found && strcmp(found, value) == 0;
}

static char **change_and_restore(void)
{
    struct environment *saved = environment_save();
    CHECK(saved);
    CHECK(environment_set_default("TEST_A=default") && has_value("TEST_A", "user"));
    CHECK(environment_set_default("TEST_=default") && has_value("TEST_", "default"));
    CHECK(environment_set("TEST_A=new") && has_value("TEST_A", "new"));
    CHECK(environment_unset("TEST_A") && !getenv("TEST_A") && has_value("TEST_AB", "user"));
    char **changed = environ;
    environment_restore(saved);
    CHECK(has_value("TEST_A", "user") && !getenv("TEST_"));
    return changed;
}

static void test_old_list_stays(void)
{
    char **read = environ;
    size_t size = (count_strings(read) + 1) * sizeof *read;
    char **before = malloc(size);
    CHECK(before);
    memcpy(before, read, size);
    char **changed = change_and_restore();
    CHECK(memcmp(read, before, size) == 0 && memcmp(environ, before, size) == 0);
    CHECK(change_and_restore() == changed);
    free(before);
}

static void test_libraries_are_undone(void)
{
    struct environment *saved = environment_save();
    setenv("TEST_A", "library", 1);
    setenv("TEST_C", "library", 1);
    unsetenv("TEST_AB");
    environment_restore(saved);
    CHECK(has_value("TEST_A", "user") && has_value("TEST_AB", "user") && !getenv("TEST_C"));
}

int main(void)
{
    setenv("TEST_A", "user", 1);
    setenv("TEST_AB", "user", 1);
    test_old_list_stays();
    test_libraries_are_undone();
    clearenv();
    CHECK(environment_unset("TEST_A") && environment_set_default("TEST_A=default"));
    CHECK(has_value("TEST_A", "default") && count_strings(environ) == 1);
    return 0;
}
