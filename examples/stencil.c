/* Heat spreads through a square plate whose edges are held at zero.
 *
 * Each PE owns a band of rows. At every step it puts its first and last row into its neighbours'
 * halos, and waits only for theirs: the loop has no barrier. The plate starts as a sine wave,
 * which each step shrinks by a known factor, so every cell of the result can be checked.
 *
 *     oshcc -O3 stencil.c -o stencil -lm && oshrun -n 4 ./stencil
 */
#include <math.h>
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 512, STEPS = 4000 };
enum { ABOVE, BELOW };

/* A row has a cell of the cold edge at each end. */
typedef double row[1 + SIDE + 1];

/* Rows 1 to `rows` are this PE's own. The rows just outside them are its halos. */
struct band {
    int first, rows;
};

/* The last step for which each neighbour has filled our halo. */
static uint64_t halo_step[2];

static struct band band_of(int pe)
{
    int pes = shmem_n_pes();
    int first = SIDE * pe / pes;
    return (struct band){first, SIDE * (pe + 1) / pes - first};
}

static double angle(int position)
{
    return acos(-1) * position / (SIDE + 1);
}

static double wave(int y, int x)
{
    return sin(angle(y)) * sin(angle(x));
}

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Steps alternate between two grids. A neighbour is at most one step ahead, so it never fills a
 * halo that is still being read. */
static void exchange_halos(row *grid, struct band band, uint64_t step)
{
    int me = shmem_my_pe();
    int last = shmem_n_pes() - 1;

    if (me > 0)
        shmem_putmem_signal(grid[band_of(me - 1).rows + 1], grid[1], sizeof(row), &halo_step[BELOW],
                            step, SHMEM_SIGNAL_SET, me - 1);
    if (me < last)
        shmem_putmem_signal(grid[0], grid[band.rows], sizeof(row), &halo_step[ABOVE], step,
                            SHMEM_SIGNAL_SET, me + 1);
    /* Keeps these signals ahead of the next step's. */
    shmem_fence();
    if (me > 0)
        shmem_signal_wait_until(&halo_step[ABOVE], SHMEM_CMP_GE, step);
    if (me < last)
        shmem_signal_wait_until(&halo_step[BELOW], SHMEM_CMP_GE, step);
}

static void relax(row *restrict next, row *restrict grid, struct band band)
{
    for (int y = 1; y <= band.rows; y++)
        for (int x = 1; x <= SIDE; x++)
            next[y][x] = (grid[y - 1][x] + grid[y + 1][x] + grid[y][x - 1] + grid[y][x + 1]) / 4;
}

static long count_wrong_cells(row *grid, struct band band, int steps)
{
    static long mine;
    static long all;
    double shrunk = pow(cos(angle(1)), steps);
    for (int y = 1; y <= band.rows; y++)
        for (int x = 1; x <= SIDE; x++)
            mine += !(fabs(grid[y][x] - shrunk * wave(band.first + y, x)) < 1e-11);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &all, &mine, 1);
    return all;
}

int main(int argc, char **argv)
{
    int steps = argc > 1 ? (int)strtol(argv[1], NULL, 10) : STEPS;
    shmem_init();
    int pes = shmem_n_pes();
    struct band band = band_of(shmem_my_pe());

    /* Symmetric blocks have the same size everywhere: that of the tallest band, with its halos. */
    size_t height = (size_t)(SIDE + pes - 1) / (size_t)pes + 2;
    row *grids[2] = {shmem_calloc(height, sizeof(row)), shmem_calloc(height, sizeof(row))};
    if (steps < 1 || pes > SIDE || !grids[0] || !grids[1]) {
        fprintf(stderr, "stencil [STEPS] needs a step, at most %d PEs, and memory\n", SIDE);
        shmem_global_exit(2);
    }
    for (int y = 1; y <= band.rows; y++)
        for (int x = 1; x <= SIDE; x++)
            grids[0][y][x] = wave(band.first + y, x);

    shmem_barrier_all();
    double start = seconds();
    for (int step = 0; step < steps; step++) {
        exchange_halos(grids[step % 2], band, (uint64_t)step + 1);
        relax(grids[(step + 1) % 2], grids[step % 2], band);
    }
    shmem_barrier_all();
    double elapsed = seconds() - start;

    long wrong = count_wrong_cells(grids[steps % 2], band, steps);
    if (shmem_my_pe() == 0) {
        printf("Heat in a %d x %d plate, %d steps on %d PEs\n", SIDE, SIDE, steps, pes);
        printf("Result: %s (%ld cells differ from the exact solution)\n",
               wrong ? "WRONG" : "correct", wrong);
        printf("Speed:  %.0f million cell updates a second, %.1f microseconds a step\n",
               (double)SIDE * SIDE * steps / elapsed / 1e6, elapsed / steps * 1e6);
    }
    shmem_finalize();
    return wrong != 0;
}
