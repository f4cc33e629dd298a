/* The keys that an origin holds to pieces of other members' memory. A key is fetched on first use,
 * and kept until its owner recalls it or the region ends. */
#ifndef FARSIDE_RMA_ORIGIN_KEYS_H
#define FARSIDE_RMA_ORIGIN_KEYS_H

#include "core/region.h"
#include "net/card.h"

struct held_key {
    struct piece_name name;
    far_region *region;
    int users;        /* the region's `keys_lock` guards this and the next */
    bool is_recalled; /* it has left the tree, and its last user returns it */
    uint64_t base;    /* the address of the region's offset zero at the target */
    uint64_t address, key_size;
    size_t rails; /* zero if the target could not register the piece */
    char key[];   /* one of `key_size` for each rail */
};

/* Returns NULL if no key for this offset is here. Otherwise the key is valid until key_release. */
struct held_key *key_acquire(far_region *region, int rank, size_t offset);
void key_release(struct held_key *key);
/* If so, all these bytes are exposed, since memory leaves a region only after a recall. */
bool keys_cover(far_region *region, int rank, size_t offset, size_t size);

/* Asks through `port` for the keys to the start of a range. They arrive before the reply to any
 * later batch through that port. Returns a ticket for keys_have_come. */
uint32_t keys_request(far_region *region, int rank, uint16_t port, struct range offsets);
bool keys_have_come(const far_job *job, int process, uint32_t ticket);

/* For the progressing thread. */
void keys_take(far_job *job, const struct message *message, size_t size);
void keys_take_recall(far_job *job, const struct message *message, size_t size);

void keys_free(far_region *region);

#endif
