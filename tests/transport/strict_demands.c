/* How the strict provider presents itself to the module: its name and its demands. */
#include "transport/strict_demands.h"

#include "support/check.h"
#include <rdma/fi_errno.h>
#include <string.h>

static char demands[256];
int mr_mode;

bool demanded(const char *word)
{
    return strstr(demands, word) != NULL;
}

void read_demands(void)
{
    const char *list = getenv("STRICT_OFI");
    snprintf(demands, sizeof demands, "%s", list ? list : "");
    mr_mode =
        (demanded("local") ? FI_MR_LOCAL : 0) | (demanded("virt_addr") ? FI_MR_VIRT_ADDR : 0) |
        (demanded("allocated") ? FI_MR_ALLOCATED : 0) |
        (demanded("prov_key") ? FI_MR_PROV_KEY : 0) | (demanded("endpoint") ? FI_MR_ENDPOINT : 0);
}

/* A provider is disguised as another by a prefix to its name. */
static const char *disguise(void)
{
    return demanded("as_verbs")  ? "verbs;"
           : demanded("as_psm3") ? "psm3;"
           : demanded("as_efa")  ? "efa;"
           : demanded("as_cxi")  ? "cxi;"
                                 : "";
}

struct fi_fabric_attr undisguised(const struct fi_fabric_attr *attributes)
{
    struct fi_fabric_attr copy = *attributes;
    if (strncmp(copy.prov_name, disguise(), strlen(disguise())) == 0)
        copy.prov_name += strlen(disguise());
    return copy;
}

struct fi_info relaxed(const struct fi_info *info, struct fi_domain_attr *domain,
                       struct fi_fabric_attr *fabric)
{
    struct fi_info copy = *info;
    *domain = *info->domain_attr;
    domain->mr_mode = 0;
    domain->mr_key_size = sizeof(uint64_t);
    *fabric = undisguised(info->fabric_attr);
    copy.domain_attr = domain;
    copy.fabric_attr = fabric;
    copy.mode = 0;
    return copy;
}

bool is_module(const void *address)
{
    Dl_info caller;
    return dladdr(address, &caller) && strstr(caller.dli_fname, "/ofi.so");
}

/* The last few are answers that the module did not ask for, or cannot use. */
static void make_demands(struct fi_info *info, const struct fi_info *hints)
{
    info->mode = demanded("context2") ? FI_CONTEXT2 : demanded("context") ? FI_CONTEXT : 0;
    info->mode |= demanded("async_iov") ? FI_ASYNC_IOV : 0;
    char *name;
    CHECK(asprintf(&name, "%s%s", disguise(), info->fabric_attr->prov_name) > 0);
    free(info->fabric_attr->prov_name);
    info->fabric_attr->prov_name = name;
    info->domain_attr->mr_mode = mr_mode;
    info->domain_attr->mr_key_size = mr_mode & FI_MR_PROV_KEY ? 8 : 4;
    CHECK(!(info->mode & ~hints->mode) && !(mr_mode & ~hints->domain_attr->mr_mode));
    if (demanded("no_inject"))
        info->tx_attr->inject_size = 0;
    if (demanded("small_transfers"))
        info->ep_attr->max_msg_size = 300000;
    if (demanded("unfit_prefix"))
        info->mode |= FI_MSG_PREFIX;
    if (demanded("unfit_raw_keys"))
        info->domain_attr->mr_mode |= FI_MR_RAW;
    if (demanded("unfit_datagrams"))
        info->ep_attr->type = FI_EP_DGRAM;
    if (demanded("unfit_efa")) {
        free(info->fabric_attr->name);
        info->fabric_attr->name = strdup("efa-direct");
    }
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    bool is_ours = is_module(__builtin_return_address(0));
    CHECK(!is_ours || (getenv("FI_CXI_RX_MATCH_MODE") && getenv("FI_EFA_ENABLE_SHM_TRANSFER")));
    if (is_ours && demanded("no_rma") && hints->caps & FI_RMA)
        return -FI_ENODATA;
    int result = ORIGINAL(fi_getinfo)(version, node, service, flags, hints, info);
    for (struct fi_info *one = result == 0 && is_ours ? *info : NULL; one; one = one->next)
        make_demands(one, hints);
    if (result == 0 && is_ours && demanded("as_cxi")) { /* it lists its own keys first */
        for (const struct fi_info *one = *info; one; one = one->next) {
            struct fi_info *twin = ORIGINAL(fi_dupinfo)(one);
            twin->domain_attr->mr_mode |= FI_MR_PROV_KEY;
            twin->next = *info;
            *info = twin;
        }
    }
    return result;
}
