/* Taking every job off the quick paths once the process uses devices. */
#include "gpu/notice.h"

#include "memory/cuda/copy.h"

int copy_anywhere(void *to, const void *from, size_t size)
{
    return size > 0 ? device_copy(NULL, copy_of(to, from, size)) : FAR_OK;
}

static void leave_quick_paths(far_job *job)
{
    pthread_mutex_lock(&job->objects.lock);
    bool is_news = !job->face.has_devices;
    LIST_EACH (item, &job->objects.region_list)
        region_leave_quick_path(CONTAINER_OF(item, far_region, in_job));
    job->face.has_devices = true;
    pthread_mutex_unlock(&job->objects.lock);
    void (*tell_face)(void) = job->face.on_devices;
    if (is_news && tell_face)
        tell_face();
}

void region_leave_quick_path(far_region *region)
{
    for (struct region_peer *peer = region->peers; peer; peer = peer->next)
        region_peer_leave_quick_path(peer);
}

static void expect_devices(void)
{
    jobs_each(leave_quick_paths);
}

int jobs_require_devices(void)
{
    TRY(devices_require());
    expect_devices();
    return FAR_OK;
}

void job_watch_for_devices(far_job *job)
{
    if (job->settings.cuda != USE_CUDA_OFF)
        devices_notice(expect_devices);
    if (devices_in_use() && !job->face.has_devices)
        expect_devices();
}

int regions_notice_devices(far_job *job, bool is_wanted)
{
    if (is_wanted || job->settings.cuda == USE_CUDA_ON)
        TRY(devices_require());
    job_watch_for_devices(job);
    if (!devices_in_use())
        return FAR_OK;
    /* Open the device now, and not later in an operation that a kernel may be waiting for. */
    struct device *device;
    (void)device_current(false, &device);
    return FAR_OK;
}
