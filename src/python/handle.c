/* Making and closing jobs, teams, regions and connections, in any order and from any thread. */
#include "python/operation.h"

#include <fcntl.h>

/* A part has a limited share of this, so hundreds of stalled peers leave room for the others. */
enum { MOST_COMPLETIONS = 512 * MOST_POSTED };

static const char *const kind_names[] = {"job", "team", "region", "connection"};

static bool is_inherited(const struct handle *handle)
{
    return handle->forks != forks;
}

bool handle_is_open(const struct handle *handle)
{
    return !handle->is_closing && !handle->job->is_closing && !is_inherited(handle);
}

bool handle_check(const struct handle *handle)
{
    if (is_inherited(handle))
        raise_error(FAR_ERR_STATE, "the %s belongs to the process from which this one was forked",
                    kind_names[handle->kind]);
    else if (!handle_is_open(handle))
        raise_error(FAR_ERR_STATE, "the %s is closed",
                    kind_names[handle->job->is_closing ? KIND_JOB : handle->kind]);
    else
        return true;
    return false;
}

static bool parse_kind(PyObject *object, enum kind kind, void *result)
{
    struct handle *handle = (struct handle *)object;
    *(struct handle **)result = handle;
    if (Py_IS_TYPE(object, handle_type) &&
        (handle->kind == KIND_CONNECTION ? KIND_REGION : handle->kind) == kind)
        return true;
    PyErr_Format(PyExc_TypeError, "this call needs a %s", kind_names[kind]);
    return false;
}

int parse_job(PyObject *object, void *job)
{
    return parse_kind(object, KIND_JOB, job);
}

int parse_team(PyObject *object, void *team)
{
    return parse_kind(object, KIND_TEAM, team);
}

int parse_region(PyObject *object, void *region)
{
    return parse_kind(object, KIND_REGION, region);
}

PyThreadState *handle_enter(struct handle *handle)
{
    handle->users++;
    handle->job->users++;
    return PyEval_SaveThread();
}

void handle_exit(struct handle *handle, PyThreadState *thread)
{
    PyEval_RestoreThread(thread);
    handle->users--;
    handle->job->users--;
}

PyThreadState *team_enter(struct handle *team)
{
    PyThreadState *thread = handle_enter(team);
    pthread_mutex_lock(&team->collective_lock);
    return thread;
}

void team_exit(struct handle *team, PyThreadState *thread)
{
    pthread_mutex_unlock(&team->collective_lock);
    handle_exit(team, thread);
}

static void handle_free(PyObject *object)
{
    struct handle *handle = (struct handle *)object;
    PyBuffer_Release(&handle->exposed);
    Py_XDECREF(handle->start_retrying);
    Py_XDECREF((PyObject *)handle->team);
    if (handle->job != handle)
        Py_DECREF(handle->job);
    free_object(object);
}

static PyType_Slot handle_slots[] = {SLOT(Py_tp_dealloc, handle_free), {0}};
PyType_Spec handle_spec = {"farside._native.Handle", sizeof(struct handle), 0, NATIVE_TYPE,
                           handle_slots};

static struct handle *new_handle(enum kind kind, struct handle *job)
{
    struct handle *handle = (struct handle *)PyType_GenericAlloc(handle_type, 0);
    if (!handle)
        return NULL;
    handle->kind = kind;
    handle->job = job ? (struct handle *)Py_NewRef(&job->object) : handle;
    handle->forks = forks;
    list_init(&handle->in_job);
    list_init(&handle->children);
    list_init(&handle->backlog);
    pthread_mutex_init(&handle->collective_lock, NULL);
    return handle;
}

static PyObject *discard(struct handle *handle)
{
    Py_DECREF(handle);
    return NULL;
}

/* Ends the making of a handle, whose library call returned `status`. */
static PyObject *open_handle(struct handle *handle, int status, void *pointer)
{
    if (status != FAR_OK) {
        raise_latest(status);
        return discard(handle);
    }
    handle->pointer = pointer;
    if (handle->job != handle)
        list_append(&handle->job->children, &handle->in_job);
    return Py_NewRef(&handle->object);
}

/* The library's object is gone. Releasing a buffer may run any Python code. */
static void release_handle(struct handle *handle)
{
    handle->pointer = NULL;
    list_remove(&handle->in_job);
    if (handle->team)
        handle->team->regions--;
    PyBuffer_Release(&handle->exposed);
    Py_DECREF(handle);
}

static PyObject *join(PyObject *Py_UNUSED(module), PyObject *start_retrying)
{
    struct handle *job = new_handle(KIND_JOB, NULL);
    if (!job)
        return NULL;
    job->start_retrying = Py_NewRef(start_retrying);
    far_job *joined;
    PyThreadState *thread = PyEval_SaveThread();
    int status = far_job_join(NULL, &joined);
    if (status == FAR_OK)
        status = far_context_create(joined, 0, &job->context);
    if (status == FAR_OK)
        status = far_queue_create(joined, MOST_COMPLETIONS, &job->queue);
    PyEval_RestoreThread(thread);
    return open_handle(job, status, joined);
}

