/* Preloaded, it makes a software provider demand what hardware does, and ends the process if the
 * module disobeys. STRICT_OFI lists the demands. */
#include "support/check.h"
#include "transport/strict_demands.h"
#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_REGISTRATIONS = 512, MAX_POSTED = 2048, SCRIBBLE = 0xa5 };

struct registration {
    struct fid_mr shown;
    struct fid_mr *real;
    pid_t owner; /* zero if it is free */
    uint64_t key, real_key, access;
    uintptr_t base;
    size_t size;
    struct fid *endpoint;
    bool is_enabled;
};

/* Made before the troupe forks, so that each process can check the others' keys. */
static struct {
    pthread_mutex_t lock;
    pid_t founder;
    uint64_t keys_given;
    _Atomic int endpoints, transfers, pieces;
    struct registration registrations[MAX_REGISTRATIONS];
} * shared;

#define EACH_REGISTRATION(one)                        \
    struct registration *one = shared->registrations; \
    one < shared->registrations + MAX_REGISTRATIONS;  \
    one++

static struct posted {
    void *context;
    struct fid *endpoint;
    const struct registration *registration;
} posted[MAX_POSTED];

static size_t context_size;
static _Atomic int open_registrations;

/* The provider's own tables, and the copies that replace them. */
static struct tables {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_cq cq;
    struct fi_ops endpoint;
    struct fi_ops_ep options;
    struct fi_ops_msg msg;
    struct fi_ops_rma rma;
    struct fi_ops_atomic atomic;
} real, strict;

#define REPLACE(table, pointer, ...)                \
    do {                                            \
        if (real.table.size == 0) {                 \
            strict.table = real.table = *(pointer); \
            __VA_ARGS__;                            \
        }                                           \
        (pointer) = &strict.table;                  \
    } while (0)

static bool is_card(void)
{
    return demanded("as_verbs") || demanded("as_cxi") ||
           (demanded("as_efa") && !demanded("emulated"));
}

__attribute__((constructor)) static void start(void)
{
    read_demands();
    context_size = demanded("context2")  ? sizeof(struct fi_context2)
                   : demanded("context") ? sizeof(struct fi_context)
                                         : 0;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    shared->founder = getpid();
    pthread_mutexattr_t between_processes;
    pthread_mutexattr_init(&between_processes);
    pthread_mutexattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->lock, &between_processes);
}

__attribute__((destructor)) static void finish(void)
{
    CHECK_EQUAL(open_registrations, 0);
    if (getpid() != shared->founder)
        return;
    CHECK_EQUAL(shared->endpoints > 0, !demanded("unfit"));
    bool has_rma = !demanded("unfit") && !demanded("no_rma") && !demanded("no_pinning") &&
                   !demanded("idle") && !demanded("emulated");
    CHECK_EQUAL(shared->transfers > 0, has_rma);
    /* Only a card is given memory that stays open to both reads and writes. */
    CHECK_EQUAL(shared->pieces > 0, has_rma && is_card());
}

static int close_registration(struct fid *fid)
{
    struct registration *registration = (void *)fid;
    int result = fi_close(&registration->real->fid);
    pthread_mutex_lock(&shared->lock);
    /* One that is bound has to go before its endpoint, whatever is still posted. */
    for (int i = 0; i < MAX_POSTED && !registration->endpoint; i++)
        CHECK(!posted[i].context || posted[i].registration != registration);
    registration->owner = 0;
    pthread_mutex_unlock(&shared->lock);
    open_registrations--;
    return result;
}

static int bind_registration(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    CHECK(mr_mode & FI_MR_ENDPOINT && endpoint->fclass == FI_CLASS_EP && flags == 0);
    pthread_mutex_lock(&shared->lock);
    ((struct registration *)fid)->endpoint = endpoint;
    pthread_mutex_unlock(&shared->lock);
    return 0;
}

static int enable_registration(struct fid *fid, int command, void *argument)
{
    struct registration *registration = (void *)fid;
    CHECK(command == FI_ENABLE && !argument && registration->endpoint);
    registration->is_enabled = true;
    registration->shown.key = registration->key;
    return 0;
}

