/* A packed run gives back its messages, and one that is cut short or has a wrong size gives only
 * those that lie wholly before the flaw. */
#include "support/check.h"
#include "transport/run.h"

enum { HEAD = 8 };

static uint64_t heads[MOST_PACKED], packed[MAX_PACKED_RUN / sizeof(uint64_t)];
static char body[MAX_MESSAGE];
static struct split_message run[MOST_PACKED];

static int count_unpacked(size_t length)
{
    size_t offset = 0;
    size_t size;
    int count = 0;
    for (const char *message; (message = run_unpack(packed, length, &offset, &size)); count++) {
        CHECK(count < MOST_PACKED && (uintptr_t)message % 8 == 0);
        CHECK(message + size <= (const char *)packed + length);
        CHECK_EQUAL(size, HEAD + run[count].body_size);
        CHECK(memcmp(message, &heads[count], HEAD) == 0);
        CHECK(memcmp(message + HEAD, body + count, size - HEAD) == 0);
    }
    return count;
}

int main(void)
{
    static const size_t sizes[MOST_PACKED] = {MAX_MESSAGE - HEAD, 0, 1, 4099, MAX_MESSAGE - HEAD};
    for (size_t i = 0; i < sizeof body; i++)
        body[i] = (char)(i % 251);
    for (int i = 0; i < MOST_PACKED; i++) {
        heads[i] = UINT64_MAX - (uint64_t)i;
        run[i] = (struct split_message){&heads[i], body + i, HEAD, sizes[i]};
    }
    CHECK_EQUAL(run_size(run, 1), 0);
    CHECK_EQUAL(run_size(run + 1, 3), 0); /* it would pass for a single message */

    size_t length = run_size(run, MOST_PACKED);
    run_pack(packed, run, MOST_PACKED);
    CHECK_EQUAL(count_unpacked(length), MOST_PACKED);
    for (int whole = 2; whole <= MOST_PACKED; whole++)
        for (size_t cut = 1; cut <= 16; cut++)
            CHECK_EQUAL(count_unpacked(run_size(run, whole) - cut), whole - 1);

    static const uint64_t wrong[] = {MAX_MESSAGE + 1, UINT64_MAX - 7, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        packed[run_size(run, 2) / sizeof *packed] = wrong[i];
        CHECK_EQUAL(count_unpacked(length), 2);
    }
    return 0;
}
