/* Reading and writing a window's info. */
#include "mpi/hints.h"

#include <stdlib.h>
#include <string.h>

static bool is_switch(const char *value)
{
    return strcmp(value, "true") == 0 || strcmp(value, "false") == 0;
}

static bool is_number(const char *value)
{
    return *value && strspn(value, "0123456789") == strlen(value);
}

static bool is_ops(const char *value)
{
    return strcmp(value, "same_op") == 0 || strcmp(value, "same_op_no_op") == 0;
}

static bool is_ordering(const char *value)
{
    if (strcmp(value, "none") == 0)
        return true;
    for (; strspn(value, "rw") == 1 && value[1] == 'a' && strspn(value + 2, "rw") == 1; value += 4)
        if (value[3] != ',')
            return value[3] == '\0';
    return false;
}

static const struct {
    const char *key;
    char fallback[HINT_SIZE];
    bool (*allows)(const char *value);
} known[HINT_COUNT] = {
    [HINT_NO_LOCKS] = {"no_locks", "false", is_switch},
    [HINT_ORDERING] = {"accumulate_ordering", "rar,raw,war,waw", is_ordering},
    [HINT_OPS] = {"accumulate_ops", "same_op_no_op", is_ops},
    [HINT_GRANULARITY] = {"mpi_accumulate_granularity", "0", is_number},
    [HINT_SAME_SIZE] = {"same_size", "false", is_switch},
    [HINT_SAME_UNIT] = {"same_disp_unit", "false", is_switch},
    [HINT_NONCONTIGUOUS] = {"alloc_shared_noncontig", "false", is_switch},
    [HINT_SINGLE_ELEMENTS] = {"acc_single_intrinsic", "false", is_switch},
    [HINT_SERVE] = {"farside_serve", "true", is_switch},
    [HINT_ADOPT] = {"farside_adopt", "auto", is_switch},
};

/* False if the key is not set, or if its value does not fit. */
static bool info_read(MPI_Info info, const char *key, char value[HINT_SIZE])
{
    int is_set = 0;
    if (info == MPI_INFO_NULL)
        return false;
#if MPI_VERSION >= 4
    int size = HINT_SIZE;
    return PMPI_Info_get_string(info, key, &size, value, &is_set) == MPI_SUCCESS && is_set &&
           size <= HINT_SIZE;
#else
    int length;
    return PMPI_Info_get_valuelen(info, key, &length, &is_set) == MPI_SUCCESS && is_set &&
           length < HINT_SIZE &&
           PMPI_Info_get(info, key, HINT_SIZE - 1, value, &is_set) == MPI_SUCCESS;
#endif
}

size_t info_alignment(MPI_Info info)
{
    char text[HINT_SIZE];
    bool is_set = info_read(info, "mpi_minimum_memory_alignment", text) && is_number(text);
    return is_set ? max_size(strtoull(text, NULL, 10), 1) : 1;
}

static int take(struct hints *hints, MPI_Info info, int count)
{
    int keys;
    if (info == MPI_INFO_NULL)
        return MPI_SUCCESS;
    if (PMPI_Info_get_nkeys(info, &keys) != MPI_SUCCESS)
        return refuse(MPI_ERR_INFO, "the info is not valid");
    for (int hint = 0; hint < count; hint++) {
        char value[HINT_SIZE] = "";
        if (info_read(info, known[hint].key, value) && known[hint].allows(value))
            memcpy(hints->values[hint], value, HINT_SIZE);
    }
    return MPI_SUCCESS;
}

int hints_read(struct hints *hints, MPI_Info info)
{
    for (int hint = 0; hint < HINT_COUNT; hint++)
        memcpy(hints->values[hint], known[hint].fallback, HINT_SIZE);
    return take(hints, info, HINT_COUNT);
}

int hints_update(struct hints *hints, MPI_Info info)
{
    return take(hints, info, HINT_SAME_SIZE);
}

int hints_write(const struct hints *hints, MPI_Info *info)
{
    REQUIRE(PMPI_Info_create(info));
    for (int hint = 0; hint < HINT_COUNT; hint++)
        REQUIRE(PMPI_Info_set(*info, known[hint].key, hints->values[hint]));
    /* A key of its own, because a host may echo those that it was given. */
    REQUIRE(PMPI_Info_set(*info, "farside_served", "true"));
    return PMPI_Info_set(*info, "mpi_memory_alloc_kinds", "mpi,system");
}

bool hint_is(const struct hints *hints, enum hint hint, const char *value)
{
    return strcmp(hints->values[hint], value) == 0;
}
