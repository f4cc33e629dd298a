/* The rows of the table of call sites. Addresses that stand for the same line share a row. */
#ifndef FARSIDE_INSPECT_PROFILE_ROWS_H
#define FARSIDE_INSPECT_PROFILE_ROWS_H

#include "inspect/profile/report.h"

/* Zero is its first state. */
struct rows {
    void *by_address, *by_words; /* trees */
    struct listed_row *newest;
    size_t count;
};

/* The row lasts until rows_free. */
struct site_row *rows_find(struct rows *rows, const char *call, const char *path, uint64_t offset);
/* Copies of all, the costliest first, in an array to be freed. */
struct site_row *rows_sort(const struct rows *rows);
void rows_free(struct rows *rows);

#endif