static PyObject *job_team(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *job;
    int is_of_node;
    if (!PyArg_ParseTuple(arguments, "O&p", parse_job, &job, &is_of_node) || !handle_check(job))
        return NULL;
    struct handle *team = new_handle(KIND_TEAM, job);
    if (!team)
        return NULL;
    return open_handle(team, FAR_OK,
                       is_of_node ? far_job_node_team(job->pointer) : far_job_team(job->pointer));
}

static PyObject *create_team(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *parent;
    const char *ranks;
    Py_ssize_t size;
    uint64_t tag;
    if (!PyArg_ParseTuple(arguments, "O&y#O&", parse_team, &parent, &ranks, &size, parse_value,
                          &tag) ||
        !handle_check(parent))
        return NULL;
    struct handle *team = new_handle(KIND_TEAM, parent->job);
    if (!team)
        return NULL;
    far_team *made = NULL;
    PyThreadState *thread = handle_enter(parent);
    int status = far_team_create(parent->pointer, (const int *)(const void *)ranks,
                                 (int)((size_t)size / sizeof(int)), tag, &made);
    handle_exit(parent, thread);
    return open_handle(team, status, made);
}

static PyObject *rank_and_size(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *team;
    if (!PyArg_ParseTuple(arguments, "O&", parse_team, &team) || !handle_check(team))
        return NULL;
    return Py_BuildValue("ii", far_team_rank(team->pointer), far_team_size(team->pointer));
}

static PyObject *expose(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *team;
    PyObject *buffer;
    int is_read_only;
    int locks_atomics;
    Py_ssize_t capacity;
    if (!PyArg_ParseTuple(arguments, "O&Oppn", parse_team, &team, &buffer, &is_read_only,
                          &locks_atomics, &capacity))
        return NULL;
    if (capacity < 0)
        return raise_error(FAR_ERR_ARGUMENT, "a region cannot hold %zd notifications", capacity);
    struct handle *region = new_handle(KIND_REGION, team->job);
    if (!region)
        return NULL;
    if (!buffer_take(buffer, is_read_only ? "the buffer" : "the buffer of a writable region",
                     !is_read_only, &region->exposed) ||
        !handle_check(team))
        return discard(region);
    region->team = (struct handle *)Py_NewRef(&team->object);
    team->regions++;
    /* Adoption would move pages under the interpreter's other threads and its allocators. */
    far_region_options options = {.flags = FAR_REGION_NO_ADOPT};
    options.flags |= is_read_only ? FAR_REGION_READ_ONLY : 0;
    options.flags |= locks_atomics ? FAR_REGION_LOCKED_ATOMICS : 0;
    far_region *made = NULL;
    PyThreadState *thread = team_enter(team);
    int status = capacity > 0
                     ? far_queue_create(team->job->pointer, (size_t)capacity, &region->queue)
                     : FAR_OK;
    options.notifications = region->queue;
    if (status == FAR_OK)
        status = far_region_expose(team->pointer, region->exposed.buf, (size_t)region->exposed.len,
                                   &options, &made);
    if (status != FAR_OK && region->queue)
        (void)far_queue_destroy(region->queue);
    team_exit(team, thread);
    team->regions -= status != FAR_OK;
    return open_handle(region, status, made);
}

static PyObject *publish(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *region;
    if (!PyArg_ParseTuple(arguments, "O&", parse_region, &region) || !handle_check(region))
        return NULL;
    char descriptor[FAR_MAX_DESCRIPTOR];
    size_t size = 0;
    PyThreadState *thread = handle_enter(region);
    int status = far_region_publish(region->pointer, descriptor, &size);
    handle_exit(region, thread);
    return status == FAR_OK ? PyBytes_FromStringAndSize(descriptor, (Py_ssize_t)size)
                            : raise_latest(status);
}

static PyObject *withdraw(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *region;
    if (!PyArg_ParseTuple(arguments, "O&", parse_region, &region) || !handle_check(region))
        return NULL;
    PyThreadState *thread = handle_enter(region);
    int status = far_region_withdraw(region->pointer);
    handle_exit(region, thread);
    return none_or_raise(status);
}

static PyObject *connect_to(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *job;
    const char *descriptor;
    Py_ssize_t size;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&y#L", parse_job, &job, &descriptor, &size, &timeout_ns) ||
        !handle_check(job))
        return NULL;
    struct handle *connection = new_handle(KIND_CONNECTION, job);
    if (!connection)
        return NULL;
    far_region *made = NULL;
    PyThreadState *thread = handle_enter(job);
    int status = far_region_connect(job->pointer, descriptor, (size_t)size, timeout_ns, &made);
    handle_exit(job, thread);
    return open_handle(connection, status, made);
}

