/* Each file of kernels registers itself in a constructor, when CUDA may not know its kernels yet.
 * So its copy of the state is filled in later, by the next call from the host. */
#include "nvshmem/files.h"

/* `list` is taken under the dynamic loader's lock, so it is never held across a call of CUDA. */
static pthread_mutex_t list = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_filled = PTHREAD_COND_INITIALIZER;
static struct far_nvshmem_file *being_filled;
static struct far_nvshmem_file *files;
static uint64_t generation = 1;
static _Atomic bool needs_filling;

void far_nvshmem_add_file(struct far_nvshmem_file *file)
{
    pthread_mutex_lock(&list);
    file->next = files;
    files = file;
    needs_filling = true;
    pthread_mutex_unlock(&list);
}

void far_nvshmem_remove_file(struct far_nvshmem_file *file)
{
    pthread_mutex_lock(&list);
    while (being_filled == file)
        pthread_cond_wait(&has_filled, &list);
    struct far_nvshmem_file **place = &files;
    while (*place && *place != file)
        place = &(*place)->next;
    if (*place)
        *place = file->next;
    pthread_mutex_unlock(&list);
}

void files_outdate(void)
{
    pthread_mutex_lock(&list);
    generation++;
    needs_filling = true;
    pthread_mutex_unlock(&list);
}

bool files_need_filling(void)
{
    return needs_filling;
}

/* A file that another thread is still loading may refuse. It is tried again by the next call. */
int files_fill(const struct device *device, cuda_stream stream,
               const struct far_nvshmem_state *state)
{
    unsigned saved;
    int status = FAR_OK;
    TRY(device_enter(device->context, &saved));
    pthread_mutex_lock(&list);
    while (being_filled)
        pthread_cond_wait(&has_filled, &list);
    for (struct far_nvshmem_file *file = files; file && status == FAR_OK; file = file->next) {
        if (file->filled == generation)
            continue;
        being_filled = file;
        pthread_mutex_unlock(&list);
        bool is_filled = file->fill(state, stream);
        status = cuda_check(cuda.synchronize(stream), "give kernels their state");
        pthread_mutex_lock(&list);
        if (is_filled)
            file->filled = generation;
    }
    being_filled = NULL;
    const struct far_nvshmem_file *outdated = files;
    while (outdated && outdated->filled == generation)
        outdated = outdated->next;
    needs_filling = outdated != NULL;
    pthread_cond_broadcast(&has_filled);
    pthread_mutex_unlock(&list);
    device_leave(saved);
    return status;
}
