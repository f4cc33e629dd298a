/* Diffusion on a torus whose rows are shared out among GPUs. Kernels exchange the halos themselves,
 * so the host only queues the steps. The result is checked against the processor's.
 *
 *     nvcc -arch=sm_90 -ccbin oshc++ gpu_halo.cu -o gpu_halo && oshrun -n 2 ./gpu_halo
 */
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <farside_device.h>
#include <vector>

enum { ROWS = 128, COLUMNS = 512, STEPS = 50, THREADS = 128, EXIT_SKIPPED = 77 };
enum { UP, DOWN };

/* Each member's. Rows 0 and ROWS + 1 are the halos. Steps use the two grids in turn. */
struct part {
    uint64_t arrived[2]; /* the last step whose halo has come from that side, plus one */
    uint32_t grids[2][ROWS + 2][COLUMNS];
};

static void check(int status)
{
    if (status != FAR_OK) {
        fprintf(stderr, "gpu_halo: %s\n", far_error_message());
        exit(1);
    }
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "gpu_halo: %s\n", cudaGetErrorString(error));
        exit(1);
    }
}

/* Integers, so that a GPU and the processor agree to the last bit. */
__host__ __device__ static uint32_t blend(const uint32_t *above, const uint32_t *row,
                                          const uint32_t *below, int column)
{
    return (above[column] + below[column] + row[(column + 1) % COLUMNS] +
            row[(column + COLUMNS - 1) % COLUMNS] + 4 * row[column]) /
           8;
}

/* One block for each side. The neighbour has finished with the halo that this overwrites, or it
 * would not have sent the one of the step before. */
__global__ void exchange(far_device_region *region, part *own, int up, int down, int step)
{
    int side = blockIdx.x;
    auto offset_of = [own](const void *field) { return size_t((const char *)field - (char *)own); };
    auto grid = own->grids[step % 2];
    int status = far_device_put_signal(FAR_BLOCK, region, side == UP ? up : down,
                                       offset_of(grid[side == UP ? ROWS + 1 : 0]),
                                       grid[side == UP ? 1 : ROWS], sizeof grid[0],
                                       offset_of(&own->arrived[1 - side]), FAR_REPLACE, step + 1);
    if (status == FAR_OK && threadIdx.x == 0)
        status = far_device_wait_signal(region, offset_of(&own->arrived[side]), FAR_GT, step, NULL);
    if (status != FAR_OK)
        __trap();
}

/* One block for each row. */
__global__ void diffuse(part *own, int step)
{
    int row = blockIdx.x + 1;
    auto grid = own->grids[step % 2];
    for (int column = threadIdx.x; column < COLUMNS; column += blockDim.x)
        own->grids[1 - step % 2][row][column] =
            blend(grid[row - 1], grid[row], grid[row + 1], column);
}

static std::vector<uint32_t> diffuse_on_host(std::vector<uint32_t> grid)
{
    size_t rows = grid.size() / COLUMNS;
    std::vector<uint32_t> next(grid.size());
    for (int step = 0; step < STEPS; step++, grid.swap(next))
        for (size_t row = 0; row < rows; row++)
            for (int column = 0; column < COLUMNS; column++)
                next[row * COLUMNS + column] =
                    blend(&grid[(row + rows - 1) % rows * COLUMNS], &grid[row * COLUMNS],
                          &grid[(row + 1) % rows * COLUMNS], column);
    return grid;
}

int main()
{
    int devices = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
        puts("skipped: there is no GPU");
        return EXIT_SKIPPED;
    }
    far_job *job;
    check(far_job_join(NULL, &job));
    far_team *team = far_job_team(job);
    int me = far_team_rank(team);
    int members = far_team_size(team);
    check(cudaSetDevice(far_team_rank(far_job_node_team(job)) % devices));

    part *own;
    far_region *region;
    far_device_region *handle;
    far_region_options options = {};
    options.flags = FAR_REGION_ON_DEVICE;
    check(far_region_allocate(team, sizeof(part), &options, (void **)&own, &region));
    check(far_region_for_kernels(region, &handle));

    const size_t cells = ROWS * COLUMNS;
    std::vector<uint32_t> whole(members * cells);
    for (size_t i = 0; i < whole.size(); i++)
        whole[i] = uint32_t(i * 2654435761U) >> 8;
    check(cudaMemcpy(own->grids[0][1], &whole[me * cells], cells * sizeof whole[0],
                     cudaMemcpyHostToDevice));

    for (int step = 0; step < STEPS; step++) {
        exchange<<<2, THREADS>>>(handle, own, (me + members - 1) % members, (me + 1) % members,
                                 step);
        diffuse<<<ROWS, THREADS>>>(own, step);
    }
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    std::vector<uint32_t> result(cells);
    check(cudaMemcpy(result.data(), own->grids[STEPS % 2][1], cells * sizeof result[0],
                     cudaMemcpyDeviceToHost));

    whole = diffuse_on_host(whole);
    int32_t agrees = std::equal(result.begin(), result.end(), &whole[me * cells]);
    check(far_reduce(team, &agrees, &agrees, 1, FAR_INT32, FAR_MIN));
    if (me == 0)
        printf("%d steps on %d processes: the result %s the processor's\n", STEPS, members,
               agrees ? "matches" : "DIFFERS from");
    check(far_job_leave(job));
    return agrees ? 0 : 1;
}
