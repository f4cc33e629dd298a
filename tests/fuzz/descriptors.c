/* The input is a descriptor. It is refused by name, or else it is the one spelling of what it says.
 */
#include "base/hash.h"
#include "fuzz.h"
#include "net/admission/descriptor.h"
#include <endian.h>
#include <farside.h>

static void check(uint8_t *bytes, size_t size)
{
    struct descriptor descriptor;
    uint8_t again[DESCRIPTOR_SIZE];
    int status = descriptor_read(bytes, size, &descriptor);
    if (status != FAR_OK) {
        EXPECT(status == FAR_ERR_DESCRIPTOR &&
               (strstr(far_error_message(), "damaged") || strstr(far_error_message(), "version")));
        return;
    }
    descriptor_write(&descriptor, again);
    EXPECT(size == sizeof again && memcmp(again, bytes, size) == 0);
    bytes[descriptor.key[0] % size] ^= descriptor.key[1] | 1;
    EXPECT(descriptor_read(bytes, size, &descriptor) == FAR_ERR_DESCRIPTOR);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t sum = 0;
    uint64_t word;
    uint8_t *bytes = malloc(size + sizeof sum);
    EXPECT(bytes);
    check(memcpy(bytes + sizeof sum, data, size), size);
    /* No mutation would get past the checksum, so the input is also tried with the right one. */
    for (size_t at = 0; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        sum = hash_add(sum, be64toh(word));
    }
    memcpy(mempcpy(bytes, data, size), &(uint64_t){htobe64(sum)}, sizeof sum);
    check(bytes, size + sizeof sum);
    free(bytes);
    return 0;
}