static int register_memory(struct fid *domain, const void *base, size_t size, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                           void *context)
{
    static struct fi_ops operations = {.size = sizeof operations,
                                       .close = close_registration,
                                       .bind = bind_registration,
                                       .control = enable_registration};
    static _Atomic int calls;
    size_t into_page = (uintptr_t)base % (size_t)getpagesize();
    if (demanded("no_pinning"))
        return -FI_ENOMEM;
    if (mr_mode & FI_MR_ALLOCATED)
        CHECK_EQUAL(msync((char *)base - into_page, size + into_page, MS_ASYNC), 0);
    if (!(mr_mode & FI_MR_PROV_KEY)) {
        static _Atomic uint64_t latest;
        CHECK(key <= UINT32_MAX && key - atomic_exchange(&latest, key) > 1); /* and not counted */
        if (++calls % 5 == 0)
            return -FI_ENOKEY;
    }
    pthread_mutex_lock(&shared->lock);
    struct registration *made = shared->registrations;
    while (made->owner != 0)
        CHECK(++made < shared->registrations + MAX_REGISTRATIONS);
    uint64_t real_key = ++shared->keys_given;
    *made = (struct registration){.owner = getpid(),
                                  .key = mr_mode & FI_MR_PROV_KEY ? ~real_key - 1 : key,
                                  .real_key = real_key,
                                  .access = access,
                                  .base = (uintptr_t)base,
                                  .size = size,
                                  .is_enabled = !(mr_mode & FI_MR_ENDPOINT)};
    made->shown = (struct fid_mr){.fid = {FI_CLASS_MR, context, &operations},
                                  .mem_desc = made,
                                  .key = made->is_enabled ? made->key : FI_KEY_NOTAVAIL};
    CHECK_EQUAL(real.mr.reg(domain, base, size, access, offset, real_key, flags, &made->real, NULL),
                0);
    pthread_mutex_unlock(&shared->lock);
    open_registrations++;
    shared->pieces += access & FI_REMOTE_READ && access & FI_REMOTE_WRITE;
    *result = &made->shown;
    return 0;
}

static void check_covers(const struct registration *registration, uintptr_t base, size_t size,
                         uint64_t access)
{
    CHECK(registration && registration->owner != 0 && registration->is_enabled);
    CHECK(base >= registration->base && base + size <= registration->base + registration->size);
    CHECK(registration->access & access);
}

static struct posted *find_posted(const void *context)
{
    for (int i = 0; i < MAX_POSTED; i++)
        if (posted[i].context == context)
            return &posted[i];
    return NULL;
}

/* If the operation was accepted, its context and its registration are the provider's. */
static ssize_t post(ssize_t result, struct fid_ep *endpoint, const void *buffer, size_t size,
                    const struct registration *descriptor, uint64_t access, void *context)
{
    pthread_mutex_lock(&shared->lock);
    if (mr_mode & FI_MR_LOCAL) {
        check_covers(descriptor, (uintptr_t)buffer, size, access);
        CHECK(!(mr_mode & FI_MR_ENDPOINT) || descriptor->endpoint == &endpoint->fid);
    }
    CHECK(context && !find_posted(context) && find_posted(NULL));
    if (result == 0) {
        *find_posted(NULL) = (struct posted){context, &endpoint->fid, descriptor};
        memset(context, SCRIBBLE, context_size);
    }
    pthread_mutex_unlock(&shared->lock);
    return result;
}

static void give_back(void *context)
{
    pthread_mutex_lock(&shared->lock);
    struct posted *found = find_posted(context);
    CHECK(context && found);
    for (size_t i = 0; i < context_size; i++)
        CHECK_EQUAL(((unsigned char *)context)[i], SCRIBBLE);
    found->context = NULL;
    pthread_mutex_unlock(&shared->lock);
}

static ssize_t read_completions(struct fid_cq *queue, void *entries, size_t limit)
{
    ssize_t count = real.cq.read(queue, entries, limit);
    for (ssize_t i = 0; i < count; i++)
        give_back(((struct fi_cq_msg_entry *)entries)[i].op_context);
    return count;
}

