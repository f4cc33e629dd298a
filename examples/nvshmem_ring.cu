/* An NVSHMEM program. Each PE's kernel sends a row to the next PE, and waits for the previous
 * one's. A graph then repeats that step, and a sum over all PEs checks the result.
 *
 *     home=$(dirname "$(command -v oshrun)")/../lib/farside/nvshmem
 *     nvcc -arch=sm_90 -I"$home/include" nvshmem_ring.cu -L"$home/lib" -lnvshmem -o ring
 *     oshrun -n 2 ./ring
 */
#include <nvshmem.h>
#include <nvshmemx.h>

enum { COLUMNS = 1024, THREADS = 128, STEPS = 10 };

struct part {
    int own[COLUMNS], received[COLUMNS];
    uint64_t arrivals, steps;
};

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "nvshmem_ring: %s\n", cudaGetErrorString(error));
        nvshmem_global_exit(1);
    }
}

/* The row that a PE keeps is the one that it has received, plus its own number. */
__global__ void pass_on(part *mine)
{
    int me = nvshmem_my_pe();
    nvshmemx_int_put_signal_block(mine->received, mine->own, COLUMNS, &mine->arrivals, 1,
                                  NVSHMEM_SIGNAL_ADD, (me + 1) % nvshmem_n_pes());
    if (threadIdx.x == 0)
        nvshmem_signal_wait_until(&mine->arrivals, NVSHMEM_CMP_GE, ++mine->steps);
    __syncthreads();
    for (int column = threadIdx.x; column < COLUMNS; column += blockDim.x)
        mine->own[column] = mine->received[column] + me;
}

int main()
{
    int devices;
    cudaStream_t stream;
    nvshmem_init();
    check(cudaGetDeviceCount(&devices));
    check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices));
    check(cudaStreamCreate(&stream));
    part *mine = (part *)nvshmem_calloc(1, sizeof(part));

    /* The barrier keeps the next step's put from overwriting a row that is still being read. */
    cudaGraph_t graph;
    cudaGraphExec_t step;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    pass_on<<<1, THREADS, 0, stream>>>(mine);
    nvshmemx_barrier_all_on_stream(stream);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&step, graph));
    for (int i = 0; i < STEPS; i++)
        check(cudaGraphLaunch(step, stream));
    nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, mine->own, mine->own, COLUMNS, stream);

    int total;
    int pes = nvshmem_n_pes();
    check(
        cudaMemcpyAsync(&total, &mine->own[COLUMNS - 1], sizeof total, cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
    bool is_right = total == STEPS * pes * (pes - 1) / 2;
    if (nvshmem_my_pe() == 0)
        printf("After %d steps on %d PEs the sum is %d: %s\n", STEPS, pes, total,
               is_right ? "correct" : "WRONG");
    nvshmem_free(mine);
    nvshmem_finalize();
    return is_right ? 0 : 1;
}
