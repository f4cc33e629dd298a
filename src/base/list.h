/* A circular, doubly linked list whose links live inside its items. */
#ifndef FARSIDE_BASE_LIST_H
#define FARSIDE_BASE_LIST_H

#include "base/compiler.h"

struct link {
    struct link *next, *previous;
};

static inline void list_init(struct link *list)
{
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct link *list)
{
    return list->next == list;
}

static inline void list_append(struct link *list, struct link *item)
{
    item->next = list;
    item->previous = list->previous;
    list->previous->next = item;
    list->previous = item;
}

/* Leaves the item as an empty list, so that removing it again does nothing. */
static inline void list_remove(struct link *item)
{
    item->previous->next = item->next;
    item->next->previous = item->previous;
    list_init(item);
}

/* The body may remove `item`, and no other. */
#define LIST_EACH(item, list)                                                             \
    for (struct link *item = (list)->next, *item##_next = (item)->next; (item) != (list); \
         (item) = item##_next, item##_next = (item)->next)

#endif
