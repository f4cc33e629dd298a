/* The PMIx client, for Open MPI's mpirun and `srun --mpi=pmix`. libpmix counts references, so an
 * MPI in the same process may initialize and finalize at any time. */
#include "base/allocate.h"
#include "base/hash.h"
#include "base/signals.h"
#include "base/sparse.h"
#include "base/text.h"
#include "boot/ancestors.h"
#include "boot/mpi_probe.h"
#include "boot/pmi_client.h"

const char *const pmix_variables[] = {"PMIX_NAMESPACE", "PMIX_RANK", NULL};

#ifdef PMIX_LIBRARY

#include <dlfcn.h>
#include <inttypes.h>
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Every release since 2.0 exports these. Avoid the header's macros, which call other functions. */
#define PMIX_CALLS(X) \
    X(Init)           \
    X(Initialized) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence) X(Get) X(Get_nb) X(Error_string)
#define POINTER_TO(name) __typeof__(PMIx_##name) *(name);

static struct {
    PMIX_CALLS(POINTER_TO)
} pmix;
static pmix_proc_t self;
static int references;
static unsigned fences;
static struct sparse fetches;

static int load(void)
{
    void *library = dlopen(PMIX_LIBRARY, RTLD_NOW);
    if (!library)
        return fail(FAR_ERR_SYSTEM,
                    "the launcher speaks PMIx, whose library cannot be loaded (%s): install it "
                    "(Debian's libpmix2), or put the launcher's own in LD_LIBRARY_PATH",
                    dlerror());
#define FIND(name)                                               \
    if (!(*(void **)&pmix.name = dlsym(library, "PMIx_" #name))) \
        return fail(FAR_ERR_SYSTEM, PMIX_LIBRARY " lacks PMIx_" #name);
    PMIX_CALLS(FIND)
    return FAR_OK;
}

static int check(const char *call, pmix_status_t status)
{
    if (status == PMIX_SUCCESS)
        return FAR_OK;
    return fail(FAR_ERR_SYSTEM, "the launcher's %s failed: %s", call, pmix.Error_string(status));
}

static int get(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t process = self;
    process.rank = rank;
    return check("PMIx_Get", pmix.Get(&process, key, NULL, 0, value));
}

/* Open MPI 4's namespace has only 16 bits that differ between launches, so add its random key. */
static uint64_t name_launch(void)
{
    const char *key = getenv("OMPI_MCA_orte_precondition_transports");
    return hash_add_text(hash_add_text(fences, self.nspace), key ? key : "");
}

static int commit(const char *key, const void *bytes, size_t size)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)bytes, size}};
    TRY(check("PMIx_Put", pmix.Put(PMIX_GLOBAL, key, &value)));
    return check("PMIx_Commit", pmix.Commit());
}

static int put(const void *bytes, size_t size)
{
    pmix_key_t key;
    snprintf(key, sizeof key, "farside.%u", fences);
    return commit(key, bytes, size);
}

/* The fence brings all that was put to every node, so that no get crosses the network. */
static int fence(void)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    fences++;
    return check("PMIx_Fence", pmix.Fence(NULL, 0, &collect, 1));
}

static int get_bytes(int process, void **bytes, size_t *size)
{
    pmix_key_t key;
    pmix_value_t *value;
    snprintf(key, sizeof key, "farside.%u", fences - 1);
    TRY(get((pmix_rank_t)process, key, &value));
    bool is_bytes = value->type == PMIX_BYTE_OBJECT;
    *bytes = is_bytes ? value->data.bo.bytes : NULL;
    *size = is_bytes ? value->data.bo.size : 0;
    free(value);
    return FAR_OK;
}

/* ---- Direct fetch ---- */

#define FETCH_AGAIN (50 * MILLISECOND)

/* The release of `value`, on libpmix's thread, pairs with the load in fetch. */
struct fetch {
    void *_Atomic value;
    _Atomic int64_t due_ns; /* when it may be asked for; never, while a request is outstanding */
    pmix_proc_t *process;   /* the arguments of that request */
};

/* A server holds a request for a process's data back until its first commit. Afterwards it may
 * answer with whatever it has at the time, and keep that. An MPI in this process commits too. */
static bool can_publish(void)
{
    return fences == 0 && !program_has("PMPI_Init");
}

static void name_published(uint64_t tag, char *key)
{
    snprintf(key, sizeof(pmix_key_t), "farside.%016" PRIx64, tag);
}

static int publish(uint64_t tag, const void *bytes, size_t size)
{
    pmix_key_t key;
    name_published(tag, key);
    return commit(key, bytes, size);
}

