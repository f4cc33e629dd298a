/* Entering a call, and saying what was wrong with one. */
#include "nvshmem/state.h"

#include "core/liveness.h"
#include "nvshmem/files.h"

struct nvshmem nvshmem;

far_job *nvshmem_enter(const char *name)
{
    if (UNLIKELY(nvshmem.stage == FAR_NVSHMEM_NOT_STARTED))
        die(name, "called before nvshmem_init, or after nvshmem_finalize");
    observed_thread.call = name;
    if (UNLIKELY(files_need_filling()) && nvshmem.stage == FAR_NVSHMEM_STARTED)
        must(name, files_fill(nvshmem.device, nvshmem.stream, &nvshmem.on_device));
    return nvshmem.job;
}

const struct far_nvshmem_state *far_nvshmem_host_state(const char *name)
{
    nvshmem_enter(name);
    return &nvshmem.on_host;
}

int far_nvshmem_stage(void)
{
    return nvshmem.stage;
}

void nvshmem_await_kernels(const char *name)
{
    must(name, CALL_IN(nvshmem.device, cuda.synchronize_context(), "finish the PE's kernels"));
}

void nvshmem_refuse(const char *name, int status, int number, const void *address)
{
    switch (status) {
    case FAR_ERR_RANK:
        die(name, "PE %d is out of range: the job, or the team, has no such PE", number);
    case FAR_ERR_RANGE:
        if (!address)
            die(name, "a buffer is not in the symmetric heap");
        die(name, "the bytes at %p are not all in the symmetric heap", address);
    case FAR_ERR_ALIGNMENT:
        die(name, "the element at address %p is not aligned", address);
    case FAR_ERR_STATE:
        die(name, "this PE has no team %d: it is invalid, or has been destroyed", number);
    case FAR_ERR_ARGUMENT:
        if (address) /* the core has refused a request */
            die(name, "%s", far_error_message());
        die(name, "%d is none of the NVSHMEM_CMP_ or NVSHMEM_SIGNAL_ constants that the call takes",
            number);
    default:
        must(name, liveness_check_team(nvshmem.job->world));
        die(name, "%s", far_error_message());
    }
}

void stream_await(const char *name, cuda_stream stream)
{
    must(name, CALL_IN(nvshmem.device, cuda.synchronize(stream), "finish a stream's work"));
}

void host_quiet(const char *name)
{
    nvshmem.has_posted = false;
    stream_await(name, nvshmem.stream);
    must(name, far_region_flush(nvshmem.region, FAR_ALL));
}
