/* The list of this process's jobs, and the calls on a job that every layer may use. */
#include "core/job.h"

/* A thread may outlive a job, or exit while the job is being left, so it looks the job up here. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t visit_ended;
    struct link jobs;
} living = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, {&living.jobs, &living.jobs}};

void job_enlist(far_job *job)
{
    pthread_mutex_lock(&living.lock);
    list_append(&living.jobs, &job->objects.in_process);
    pthread_mutex_unlock(&living.lock);
}

void job_delist(far_job *job)
{
    pthread_mutex_lock(&living.lock);
    list_remove(&job->objects.in_process);
    while (job->objects.visitors > 0)
        pthread_cond_wait(&living.visit_ended, &living.lock);
    pthread_mutex_unlock(&living.lock);
}

void jobs_each(void (*visit)(far_job *job))
{
    pthread_mutex_lock(&living.lock);
    LIST_EACH (item, &living.jobs)
        visit(CONTAINER_OF(item, far_job, objects.in_process));
    pthread_mutex_unlock(&living.lock);
}

far_job *job_begin_visit(uint64_t serial)
{
    far_job *found = NULL;
    pthread_mutex_lock(&living.lock);
    LIST_EACH (item, &living.jobs) {
        far_job *job = CONTAINER_OF(item, far_job, objects.in_process);
        if (job->serial == serial) {
            job->objects.visitors++;
            found = job;
        }
    }
    pthread_mutex_unlock(&living.lock);
    return found;
}

void job_end_visit(far_job *job)
{
    pthread_mutex_lock(&living.lock);
    job->objects.visitors--;
    pthread_cond_broadcast(&living.visit_ended);
    pthread_mutex_unlock(&living.lock);
}

int check_reserved(const char *structure, const void *reserved, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (((const char *)reserved)[i] != 0)
            return fail(
                FAR_ERR_ARGUMENT,
                "%s.reserved is not zero: clear the structure first, or use a newer Farside",
                structure);
    return FAR_OK;
}

const far_features *far_job_features(const far_job *job)
{
    return job ? &job->features : NULL;
}

far_team *far_job_team(far_job *job)
{
    return job ? job->world : NULL;
}

far_team *far_job_node_team(far_job *job)
{
    return job ? job->node_team : NULL;
}
