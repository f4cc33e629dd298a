/* A preloaded library that has UCX use the atomics of Soft-RoCE. UCP wants a card that also has
 * swap and the bitwise atomics, so this claims them. Farside posts none of those. */
#include <dlfcn.h>
#include <uct/api/uct.h>

ucs_status_t uct_iface_query(uct_iface_h iface, uct_iface_attr_t *iface_attr)
{
    enum {
        BITWISE = 1 << UCT_ATOMIC_OP_AND | 1 << UCT_ATOMIC_OP_OR | 1 << UCT_ATOMIC_OP_XOR,
        SWAP = 1 << UCT_ATOMIC_OP_SWAP
    };
    void *library = dlopen("libuct.so.0", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(uct_iface_query) *real;
    *(void **)&real = dlsym(library, "uct_iface_query");
    ucs_status_t status = real(iface, iface_attr);
    dlclose(library);
    if (status == UCS_OK && iface_attr->cap.flags & UCT_IFACE_FLAG_ATOMIC_DEVICE) {
        iface_attr->cap.atomic64.op_flags |= BITWISE;
        iface_attr->cap.atomic64.fop_flags |= BITWISE | SWAP;
    }
    return status;
}