static ssize_t read_failure(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    ssize_t count = real.cq.readerr(queue, entry, flags);
    if (count == 1 && entry->op_context)
        give_back(entry->op_context);
    return count;
}

static ssize_t receive(struct fid_ep *endpoint, void *buffer, size_t size, void *descriptor,
                       fi_addr_t from, void *context)
{
    return post(real.msg.recv(endpoint, buffer, size, NULL, from, context), endpoint, buffer, size,
                descriptor, FI_RECV, context);
}

static ssize_t send_message(struct fid_ep *endpoint, const void *buffer, size_t size,
                            void *descriptor, fi_addr_t to, void *context)
{
    return post(real.msg.send(endpoint, buffer, size, NULL, to, context), endpoint, buffer, size,
                descriptor, FI_SEND, context);
}

static ssize_t transfer(struct fid_ep *endpoint, const struct fi_msg_rma *asked, uint64_t flags,
                        bool writes)
{
    struct fi_rma_iov remote = *asked->rma_iov;
    CHECK(asked->iov_count == 1 && asked->rma_iov_count == 1); /* as FI_ASYNC_IOV would need */
    struct fi_msg_rma message = *asked;
    const struct registration *window = NULL;
    pthread_mutex_lock(&shared->lock);
    for (EACH_REGISTRATION(one))
        if (one->owner != 0 && one->owner != getpid() && one->key == remote.key)
            window = one;
    CHECK(window);
    uintptr_t address = remote.addr + (mr_mode & FI_MR_VIRT_ADDR ? 0 : window->base);
    check_covers(window, address, remote.len, writes ? FI_REMOTE_WRITE : FI_REMOTE_READ);
    remote = (struct fi_rma_iov){address - window->base, remote.len, window->real_key};
    pthread_mutex_unlock(&shared->lock);
    message.rma_iov = &remote;
    message.desc = NULL;
    shared->transfers++;
    return post((writes ? real.rma.writemsg : real.rma.readmsg)(endpoint, &message, flags),
                endpoint, asked->msg_iov->iov_base, asked->msg_iov->iov_len,
                asked->desc ? *asked->desc : NULL, writes ? FI_WRITE : FI_READ, asked->context);
}

static ssize_t read_remote(struct fid_ep *endpoint, const struct fi_msg_rma *asked, uint64_t flags)
{
    return transfer(endpoint, asked, flags, false);
}

static ssize_t write_remote(struct fid_ep *endpoint, const struct fi_msg_rma *asked, uint64_t flags)
{
    CHECK(flags & FI_DELIVERY_COMPLETE);
    return transfer(endpoint, asked, flags, true);
}

/* The provider's atomics stand in for cxi's. The target may be this process. */
static ssize_t compare_or_fetch(struct fid_ep *endpoint, const struct fi_msg_atomic *asked,
                                const struct fi_ioc *expected, void **expected_descriptor,
                                size_t expected_count, struct fi_ioc *old, void **old_descriptor,
                                size_t old_count, uint64_t flags)
{
    struct fi_rma_ioc remote = *asked->rma_iov;
    struct fi_msg_atomic message = *asked;
    const struct registration *window = NULL;
    CHECK(mr_mode == FI_MR_ENDPOINT + FI_MR_ALLOCATED && flags & FI_DELIVERY_COMPLETE);
    pthread_mutex_lock(&shared->lock);
    for (EACH_REGISTRATION(one))
        if (one->owner != 0 && one->key == remote.key)
            window = one;
    CHECK(window);
    check_covers(window, window->base + remote.addr, sizeof(uint64_t), FI_REMOTE_WRITE);
    remote.key = window->real_key;
    pthread_mutex_unlock(&shared->lock);
    message.rma_iov = &remote;
    shared->transfers++;
    ssize_t result =
        expected
            ? real.atomic.compwritemsg(endpoint, &message, expected, expected_descriptor,
                                       expected_count, old, old_descriptor, old_count, flags)
            : real.atomic.readwritemsg(endpoint, &message, old, old_descriptor, old_count, flags);
    return post(result, endpoint, NULL, 0, NULL, 0, asked->context);
}

