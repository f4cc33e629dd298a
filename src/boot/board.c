/* Operations on the board, the shared memory through which oshrun and its PEs communicate. */
#include "boot/board.h"

#include "base/error.h"
#include "base/sleep.h"
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* An area holds the size that each PE contributes to a round, and then a chunk from each. Every PE
 * reads all the sizes, so in the slots they would cost it a page for each other PE. */
#define AREA_BYTES_EACH (sizeof(uint64_t) + BOARD_CHUNK)

static size_t board_bytes(int size)
{
    return sizeof(struct board) + (size_t)size * (sizeof(struct slot) + 2 * AREA_BYTES_EACH);
}

static struct board *map_whole(int descriptor, int size)
{
    void *board = mmap(NULL, board_bytes(size), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return board == MAP_FAILED ? NULL : board;
}

int board_create(int size, struct board **board, int *descriptor)
{
    int file = memfd_create(BOARD_NAME, 0);
    if (file < 0)
        return fail_errno("cannot create the job's shared memory");
    *board = ftruncate(file, (off_t)board_bytes(size)) == 0 ? map_whole(file, size) : NULL;
    if (!*board) {
        int status = fail_errno("cannot map the job's shared memory");
        close(file);
        return status;
    }
    (*board)->magic = BOARD_MAGIC;
    (*board)->size = size;
    (*board)->first_ended = -1;
    *descriptor = file;
    return FAR_OK;
}

struct board *board_map(int descriptor)
{
    struct stat file;
    struct board head;
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode) ||
        pread(descriptor, &head, sizeof head, 0) != sizeof head || head.magic != BOARD_MAGIC ||
        head.size < 1 || head.size > BOARD_MOST_PES ||
        (size_t)file.st_size != board_bytes(head.size))
        return NULL;
    return map_whole(descriptor, head.size);
}

void board_unmap(struct board *board)
{
    munmap(board, board_bytes(board->size));
}

static struct flock lock_of(int pe)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = pe, .l_len = 1};
}

bool board_take_slot(struct board *board, int descriptor, int pe)
{
    struct slot *slot = &board->slots[pe];
    struct flock lock = lock_of(pe);
    /* An owner that died inside a job keeps its slot, or oshrun would miss the death. */
    if (slot->jobs > 0 || fcntl(descriptor, F_SETLK, &lock) != 0)
        return false;
    slot->owner = getpid();
    return true;
}

pid_t board_owner(int descriptor, int pe)
{
    struct flock lock = lock_of(pe);
    if (fcntl(descriptor, F_GETLK, &lock) != 0)
        return -1;
    if (lock.l_type == F_UNLCK)
        return 0;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

bool board_died_in_job(struct board *board, int descriptor, int pe)
{
    /* The second load of `jobs` rules out a PE that left its job and exited after the first
     * load. */
    return board->slots[pe].jobs > 0 && board_owner(descriptor, pe) == 0 &&
           board->slots[pe].jobs > 0;
}

static void announce_change(struct board *board)
{
    board->changes++;
    wake_sleepers(&board->changes);
}

static int check_all_present(struct board *board)
{
    int ended = board->first_ended;
    if (ended >= 0)
        return fail(FAR_ERR_PEER, "PE %d ended without joining the job", ended);
    if (board->ending)
        return fail(FAR_ERR_PEER, "the job is ending");
    return FAR_OK;
}

static int finish_round(struct board *board, uint32_t round)
{
    if (++board->arrivals == (uint32_t)board->size) {
        board->arrivals = 0;
        board->rounds++;
        announce_change(board);
    }
    for (;;) {
        uint32_t changes = board->changes;
        /* Load this before `rounds`, because a PE may finish the round and then exit. */
        bool broken = board->first_ended >= 0 || board->ending;
        if (board->rounds != round)
            return FAR_OK;
        if (broken)
            return check_all_present(board);
        sleep_on(&board->changes, changes, -1);
    }
}

/* Even and odd rounds use separate areas. Two suffice, because no PE can get two rounds ahead of
 * one that is still reading. */
static int gather_chunk(struct board *board, int pe, const char *mine, char *all, size_t size,
                        size_t offset)
{
    TRY(check_all_present(board));
    uint32_t round = board->rounds;
    size_t turn = round % 2;
    size_t count = (size_t)board->size;
    size_t chunk = min_size(size - offset, BOARD_CHUNK);
    uint64_t *sizes = (void *)((char *)&board->slots[count] + turn * count * AREA_BYTES_EACH);
    char *chunks = (char *)&sizes[count];
    sizes[pe] = size;
    if (chunk > 0)
        memcpy(chunks + (size_t)pe * chunk, mine + offset, chunk);
    TRY(finish_round(board, round));
    for (size_t other = 0; other < count; other++) {
        uint64_t offered = sizes[other];
        if (offered != size)
            return fail(FAR_ERR_STATE,
                        "PE %zu exchanges %" PRIu64 " bytes at start-up, and PE %d exchanges %zu",
                        other, offered, pe, size);
        if (chunk > 0)
            memcpy(all + other * size + offset, chunks + other * chunk, chunk);
    }
    return FAR_OK;
}

int board_allgather(struct board *board, int pe, const void *mine, void *all, size_t size)
{
    size_t offset = 0;
    do {
        TRY(gather_chunk(board, pe, mine, all, size, offset));
        offset += BOARD_CHUNK;
    } while (offset < size);
    return FAR_OK;
}

void board_mark_ended(struct board *board, int pe)
{
    int32_t nobody = -1;
    if (atomic_compare_exchange_strong(&board->first_ended, &nobody, pe))
        announce_change(board);
}

bool board_claim(struct board *board, enum cause cause, int pe, int status)
{
    struct claim claim = {.pe = (uint16_t)pe, .cause = (uint8_t)cause, .status = (uint8_t)status};
    uint32_t unclaimed = 0;
    uint32_t word;
    memcpy(&word, &claim, sizeof word);
    return atomic_compare_exchange_strong(&board->claim, &unclaimed, word);
}

struct claim board_read_claim(struct board *board)
{
    uint32_t word = board->claim;
    struct claim claim;
    memcpy(&claim, &word, sizeof claim);
    return claim;
}

void board_end_all(struct board *board)
{
    if (!atomic_exchange(&board->ending, true))
        announce_change(board);
}