/* Nobody can receive them any more, and a full queue would hold up those who notify. */
static void discard_notifications(struct handle *job)
{
    far_event event;
    LIST_EACH (item, &job->children) {
        far_queue *queue = CONTAINER_OF(item, struct handle, in_job)->queue;
        while (queue && far_queue_read(queue, &event, 1, 0) > 0)
            continue;
    }
}

static PyObject *leave(struct handle *job)
{
    while (job->unfinished > 0 || job->users > 0) {
        if (job->users == 0)
            discard_notifications(job);
        operations_progress(job);
        pause_briefly();
    }
    far_job *pointer = job->pointer;
    job->pointer = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int status = far_job_leave(pointer);
    PyEval_RestoreThread(thread);
    PyObject *result = none_or_raise(status);
    while (!list_is_empty(&job->children))
        release_handle(CONTAINER_OF(job->children.next, struct handle, in_job));
    release_handle(job);
    return result;
}

static int destroy(struct handle *handle)
{
    if (handle->kind == KIND_CONNECTION)
        return far_region_disconnect(handle->pointer);
    if (handle->kind == KIND_TEAM)
        return far_team_destroy(handle->pointer);
    pthread_mutex_lock(&handle->team->collective_lock);
    int status = far_region_destroy(handle->pointer);
    pthread_mutex_unlock(&handle->team->collective_lock);
    if (handle->queue)
        (void)far_queue_destroy(handle->queue);
    return status;
}

static PyObject *close_handle(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *handle;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &handle))
        return NULL;
    if (!handle_is_open(handle))
        return Py_NewRef(Py_None);
    if (handle->regions > 0)
        return raise_error(FAR_ERR_STATE, "the team still has %d regions", handle->regions);
    handle->is_closing = true;
    if (handle->kind == KIND_JOB)
        return leave(handle);
    handle->job->users++;
    while (handle->users > 0)
        pause_briefly();
    PyThreadState *thread = PyEval_SaveThread();
    int status = destroy(handle);
    PyEval_RestoreThread(thread);
    handle->job->users--;
    list_remove(&handle->in_job); /* raising runs Python code, during which the job may be left */
    PyObject *result = none_or_raise(status);
    release_handle(handle);
    return result;
}

static PyObject *is_open(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *handle;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &handle))
        return NULL;
    return PyBool_FromLong(handle_is_open(handle));
}

static bool check_queue(const struct handle *handle)
{
    if (handle_check(handle) && !handle->queue)
        raise_error(FAR_ERR_STATE, "the region was exposed with no room for notifications");
    return !PyErr_Occurred();
}

/* The descriptor is a copy, so that an event loop never watches one that the library has closed. */
static PyObject *open_descriptor(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *handle;
    if (!PyArg_ParseTuple(arguments, "O!", handle_type, &handle) || !check_queue(handle))
        return NULL;
    int descriptor = far_queue_descriptor(handle->queue);
    if (descriptor < 0)
        return raise_latest(descriptor);
    descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return descriptor < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(descriptor);
}

static PyObject *receive(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *region;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&L", parse_region, &region, &timeout_ns) ||
        !check_queue(region))
        return NULL;
    far_event event;
    PyThreadState *thread = handle_enter(region);
    int count = far_queue_read(region->queue, &event, 1, timeout_ns);
    handle_exit(region, thread);
    if (count <= 0)
        return none_or_raise(count);
    if (event.rank == FAR_OUTSIDE && event.status != FAR_OK)
        return raise_error(event.status, "a connected process has died");
    if (event.status != FAR_OK)
        return raise_error(event.status, "member %d has died", event.rank);
    if (event.rank == FAR_OUTSIDE)
        return Py_BuildValue("KO", (unsigned long long)event.value, Py_None);
    return Py_BuildValue("Ki", (unsigned long long)event.value, event.rank);
}

PyMethodDef handle_functions[] = {{"join", join, METH_O, NULL},
                                  {"job_team", job_team, METH_VARARGS, NULL},
                                  {"create_team", create_team, METH_VARARGS, NULL},
                                  {"rank_and_size", rank_and_size, METH_VARARGS, NULL},
                                  {"expose", expose, METH_VARARGS, NULL},
                                  {"publish", publish, METH_VARARGS, NULL},
                                  {"withdraw", withdraw, METH_VARARGS, NULL},
                                  {"connect", connect_to, METH_VARARGS, NULL},
                                  {"close", close_handle, METH_VARARGS, NULL},
                                  {"is_open", is_open, METH_VARARGS, NULL},
                                  {"open_descriptor", open_descriptor, METH_VARARGS, NULL},
                                  {"receive", receive, METH_VARARGS, NULL},
                                  {0}};