static ssize_t fetch(struct fid_ep *endpoint, const struct fi_msg_atomic *asked, struct fi_ioc *old,
                     void **old_descriptor, size_t old_count, uint64_t flags)
{
    return compare_or_fetch(endpoint, asked, NULL, NULL, 0, old, old_descriptor, old_count, flags);
}

static int close_endpoint(struct fid *endpoint)
{
    pthread_mutex_lock(&shared->lock);
    for (EACH_REGISTRATION(one))
        CHECK(one->owner != getpid() || one->endpoint != endpoint);
    for (int i = 0; i < MAX_POSTED; i++)
        if (posted[i].endpoint == endpoint)
            posted[i].context = NULL;
    pthread_mutex_unlock(&shared->lock);
    return real.endpoint.close(endpoint);
}

/* FI_OPT_EFA_EMULATED_READ and FI_OPT_EFA_EMULATED_WRITE, which libfabric 1.17 lacks. */
static int get_option(struct fid *endpoint, int level, int name, void *value, size_t *size)
{
    int index = name + (0xefa << 16);
    if (!demanded("as_efa") || demanded("emulated_unasked") || (index != 1 && index != 2))
        return real.options.getopt(endpoint, level, name, value, size);
    CHECK(level == FI_OPT_ENDPOINT && *size >= sizeof(bool));
    *(bool *)value = demanded(index == 1 ? "emulated_reads" : "emulated_writes");
    return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
                         void *context)
{
    if (info->ep_attr->type != FI_EP_RDM) /* one of the provider's own connections */
        return real.domain.endpoint(domain, info, result, context);
    struct fi_domain_attr attributes;
    struct fi_fabric_attr names;
    struct fi_info plain = relaxed(info, &attributes, &names);
    CHECK_EQUAL(real.domain.endpoint(domain, &plain, result, context), 0);
    shared->endpoints++;
    REPLACE(endpoint, (*result)->fid.ops, strict.endpoint.close = close_endpoint);
    REPLACE(options, (*result)->ops, strict.options.getopt = get_option);
    REPLACE(msg, (*result)->msg, strict.msg.recv = receive, strict.msg.send = send_message);
    REPLACE(rma, (*result)->rma, strict.rma.readmsg = read_remote,
            strict.rma.writemsg = write_remote);
    if (info->caps & FI_ATOMIC)
        REPLACE(atomic, (*result)->atomic, strict.atomic.readwritemsg = fetch,
                strict.atomic.compwritemsg = compare_or_fetch);
    return 0;
}

static int open_completions(struct fid_domain *domain, struct fi_cq_attr *attributes,
                            struct fid_cq **result, void *context)
{
    if (demanded("no_descriptor") && attributes->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    CHECK(!demanded("as_psm3") || attributes->wait_obj == FI_WAIT_NONE);
    CHECK_EQUAL(attributes->format, FI_CQ_FORMAT_MSG);
    CHECK_EQUAL(real.domain.cq_open(domain, attributes, result, context), 0);
    REPLACE(cq, (*result)->ops, strict.cq.read = read_completions,
            strict.cq.readerr = read_failure);
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                       void *context)
{
    struct fi_domain_attr attributes;
    struct fi_fabric_attr names;
    struct fi_info plain = relaxed(info, &attributes, &names);
    CHECK_EQUAL(info->domain_attr->mr_mode, mr_mode);
    CHECK_EQUAL(real.fabric.domain(fabric, &plain, result, context), 0);
    REPLACE(domain, (*result)->ops, strict.domain.endpoint = open_endpoint,
            strict.domain.cq_open = open_completions);
    REPLACE(mr, (*result)->mr, strict.mr.reg = register_memory);
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    struct fi_fabric_attr names = undisguised(attr);
    int result = ORIGINAL(fi_fabric)(&names, fabric, context);
    if (result == 0 && is_module(__builtin_return_address(0)))
        REPLACE(fabric, (*fabric)->ops, strict.fabric.domain = open_domain);
    return result;
}
