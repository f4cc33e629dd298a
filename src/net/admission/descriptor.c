/* A descriptor as bytes. Numbers are in network byte order. Every version must be whole words of 8
 * bytes, start with the magic and the version, and end with the checksum of the words before it. */
#include "net/admission/descriptor.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/host.h"
#include <endian.h>
#include <string.h>

enum { VERSION = 1, PORT_BITS = 16, WORD = sizeof(uint64_t) };

static const char magic[4] = {'F', 'A', 'R', 'D'};

struct layout {
    char magic[4];
    uint8_t version, ip_version;
    uint16_t port;
    uint8_t address[16]; /* an IPv4 address is followed by zeros */
    uint64_t host_and_loopback_port;
    uint64_t listener;
    uint8_t key[DESCRIPTOR_KEY_SIZE];
    uint64_t checksum;
};

_Static_assert(sizeof(struct layout) == DESCRIPTOR_SIZE, "the layout has no padding");
_Static_assert((int)DESCRIPTOR_SIZE <= (int)FAR_MAX_DESCRIPTOR, "callers have room for it");

int descriptor_find_host(uint64_t *host)
{
    uint64_t machine;
    TRY(identify_machine(&machine));
    *host = identify_host(machine) >> PORT_BITS;
    return FAR_OK;
}

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, WORD);
    return be64toh(word);
}

/* Each step of the hash is a bijection, so damage within one word always shows. */
static uint64_t checksum_of(const uint8_t *bytes, size_t size)
{
    uint64_t sum = 0;
    for (size_t at = 0; at < size - WORD; at += WORD)
        sum = hash_add(sum, word_at(bytes + at));
    return sum;
}

void descriptor_write(const struct descriptor *descriptor, uint8_t bytes[DESCRIPTOR_SIZE])
{
    const union ip_address *address = &descriptor->address;
    bool is_v4 = address->any.sa_family == AF_INET;
    struct layout layout = {.version = VERSION,
                            .ip_version = is_v4 ? 4 : 6,
                            .port = is_v4 ? address->v4.sin_port : address->v6.sin6_port,
                            .host_and_loopback_port = htobe64(descriptor->host << PORT_BITS |
                                                              ntohs(descriptor->loopback_port)),
                            .listener = htobe64(descriptor->listener)};
    memcpy(layout.magic, magic, sizeof magic);
    if (is_v4)
        memcpy(layout.address, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    else
        memcpy(layout.address, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    memcpy(layout.key, descriptor->key, sizeof layout.key);
    layout.checksum = htobe64(checksum_of((const uint8_t *)&layout, sizeof layout));
    memcpy(bytes, &layout, sizeof layout);
}

static int refuse_as_damaged(const char *how)
{
    return fail(FAR_ERR_DESCRIPTOR, "the descriptor is damaged: %s", how);
}

static void decode(const struct layout *layout, struct descriptor *descriptor)
{
    union ip_address *address = &descriptor->address;
    memset(descriptor, 0, sizeof *descriptor);
    if (layout->ip_version == 4) {
        address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = layout->port};
        memcpy(&address->v4.sin_addr, layout->address, sizeof address->v4.sin_addr);
    } else {
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = layout->port};
        memcpy(&address->v6.sin6_addr, layout->address, sizeof address->v6.sin6_addr);
    }
    descriptor->host = be64toh(layout->host_and_loopback_port) >> PORT_BITS;
    descriptor->loopback_port = htons((uint16_t)be64toh(layout->host_and_loopback_port));
    descriptor->listener = be64toh(layout->listener);
    memcpy(descriptor->key, layout->key, sizeof layout->key);
}

int descriptor_read(const uint8_t *bytes, size_t size, struct descriptor *descriptor)
{
    if (size < sizeof magic || memcmp(bytes, magic, sizeof magic) != 0)
        return refuse_as_damaged("it does not begin as one does");
    if (size < (size_t)2 * WORD || size > FAR_MAX_DESCRIPTOR || size % WORD != 0 ||
        checksum_of(bytes, size) != word_at(bytes + size - WORD))
        return refuse_as_damaged("its length or its checksum is wrong");
    int version = bytes[offsetof(struct layout, version)];
    if (version != VERSION)
        return fail(FAR_ERR_DESCRIPTOR, "the descriptor has version %d, and this Farside reads %d",
                    version, VERSION);
    if (size != DESCRIPTOR_SIZE)
        return refuse_as_damaged("its length is wrong");
    struct layout layout;
    uint8_t again[DESCRIPTOR_SIZE];
    memcpy(&layout, bytes, sizeof layout);
    decode(&layout, descriptor);
    descriptor_write(descriptor, again);
    return memcmp(again, bytes, sizeof again) == 0 ? FAR_OK
                                                   : refuse_as_damaged("its address is invalid");
}
