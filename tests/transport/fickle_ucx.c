/* Preloaded, it has UCX's requests end in each way that they may: inside the call, by another
 * thread before the call returns, and by another thread later. Each must be freed exactly once. */
#include "support/check.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <ucp/api/ucp.h>

enum { MAX_REQUESTS = 1024, MAX_ENDPOINTS = 256, PATIENCE = 200 };
enum ending { INSIDE, BEFORE_RETURN, LATER, AS_IT_COMES, ENDINGS };

static struct request {
    _Atomic bool is_taken, is_released;
    void *real; /* or NULL */
    ucp_worker_h worker;
    enum ending ending;
    pthread_t releaser;
    const void *source;
    void *snapshot;
    size_t size;
} requests[MAX_REQUESTS];

static struct {
    _Atomic(ucp_ep_h) endpoint;
    ucp_worker_h worker;
} endpoints[MAX_ENDPOINTS];

static _Atomic unsigned endpoint_count, calls, endings[ENDINGS];

static void *original(void *_Atomic *cache, const char *name)
{
    if (!*cache)
        *cache = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), name);
    return *cache;
}

#define ORIGINAL(name)                               \
    __extension__({                                  \
        static void *_Atomic cache;                  \
        (__typeof__(name) *)original(&cache, #name); \
    })

__attribute__((destructor)) static void finish(void)
{
    for (int i = 0; i < MAX_REQUESTS; i++)
        CHECK(!requests[i].is_taken);
    for (int i = 0; i < ENDINGS && endpoint_count > 0; i++)
        CHECK(endings[i] > 0);
}

/* The module leaves RMA unused on TCP. FICKLE_UCX_SRD pretends to be EFA instead of InfiniBand. */
void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    ORIGINAL(ucp_context_print_info)(context, stream);
    fputs(getenv("FICKLE_UCX_SRD") ? " srd/pretended:1\n" : " rc_verbs/pretended:1\n", stream);
}

/* With srd this succeeds, but no event would follow. */
ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    CHECK(!getenv("FICKLE_UCX_SRD"));
    return ORIGINAL(ucp_worker_arm)(worker);
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p)
{
    ucs_status_t status = ORIGINAL(ucp_ep_create)(worker, params, ep_p);
    unsigned index = endpoint_count++;
    CHECK(status == UCS_OK && index < MAX_ENDPOINTS);
    endpoints[index].worker = worker;
    endpoints[index].endpoint = *ep_p;
    return status;
}

static ucp_worker_h worker_of(ucp_ep_h endpoint)
{
    unsigned index = 0;
    while (endpoints[index].endpoint != endpoint)
        CHECK(++index < MAX_ENDPOINTS);
    return endpoints[index].worker;
}

static void *release(void *argument)
{
    struct request *request = argument;
    if (request->ending == LATER)
        usleep(300);
    request->is_released = true;
    ucp_worker_h worker = request->worker;
    ORIGINAL(ucp_worker_signal)(worker);
    return NULL;
}

static bool finishes_now(ucp_worker_h worker, void *real)
{
    for (int i = 0; real && ORIGINAL(ucp_request_check_status)(real) != UCS_OK; i++) {
        if (i == PATIENCE)
            return false;
        ORIGINAL(ucp_worker_progress)(worker);
    }
    if (real)
        ORIGINAL(ucp_request_free)(real);
    return true;
}

static ucs_status_ptr_t vary(ucp_ep_h endpoint, const ucp_request_param_t *param,
                             ucs_status_ptr_t real, const void *source, size_t size)
{
    CHECK(!(param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK)); /* this shim would not call it */
    ucp_worker_h worker = worker_of(endpoint);
    enum ending ending = (enum ending)(calls++ * 2654435761U >> 30);
    if (UCS_PTR_IS_ERR(real))
        return real;
    if (ending <= BEFORE_RETURN && finishes_now(worker, real))
        real = NULL;
    else if (ending <= BEFORE_RETURN)
        ending = LATER;
    endings[ending]++;
    if (ending == INSIDE || ending == AS_IT_COMES)
        return real;
    struct request *request = requests;
    while (atomic_exchange(&request->is_taken, true))
        CHECK(++request < requests + MAX_REQUESTS);
    request->is_released = false;
    request->real = real;
    request->worker = worker;
    request->ending = ending;
    request->source = source;
    request->size = size;
    request->snapshot = size ? memcpy(malloc(size), source, size) : NULL;
    CHECK_EQUAL(pthread_create(&request->releaser, NULL, release, request), 0);
    if (ending == BEFORE_RETURN)
        pthread_join(request->releaser, NULL);
    return request;
}

static struct request *as_ours(void *request)
{
    return (uintptr_t)request - (uintptr_t)requests < sizeof requests ? request : NULL;
}

ucs_status_t ucp_request_check_status(void *request)
{
    const struct request *ours = as_ours(request);
    if (ours) {
        CHECK(ours->is_taken);
        if (!ours->is_released)
            return UCS_INPROGRESS;
        request = ours->real;
    }
    return request ? ORIGINAL(ucp_request_check_status)(request) : UCS_OK;
}

void ucp_request_free(void *request)
{
    struct request *ours = as_ours(request);
    if (ours) {
        CHECK(ours->is_taken);
        CHECK(ours->size == 0 || memcmp(ours->snapshot, ours->source, ours->size) == 0);
        if (ours->ending == LATER)
            pthread_join(ours->releaser, NULL);
        free(ours->snapshot);
        request = ours->real;
        ours->is_taken = false;
    }
    if (request)
        ORIGINAL(ucp_request_free)(request);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    return vary(ep, param,
                ORIGINAL(ucp_am_send_nbx)(ep, id, header, header_length, buffer, count, param),
                buffer, count);
}

/* UCX may fail to register again a buffer that it is given as registered. */
static bool refuses(size_t count, const ucp_request_param_t *param)
{
    static _Atomic unsigned large_transfers;
    return param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMH && count >= 16384 && count <= 262144 &&
           large_transfers++ % 3 == 0;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    if (refuses(count, param))
        return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
    return vary(ep, param, ORIGINAL(ucp_put_nbx)(ep, buffer, count, remote_addr, rkey, param), NULL,
                0);
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    if (refuses(count, param))
        return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
    return vary(ep, param, ORIGINAL(ucp_get_nbx)(ep, buffer, count, remote_addr, rkey, param), NULL,
                0);
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    return vary(ep, param, ORIGINAL(ucp_ep_flush_nbx)(ep, param), NULL, 0);
}
