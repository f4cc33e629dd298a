/* Checks the launcher's store with each size that is given. Each PE puts its rank more than that.
 */
#include "boot/boot.h"
#include "support/check.h"

static unsigned char byte_of(int pe, size_t size, size_t at)
{
    return (unsigned char)((size_t)pe * 31 + size + at * 7 + at / 256);
}

static void check(int status)
{
    if (status == FAR_OK)
        return;
    fprintf(stderr, "%s\n", far_error_message());
    exit(1);
}

static void gather(const struct boot *boot, size_t least)
{
    size_t size = least + (size_t)boot->rank;
    unsigned char *bytes = malloc(size);
    CHECK(bytes && boot->store);
    for (size_t at = 0; at < size; at++)
        bytes[at] = byte_of(boot->rank, size, at);
    uint64_t name = boot->store->name();
    check(boot->store->put(bytes, size));
    free(bytes);
    check(boot->store->fence());
    CHECK(boot->store->name() != name);
    for (int pe = 0; pe < boot->size; pe++) {
        if (pe == boot->rank)
            continue;
        check(boot->store->get(pe, (void **)&bytes, &size));
        CHECK_EQUAL(size, least + (size_t)pe);
        for (size_t at = 0; at < size; at++)
            CHECK_EQUAL(bytes[at], byte_of(pe, size, at));
        free(bytes);
    }
}

int main(int argc, char **argv)
{
    struct boot *boot;
    CHECK_OK(boot_from_launcher(&boot));
    for (int i = 1; i < argc; i++)
        gather(boot, strtoul(argv[i], NULL, 10));
    printf("%d of %d by %s\n", boot->rank, boot->size, boot->name);
    return 0;
}
