/* A fence gathers the values that have been put, each behind the process whose it is. */
#include "boot/leaders.h"

#include "base/allocate.h"
#include "base/sparse.h"

struct value {
    int32_t process;
    uint32_t size;
    uint64_t bytes[];
};

static const struct leaders *host;
static struct value *own;
static void *gathered;
static struct sparse by_process; /* pointers into `gathered` */

static size_t room_for(size_t size)
{
    return sizeof(struct value) + round_up(size, sizeof(uint64_t));
}

static uint64_t name(void)
{
    return host->name;
}

static int put_for(int process, const void *bytes, size_t size)
{
    own = allocate_zeroed(room_for(size));
    *own = (struct value){.process = process, .size = (uint32_t)size};
    memcpy(own->bytes, bytes, size);
    return FAR_OK;
}

static void forget_values(void)
{
    sparse_free(&by_process);
    free(gathered);
    gathered = NULL;
}

static int fence(void)
{
    size_t total = 0;
    forget_values();
    int result = host->gather(own, own ? room_for(own->size) : 0, &gathered, &total);
    free(own);
    own = NULL;
    if (result != 0)
        return fail(FAR_ERR_SYSTEM, "the gather among the nodes' leaders returned %d", result);
    for (size_t at = 0; at < total;) {
        const struct value *value = (const void *)((char *)gathered + at);
        *(const void **)sparse_get(&by_process, value->process, allocate_or_wait) = value;
        at += room_for(value->size);
    }
    return FAR_OK;
}

static int get(int process, void **bytes, size_t *size)
{
    const struct value *value = sparse_find_pointer(&by_process, process);
    if (!value)
        return fail(FAR_ERR_PEER, "no node has reported on process %d", process);
    *bytes = memcpy(allocate_or_wait(value->size), value->bytes, *size = value->size);
    return FAR_OK;
}

const struct boot_store *leaders_open(const struct leaders *leaders, int processes)
{
    static const struct boot_store store = {
        .name = name, .put_for = put_for, .fence = fence, .get = get};
    host = leaders;
    sparse_init(&by_process, processes, sizeof(void *));
    return &store;
}

void leaders_close(void)
{
    forget_values();
    host = NULL;
}
