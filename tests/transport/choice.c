/* choice OUTCOME [WORDS ...]: two nodes join by that module, and load no module needlessly; or both
 * are "refused" with a message that has all the words. A word 0:NAME=VALUE sets a variable in that
 * process alone. */
#include "support/sockets.h"
#include "support/troupe.h"

#include <link.h>
#include <string.h>

static char **words;

static int has_suffix(struct dl_phdr_info *library, size_t size, void *suffix)
{
    (void)size;
    const char *found = strstr(library->dlpi_name, suffix);
    return found && strcmp(found, suffix) == 0;
}

static bool is_setting(const char *word)
{
    return word[0] && word[1] == ':';
}

static void expect_refusal(void)
{
    union address address;
    CHECK(try_join() != FAR_OK && !job);
    for (char **word = words + 1; *word; word++)
        if (!is_setting(*word) && !strstr(far_error_message(), *word))
            FAIL("process %d does not say \"%s\", but: %s", rank, *word, far_error_message());
    for (int descriptor = 0; descriptor < HIGHEST_DESCRIPTOR; descriptor++)
        CHECK(!is_listener(descriptor, &address));
}

static void member(void)
{
    for (char **word = words + 1; *word; word++)
        if (is_setting(*word) && **word - '0' == rank)
            putenv(*word + 2);
    if (strcmp(*words, "refused") == 0) {
        expect_refusal();
        return;
    }
    int sum;
    join();
    CHECK_OK(far_reduce(world, &sum, &(int){rank + 1}, 1, FAR_INT32, FAR_SUM));
    CHECK_EQUAL(sum, 3);
    CHECK_EQUAL(dl_iterate_phdr(has_suffix, (char[]){"/ucx.so"}), strcmp(*words, "ucx") == 0);
    CHECK_EQUAL(dl_iterate_phdr(has_suffix, (char[]){"/tcp.so"}), strcmp(*words, "tcp") == 0);
    if (strcmp(*words, "ucx") != 0)
        CHECK_EQUAL(dl_iterate_phdr(has_suffix, (char[]){"/ofi.so"}), strcmp(*words, "ofi") == 0);
    leave();
}

int main(int count, char **arguments)
{
    CHECK(count > 1);
    words = arguments + 1;
    setenv("FARSIDE_NODE_SIZE", strcmp(*words, "none") == 0 ? "2" : "1", 1);
    troupe_run(2, member, NOBODY);
    return 0;
}
