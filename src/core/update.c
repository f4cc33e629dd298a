/* Updates under a target's lock, which may be of any width and are vectorised. */
#include "core/update.h"

enum { PIECE = 2048 };

/* Signals are waited for with no lock, so a word changes in one store, which publishes. */
static void store(char *element, const char *value, size_t size)
{
    uint64_t word;
    if (size == sizeof word && (uintptr_t)element % sizeof word == 0) {
        memcpy(&word, value, sizeof word);
        __atomic_store_n((uint64_t *)(void *)element, word, __ATOMIC_RELEASE);
    } else {
        copy_bytes(element, value, size);
    }
}

static void update_one(char *element, const struct update *update, size_t size)
{
    char before[LARGEST_ELEMENT];
    char after[LARGEST_ELEMENT] = {0};
    copy_bytes(before, element, size);
    if (update->expected ? memcmp(before, update->expected, size) == 0
                         : update->op == FAR_REPLACE) {
        store(element, update->operands, size);
    } else if (!update->expected && update->op != FAR_READ) {
        combine(after, before, update->operands, 1, update->type, update->op);
        store(element, after, size);
    }
    if (update->old)
        copy_bytes(update->old, before, size);
}

void update_locked(char *elements, const struct update *update, size_t size)
{
    size_t each = element_size(update->type);
    if (size == each) {
        update_one(elements, update, size);
    } else if (update->op == FAR_READ) {
        if (update->old)
            copy_bytes(update->old, elements, size);
    } else if (!update->old) {
        combine(elements, elements, update->operands, size / each, update->type, update->op);
    } else {
        for (size_t at = 0; at < size; at += PIECE) {
            char before[PIECE];
            size_t part = min_size(PIECE, size - at);
            memcpy(before, elements + at, part);
            combine(elements + at, before, update->operands + at, part / each, update->type,
                    update->op);
            memcpy(update->old + at, before, part);
        }
    }
}