/* A failure is only retried. If the process is gone, the heartbeat says so. */
static void take_fetched(pmix_status_t status, pmix_value_t *value, void *argument)
{
    struct fetch *request = argument;
    free(request->process);
    if (status == PMIX_SUCCESS && value && value->type == PMIX_BYTE_OBJECT) {
        size_t size = value->data.bo.size;
        atomic_store(&request->value, memcpy(allocate_or_wait(size), value->data.bo.bytes, size));
    } else {
        atomic_store(&request->due_ns, clock_ns() + FETCH_AGAIN);
    }
}

static const void *fetch(uint64_t tag, int process)
{
    struct fetch *request = sparse_get(&fetches, process, allocate_or_wait);
    const void *value = atomic_load(&request->value);
    int64_t due_ns = atomic_load(&request->due_ns);
    if (value || due_ns > clock_ns() ||
        !atomic_compare_exchange_strong(&request->due_ns, &due_ns, INT64_MAX))
        return value;
    pmix_proc_t *name = request->process = allocate_or_wait(sizeof *name + sizeof(pmix_key_t));
    *name = self;
    name->rank = (pmix_rank_t)process;
    name_published(tag, (char *)(name + 1));
    pmix_status_t status = pmix.Get_nb(name, (char *)(name + 1), NULL, 0, take_fetched, request);
    if (status != PMIX_SUCCESS)
        take_fetched(status, NULL, request);
    return NULL;
}

/* ---- Starting and ending ---- */

static void abort_job(int status)
{
    pmix.Abort(status, NULL, NULL, 0);
}

static void finalize(void)
{
    for (; references > 0 && pmix.Initialized(); references--)
        pmix.Finalize(NULL, 0);
}

/* libpmix configures itself by appending variables to the environment. This removes them again. */
static void remove_its_variables(size_t first)
{
    static const char prefix[] = "PMIX_MCA_";
    for (size_t i = count_strings(environ); i-- > first;) {
        char name[PMIX_MAX_KEYLEN];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(environ[i], "="), environ[i]);
        if (starts_with(name, prefix))
            unsetenv(name);
    }
}

/* The library's thread inherits the mask, and so takes none of the program's signals. */
static int connect_to_server(void)
{
    size_t variables = count_strings(environ);
    sigset_t before = signals_block_all();
    int status = check("PMIx_Init", pmix.Init(&self, NULL, 0));
    signals_restore(&before);
    remove_its_variables(variables);
    references += status == FAR_OK;
    return status;
}

/* If libpmix is already initialized, Open MPI 5 skips PMIx_Init and then fails because it does not
 * know its rank, but it still calls PMIx_Finalize. So if its process record is still unset, fill
 * that in and take a reference on its behalf. Disconnecting instead would make other PEs' fences
 * fail. */
static int initialize_for_open_mpi(void)
{
    static const pmix_proc_t nobody = {.rank = PMIX_RANK_INVALID};
    struct {
        uint32_t own_name[2];
        pmix_proc_t process;
    } *record = dlsym(RTLD_DEFAULT, "opal_process_info");
    if (!record || !program_has("PMPI_Session_init") ||
        memcmp(&record->process, &nobody, sizeof nobody) != 0)
        return FAR_OK;
    record->process = self;
    return connect_to_server();
}

static int start(struct boot **boot)
{
    static const struct pmi_protocol protocol = {
        {name_launch, put, fence, get_bytes, can_publish, publish, fetch, NULL},
        abort_job,
        finalize};
    pmix_value_t *value;
    TRY(load());
    TRY(connect_to_server());
    TRY(initialize_for_open_mpi());
    TRY(get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &value));
    uint32_t size = value->type == PMIX_UINT32 ? value->data.uint32 : 0;
    free(value);
    if (self.rank >= size || size > INT32_MAX)
        return fail(FAR_ERR_SYSTEM, "PMIx gives rank %u in a job of size %u", self.rank, size);
    sparse_init(&fetches, (int)size, sizeof(struct fetch));
    *boot = pmi_client_start("pmix", (int)self.rank, (int)size, &protocol);
    return FAR_OK;
}

#else

static int start(struct boot **boot)
{
    (void)boot;
    return fail(FAR_ERR_UNSUPPORTED,
                "the launcher speaks PMIx, but Farside was built without its headers: install "
                "them (Debian's libpmix-dev) and build again, or use Hydra or srun --mpi=pmi2");
}

#endif

int boot_try_pmix(struct boot **boot)
{
    if (pmi_client_has_started() || ancestors_place_is_taken(pmix_variables, 0))
        return FAR_OK;
    return start(boot);
}
