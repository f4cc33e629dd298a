/* The processes of a node keep a sum of what they have been charged and have not touched. Pages
 * are touched without the library's knowledge, so that sum may be too high, and before a refusal
 * each pool is examined. For that a process writes its charge at offset zero of its pool, where no
 * address maps. */
#include "memory/commit.h"

#include "base/error.h"
#include "memory/backing.h"
#include "memory/budget.h"
#include <search.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

/* Finding the free memory reads several files, so each check grants credit for later charges: at
 * most MOST_CREDIT, and at most 1/CREDIT_DIVISOR of this process's share of the free memory. */
#define MOST_CREDIT (256 * MIB)
enum { CREDIT_DIVISOR = 16 };
/* Page tables and the kernel's records take at most this fraction more. */
enum { OVERHEAD_DIVISOR = 128 };

static struct link accounts = {&accounts, &accounts};
static size_t charged, credit, full_credit;
static size_t reported; /* this process's part of the sum in each account */

static struct commit_account *account_of(struct link *link)
{
    return CONTAINER_OF(link, struct commit_account, link);
}

static size_t untouched(int descriptor, size_t charge)
{
    return charge - min_size(charge, backing_resident(descriptor));
}

static void publish(size_t charge)
{
    struct rlimit limit;
    int file = backing_descriptor();
    charged = charge;
    if (file_limit_lift(&limit)) {
        /* If this fails, the neighbours only count too little. */
        ssize_t written = pwrite(file, &charged, sizeof charged, 0);
        (void)written;
        file_limit_restore(&limit);
    }
    size_t now = untouched(file, charge);
    /* Sequentially consistent, with the load in estimate_others; see charge_if_room. */
    LIST_EACH (link, &accounts)
        atomic_fetch_add(account_of(link)->untouched, now - reported);
    reported = now;
}

/* A neighbour in two jobs counts twice. */
static size_t estimate_others(size_t *processes)
{
    size_t sum = 0;
    LIST_EACH (link, &accounts) {
        sum += atomic_load(account_of(link)->untouched) - reported;
        *processes += (size_t)account_of(link)->pools->count - 1;
    }
    return sum;
}

struct census {
    size_t sum;
    void *inodes; /* a tsearch tree of the pools that have been counted */
};

static int compare_inodes(const void *left, const void *right)
{
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

static void keep_inode(void *inode)
{
    (void)inode;
}

static int count_pool(int descriptor, void *argument)
{
    struct census *census = argument;
    struct stat file;
    size_t charge;
    if (fstat(descriptor, &file) != 0 || backing_is(file.st_dev, file.st_ino) ||
        tfind(pointer_to(file.st_ino), &census->inodes, compare_inodes))
        return FAR_OK;
    tsearch(pointer_to(file.st_ino), &census->inodes, compare_inodes);
    if (pread(descriptor, &charge, sizeof charge, 0) == sizeof charge)
        census->sum += untouched(descriptor, charge);
    return FAR_OK;
}

static size_t examine_others(size_t estimate)
{
    struct census census = {0};
    LIST_EACH (link, &accounts) {
        struct fd_table *pools = account_of(link)->pools;
        if (fd_table_use(pools, 0, pools->count, count_pool, &census) != FAR_OK) {
            census.sum = estimate;
            break;
        }
    }
    tdestroy(census.inodes, keep_inode);
    return census.sum;
}

static size_t room_after(size_t owed, size_t size, size_t left)
{
    return left - min_size(left, owed + (owed + size) / OVERHEAD_DIVISOR);
}

/* `before` is what this process was charged before it asked for these `size` bytes. */
static int check_room(size_t size, size_t before, size_t left)
{
    size_t processes = 1;
    size_t own = untouched(backing_descriptor(), before);
    size_t others = estimate_others(&processes);
    if (size > room_after(own + others, size, left))
        others = examine_others(others);
    left = room_after(own + others, size, left);
    if (size > left)
        return fail(FAR_ERR_MEMORY,
                    "cannot allocate %zu bytes: the node or its cgroup has %zu left, after the %zu "
                    "that the job has allocated there and not yet touched",
                    size, left, own + others);
    credit = full_credit = min_size((left - size) / processes / CREDIT_DIVISOR, MOST_CREDIT);
    return FAR_OK;
}

/* The first check keeps a request that cannot succeed from making a neighbour's fail. The second
 * comes after publishing the charge, so that if two processes ask at once, at least one sees the
 * other's charge. */
static int charge_if_room(size_t size)
{
    size_t before = charged;
    /* Read first, so that a page which is touched meanwhile is not counted twice. */
    size_t left = budget_memory_left();
    TRY(check_room(size, before, left));
    publish(before + size);
    int status = check_room(size, before, left);
    if (status < 0)
        publish(before);
    return status;
}

int commit_charge(size_t size, bool may_refuse)
{
    int status = FAR_OK;
    backing_lock();
    if (may_refuse && size > credit) {
        status = charge_if_room(size);
    } else {
        credit -= min_size(credit, size);
        publish(charged + size);
    }
    backing_unlock();
    return status;
}

void commit_uncharge(size_t size)
{
    backing_lock();
    publish(charged - size);
    credit = min_size(credit + size, full_credit);
    backing_unlock();
}

void commit_open_account(struct commit_account *account)
{
    backing_lock();
    list_append(&accounts, &account->link);
    atomic_fetch_add(account->untouched, reported);
    credit = full_credit = 0; /* the credit was computed for fewer processes */
    backing_unlock();
}

void commit_close_account(struct commit_account *account)
{
    backing_lock();
    if (!list_is_empty(&account->link))
        atomic_fetch_sub(account->untouched, reported);
    list_remove(&account->link);
    backing_unlock();
}

bool commit_has_neighbours(void)
{
    LIST_EACH (link, &accounts)
        if (account_of(link)->pools->count > 1)
            return true;
    return false;
}

void commit_reset_in_child(void)
{
    charged = credit = full_credit = reported = 0;
    LIST_EACH (link, &accounts)
        list_remove(link);
}
