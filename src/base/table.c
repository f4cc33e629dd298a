/* Assigning and releasing the ids of a table. */
#include "base/table.h"

#include "base/error.h"
#include <stdlib.h>

static size_t page_count(uint32_t limit)
{
    return round_up(limit, TABLE_PAGE) / TABLE_PAGE;
}

int table_create(const char *what, uint32_t limit, struct table **table)
{
    struct table *made = calloc(1, sizeof *made + page_count(limit) * sizeof(void *));
    if (!made)
        return fail(FAR_ERR_MEMORY, "out of memory for the table of %s", what);
    pthread_mutex_init(&made->lock, NULL);
    made->what = what;
    made->limit = limit;
    *table = made;
    return FAR_OK;
}

void table_destroy(struct table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < page_count(table->limit); i++)
        free(atomic_load_explicit(&table->pages[i], memory_order_relaxed));
    pthread_mutex_destroy(&table->lock);
    free(table);
}

static int insert_locked(struct table *table, void *object, uint32_t lowest, uint32_t *id)
{
    uint32_t at = lowest > table->lowest_free ? lowest : table->lowest_free;
    while (table_find(table, at))
        at++;
    if (at >= table->limit)
        return fail(FAR_ERR_MEMORY, "a process can have at most %u %s in one job", table->limit,
                    table->what);
    struct table_page *page = atomic_load(&table->pages[at / TABLE_PAGE]);
    if (!page) {
        page = calloc(1, sizeof *page);
        if (!page)
            return fail(FAR_ERR_MEMORY, "out of memory for the table of %s", table->what);
        atomic_store_explicit(&table->pages[at / TABLE_PAGE], page, memory_order_release);
    }
    *id = at;
    atomic_store_explicit(&page->slots[at % TABLE_PAGE], object, memory_order_release);
    if (lowest <= table->lowest_free)
        table->lowest_free = at + 1;
    return FAR_OK;
}

int table_insert_from(struct table *table, void *object, uint32_t lowest, uint32_t *id)
{
    pthread_mutex_lock(&table->lock);
    int status = insert_locked(table, object, lowest, id);
    pthread_mutex_unlock(&table->lock);
    return status;
}

void table_remove(struct table *table, uint32_t id)
{
    pthread_mutex_lock(&table->lock);
    struct table_page *page = atomic_load(&table->pages[id / TABLE_PAGE]);
    atomic_store(&page->slots[id % TABLE_PAGE], NULL);
    if (id < table->lowest_free)
        table->lowest_free = id;
    pthread_mutex_unlock(&table->lock);
}
