/* Overruns by a call that is its function's last, which an optimising compiler makes a jump. */
#include "inspect/check/scenes.h"
#include <shmem.h>

#define APART __attribute__((noinline))

static long row[64], *block;
static volatile size_t too_many = 21;

static APART void send_row(size_t count)
{
    shmem_long_put(block, row, count, 1); /* @tail_put */
}

static APART void pass_on(size_t count)
{
    send_row(count + too_many);
}

static APART void put_or_get(size_t count)
{
    if (count % 2)
        shmem_long_get(row, block, count, 1); /* @tail_get */
    else
        shmem_long_put(block, row, count, 1);
}

static APART void poke(size_t index)
{
    shmem_long_p(&block[index], 1, 1); /* @tail_poke */
}

/* Each scene goes on after its call, so that its own frame stays. */
#define DEFINE_SCENE(name, function) \
    static void name(void)           \
    {                                \
        function(too_many);          \
        too_many = 0;                \
    }

DEFINE_SCENE(one_jump, send_row)
DEFINE_SCENE(two_jumps, pass_on)
DEFINE_SCENE(one_of_two_calls, put_or_get)
DEFINE_SCENE(inline_call, poke)

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {SCENE(one_jump) SCENE(two_jumps) SCENE(one_of_two_calls)
                                              SCENE(inline_call){0}};
    shmem_init();
    block = shmem_malloc(20 * sizeof *block);
    if (shmem_my_pe() == 0)
        play_scene(scenes, argv[argc - 1]);
    shmem_finalize();
    return 0;
}
