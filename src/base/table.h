/* A table that gives objects small numbers by which peers can name them. Look-ups take no lock. */
#ifndef FARSIDE_BASE_TABLE_H
#define FARSIDE_BASE_TABLE_H

#include "base/compiler.h"
#include <pthread.h>
#include <stdatomic.h>

enum { TABLE_PAGE = 1024 };

struct table_page {
    void *_Atomic slots[TABLE_PAGE];
};

struct table {
    pthread_mutex_t lock;
    const char *what; /* "regions": for messages */
    uint32_t limit, lowest_free;
    struct table_page *_Atomic pages[];
};

int table_create(const char *what, uint32_t limit, struct table **table);
void table_destroy(struct table *table);
/* Gives the object the lowest free id from `lowest` on. */
int table_insert_from(struct table *table, void *object, uint32_t lowest, uint32_t *id);

static inline int table_insert(struct table *table, void *object, uint32_t *id)
{
    return table_insert_from(table, object, 0, id);
}

void table_remove(struct table *table, uint32_t id);

/* Returns NULL if no object has this id. Acquire pairs with table_insert_from's release. */
static inline void *table_find(struct table *table, uint32_t id)
{
    if (id >= table->limit)
        return NULL;
    struct table_page *page =
        atomic_load_explicit(&table->pages[id / TABLE_PAGE], memory_order_acquire);
    return page ? atomic_load_explicit(&page->slots[id % TABLE_PAGE], memory_order_acquire) : NULL;
}

#endif
