/* Write protection through userfaultfd. Nobody reads its events: the writers just wait. */
#include "memory/guard.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 5.7 to 6.4 brought these, so they are missing from many systems' headers. */
struct protection {
    struct uffdio_range range;
    uint64_t on;
};
#define PROTECT_REQUEST _IOWR(UFFDIO, 6, struct protection)
#define NEW_DESCRIPTOR_REQUEST _IO(UFFDIO, 0)
enum { PROTECTS_SHARED_MEMORY = 1 << 12, PROTECTS_UNTOUCHED = 1 << 13 };

/* Never UFFD_USER_MODE_ONLY, which anybody may have: it makes the kernel's writes fail. */
static int open_descriptor(void)
{
    int guard = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    if (guard >= 0)
        return guard;
    int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
    if (device < 0)
        return -1;
    guard = ioctl(device, NEW_DESCRIPTOR_REQUEST, O_CLOEXEC);
    close(device);
    return guard;
}

int guard_open(void)
{
    int guard = open_descriptor();
    struct uffdio_api api = {.api = UFFD_API,
                             .features = PROTECTS_SHARED_MEMORY | PROTECTS_UNTOUCHED};
    if (guard < 0 || ioctl(guard, UFFDIO_API, &api) == 0)
        return guard;
    close(guard);
    return -1;
}

bool guard_raise(int guard, struct range pages)
{
    struct uffdio_range range = {pages.begin, range_size(pages)};
    struct uffdio_register watch = {.range = range, .mode = UFFDIO_REGISTER_MODE_WP};
    struct protection protection = {range, true};
    if (range.len == 0)
        return true;
    if (syscall(SYS_ioctl, guard, UFFDIO_REGISTER, &watch) != 0)
        return false;
    if (syscall(SYS_ioctl, guard, PROTECT_REQUEST, &protection) == 0)
        return true;
    guard_lift(guard, pages);
    return false;
}

void guard_lift(int guard, struct range pages)
{
    struct uffdio_range range = {pages.begin, range_size(pages)};
    if (range.len == 0)
        return;
    syscall(SYS_ioctl, guard, UFFDIO_UNREGISTER, &range);
    syscall(SYS_ioctl, guard, UFFDIO_WAKE, &range);
}
