/* Finding a site's row. Naming an address is slow, so each is named only once. */
#include "inspect/profile/rows.h"

#include "base/allocate.h"
#include "inspect/source/site.h"
#include <search.h>

struct key {
    const char *call, *text;
    uint64_t offset;
};

/* In the tree by address `row` is unused, and `words` is the entry in the other tree. */
struct listed_row {
    struct key key;
    struct listed_row *words, *older;
    struct site_row row;
    char strings[];
};

static int compare_keys(const void *left, const void *right)
{
    const struct key *a = left;
    const struct key *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    int order = strcmp(a->call, b->call);
    return order ? order : strcmp(a->text, b->text);
}

static struct listed_row *find_or_add(void **tree, struct key key, bool *is_new)
{
    void *node = tfind(&key, tree, compare_keys);
    *is_new = !node;
    if (node)
        return *(struct listed_row **)node;
    size_t call_size = strlen(key.call) + 1;
    size_t text_size = strlen(key.text) + 1;
    struct listed_row *entry = allocate_or_wait(sizeof *entry + call_size + text_size);
    key.call = memcpy(entry->strings, key.call, call_size);
    key.text = memcpy(entry->strings + call_size, key.text, text_size);
    entry->key = key;
    entry->row = (struct site_row){key.call, key.text, {0}};
    while (!tsearch(entry, tree, compare_keys))
        free(allocate_or_wait(sizeof *entry));
    return entry;
}

struct site_row *rows_find(struct rows *rows, const char *call, const char *path, uint64_t offset)
{
    bool is_new;
    struct listed_row *entry =
        find_or_add(&rows->by_address, (struct key){call, path, offset}, &is_new);
    if (!is_new)
        return &entry->words->row;
    char place[SITE_TEXT_SIZE];
    site_describe_place(path, offset, call, place);
    entry->words = find_or_add(&rows->by_words, (struct key){call, place, 0}, &is_new);
    if (is_new) {
        entry->words->older = rows->newest;
        rows->newest = entry->words;
        rows->count++;
    }
    return &entry->words->row;
}

static int compare_costs(const void *left, const void *right)
{
    uint64_t a = ((const struct site_row *)left)->cost.ns;
    uint64_t b = ((const struct site_row *)right)->cost.ns;
    return (a < b) - (a > b);
}

struct site_row *rows_sort(const struct rows *rows)
{
    struct site_row *sorted = allocate_or_wait((rows->count + 1) * sizeof *sorted);
    size_t count = 0;
    for (const struct listed_row *entry = rows->newest; entry; entry = entry->older)
        sorted[count++] = entry->row;
    qsort(sorted, count, sizeof *sorted, compare_costs);
    return sorted;
}

void rows_free(struct rows *rows)
{
    tdestroy(rows->by_address, free);
    tdestroy(rows->by_words, free);
}
