/* A double of libxpmem that needs no kernel module. It cannot map private pages, so a test first
 * lends it those that neighbours will touch. They move into a file, each at its own address, and
 * attaching maps that file. Any other page reads as zeros that its owner does not see. */
#include "support/check.h"
#include "xpmem/lend.h"
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define ADDRESS_SPACE ((off_t)1 << 48)
enum { MOST_ATTACHED = 256 };

struct xpmem_address {
    int64_t permit;
    off_t offset;
};

static int file = -1;
static struct {
    void *_Atomic local;
    _Atomic size_t size;
} attached[MOST_ATTACHED];
static _Atomic int attach_calls;
static _Atomic bool refuses;

static int own_file(void)
{
    if (file < 0) {
        file = memfd_create("xpmem-double", MFD_CLOEXEC);
        CHECK(file >= 0 && ftruncate(file, ADDRESS_SPACE) == 0);
    }
    return file;
}

int64_t xpmem_make(void *base, size_t size, int permit_type, void *mode)
{
    CHECK(!base && size == SIZE_MAX && permit_type == 1 && (uintptr_t)mode == 0600);
    return getenv("XPMEM_DOUBLE_HAS_NO_DEVICE") ? -1 : (int64_t)getpid() << 32 | own_file();
}

int xpmem_remove(int64_t id)
{
    CHECK_EQUAL(id, (int64_t)getpid() << 32 | file);
    return 0;
}

/* A permit is 1 + a descriptor of the owner's file. */
int64_t xpmem_get(int64_t id, int flags, int permit_type, void *mode)
{
    char path[64];
    struct stat status;
    CHECK(flags == 2 && permit_type == 1 && !mode);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)(id >> 32), (int)id);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    if (fstat(descriptor, &status) == 0 && status.st_size > 0)
        return descriptor + 1;
    close(descriptor);
    return -1;
}

int xpmem_release(int64_t permit)
{
    CHECK(close((int)permit - 1) == 0);
    return 0;
}

void *xpmem_attach(struct xpmem_address address, size_t size, void *place)
{
    CHECK(address.offset % sysconf(_SC_PAGESIZE) == 0);
    attach_calls++;
    void *local =
        refuses ? MAP_FAILED
                : mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED | (place ? MAP_FIXED : 0),
                       (int)address.permit - 1, address.offset);
    if (local == MAP_FAILED)
        return MAP_FAILED;
    CHECK(madvise(local, size, MADV_DONTFORK) == 0 && madvise(local, size, MADV_DONTDUMP) == 0);
    for (int i = 0; i < MOST_ATTACHED; i++)
        if (atomic_compare_exchange_strong(&attached[i].local, &(void *){NULL}, local)) {
            attached[i].size = size;
            return local;
        }
    FAIL("too many attachments");
}

int xpmem_detach(void *local)
{
    for (int i = 0; i < MOST_ATTACHED; i++)
        if (attached[i].local == local) {
            CHECK(munmap(local, attached[i].size) == 0);
            attached[i].local = NULL;
            return 0;
        }
    FAIL("%p is not attached", local);
}

static void lend_pages(void *base, size_t size)
{
    off_t offset = (off_t)(uintptr_t)base;
    CHECK(fallocate(own_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, (off_t)size) ==
          0);
    CHECK(mmap(base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset) == base);
}

/* As with the module, a neighbour's next access raises SIGBUS. */
static void withdraw_from(const void *address)
{
    CHECK(ftruncate(own_file(), (off_t)(uintptr_t)address) == 0);
}

static int count_attached(void)
{
    int count = 0;
    for (int i = 0; i < MOST_ATTACHED; i++)
        count += attached[i].local != NULL;
    return count;
}

const struct xpmem_double xpmem_double = {lend_pages, withdraw_from, count_attached, &attach_calls,
                                          &refuses};
