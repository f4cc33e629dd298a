/* Posting operations without ever waiting, and finishing them.
 *
 * An operation that the library has no room for stays in its part's backlog. Whoever waits retries
 * the backlog, and so does a thread of the package for as long as there is one.
 *
 * Python code may run wherever a reference is dropped or the GIL is released. It may call anything
 * here, so the lists are consistent at each such point. */
#include "python/operation.h"

#include <sched.h>

enum { EVENTS_AT_ONCE = 64 };
/* A smaller copy is over sooner than the GIL could be handed to another thread and back. */
enum { LEAST_WITHOUT_GIL = 16 * 1024 };
enum { RETRY_NS = 1000 * 1000 };

static struct handle *job_of(const struct operation *operation)
{
    return operation->part->region->job;
}

static void release_buffers(struct operation *operation)
{
    while (operation->count > 0)
        PyBuffer_Release(&operation->views[--operation->count]);
}

static bool has_queue(const struct handle *job)
{
    return job->pointer && job->forks == forks;
}

static bool is_counted(const struct operation *operation)
{
    return far_counter_read(operation->counter) > operation->counted_before;
}

static int take_counter(struct operation *operation)
{
    struct handle *job = job_of(operation);
    operation->counter = job->spare;
    operation->counted_before = far_counter_read(job->spare);
    job->spare = NULL;
    return operation->counter ? FAR_OK : far_counter_create(job->pointer, &operation->counter);
}

/* A counter keeps its first failure, so only one that has seen none is used again. */
static void give_back_counter(const struct operation *operation)
{
    struct handle *job = job_of(operation);
    if (!job->spare && operation->status == FAR_OK && is_counted(operation)) {
        job->spare = operation->counter;
        return;
    }
    /* The library tells the counter just after the queue, and refuses to destroy it before. */
    while (far_counter_destroy(operation->counter) != FAR_OK)
        sched_yield();
}

static void operation_free(PyObject *object)
{
    struct operation *operation = (struct operation *)object;
    if (operation->counter && has_queue(job_of(operation)))
        give_back_counter(operation);
    release_buffers(operation);
    if (operation->views != &operation->first_view)
        PyMem_Free(operation->views);
    Py_XDECREF(operation->owner);
    Py_XDECREF(operation->message);
    Py_XDECREF(operation->elements);
    Py_XDECREF(operation->callbacks);
    Py_DECREF(operation->part);
    free_object(object);
}

struct operation *operation_new(struct part *part, PyObject *owner, enum call call, size_t count)
{
    struct operation *operation = (struct operation *)PyType_GenericAlloc(part->operation_class, 0);
    if (!operation)
        return NULL;
    operation->part = (struct part *)Py_NewRef(&part->object);
    operation->owner = Py_NewRef(owner);
    operation->call = call;
    list_init(&operation->in_unfinished);
    list_init(&operation->in_unposted);
    operation->views = count <= 1 ? &operation->first_view
                                  : PyMem_Calloc(count, sizeof(Py_buffer) + sizeof(far_piece));
    if (!operation->views) {
        Py_DECREF(operation);
        return (void *)PyErr_NoMemory();
    }
    operation->pieces =
        count <= 1 ? &operation->first_piece : (far_piece *)(operation->views + count);
    return operation;
}

bool operation_add_piece(struct operation *operation, size_t offset, PyObject *buffer,
                         const char *role, bool is_written)
{
    Py_buffer *view = &operation->views[operation->count];
    if (!buffer_take(buffer, role, is_written, view))
        return false;
    operation->pieces[operation->count++] = (far_piece){view->buf, offset, (size_t)view->len};
    operation->bytes += (size_t)view->len;
    return true;
}

static int call_transfer(const struct operation *operation, far_context *context,
                         far_region *region, const far_completion *completion)
{
    const far_piece *pieces = operation->pieces;
    int rank = operation->part->rank;
    bool is_put = operation->call == CALL_PUT;
    if (operation->notifies)
        return (is_put ? far_put_list_notify : far_get_list_notify)(
            context, region, rank, pieces, operation->count, operation->notice, completion);
    if (operation->count != 1)
        return (is_put ? far_put_list : far_get_list)(context, region, rank, pieces,
                                                      operation->count, completion);
    if (is_put)
        return far_put(context, region, rank, pieces->offset, pieces->local, pieces->size,
                       completion);
    return far_get(context, region, rank, pieces->offset, pieces->local, pieces->size, completion);
}

/* An atomic's one piece holds the old value, and then its operands. An accumulate has a piece of
 * operands, and may have one for the old values. */
static int call_library(const struct operation *operation)
{
    const struct handle *job = job_of(operation);
    far_region *region = operation->part->region->pointer;
    int rank = operation->part->rank;
    far_completion completion = {.queue = job->queue,
                                 .counter = operation->counter,
                                 .value = (uintptr_t)operation,
                                 .flags = FAR_NO_WAIT};
    if (operation->call == CALL_PUT || operation->call == CALL_GET)
        return call_transfer(operation, job->context, region, &completion);
    const far_piece *piece = operation->pieces;
    char *elements = piece->local;
    size_t width = (size_t)operation->views->itemsize;
    if (operation->call == CALL_ATOMIC)
        return far_atomic(job->context, region, rank, piece->offset, operation->type, operation->op,
                          elements + width, elements, &completion);
    if (operation->call == CALL_COMPARE_SWAP)
        return far_compare_swap(job->context, region, rank, piece->offset, operation->type,
                                elements + width, elements + 2 * width, elements, &completion);
    return far_accumulate(job->context, region, rank, piece->offset, operation->type, operation->op,
                          elements, operation->count > 1 ? piece[1].local : NULL,
                          piece->size / width, &completion);
}

/* The caller holds a reference, since another thread may finish the operation before this returns.
 */
static int try_to_post(struct operation *operation)
{
    struct part *part = operation->part;
    if (part->posted >= MOST_POSTED)
        return FAR_ERR_BUSY;
    operation->stage = POSTED;
    part->posted++;
    PyThreadState *thread =
        operation->bytes >= LEAST_WITHOUT_GIL ? handle_enter(part->region) : NULL;
    int status = call_library(operation);
    if (thread)
        handle_exit(part->region, thread);
    if (status != FAR_OK) {
        operation->stage = UNPOSTED;
        part->posted--;
    }
    return status;
}

/* Records the outcome, and runs no Python code. Takes the reference to the message. */
static void record(struct operation *operation, int status, PyObject *message)
{
    struct part *part = operation->part;
    part->posted -= operation->stage == POSTED;
    operation->stage = FINISHED;
    operation->status = status;
    operation->message = message;
    list_remove(&operation->in_unfinished);
    job_of(operation)->unfinished--;
    if (status == FAR_OK)
        return;
    if (!message) {
        PyErr_Clear();
        operation->message = Py_NewRef(Py_None);
    }
    if (part->failure == FAR_OK) {
        part->failure = status;
        part->failure_message = Py_NewRef(operation->message);
    }
}

static int raise_later(void *error)
{
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)error), error);
    Py_DECREF((PyObject *)error);
    return -1;
}

/* A callback only wakes a waiter, so an exception in it comes from a signal handler. The waiter
 * must still be woken, and the main thread must still get the exception. */
static void call_back(PyObject *callback)
{
    PyObject *result = PyObject_CallNoArgs(callback);
    if (!result) {
        PyObject *type;
        PyObject *error;
        PyObject *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyErr_NormalizeException(&type, &error, &traceback);
        Py_DECREF(type);
        Py_XDECREF(traceback);
        result = PyObject_CallNoArgs(callback);
        if (!result)
            PyErr_WriteUnraisable(callback);
        if (Py_AddPendingCall(raise_later, error) != 0)
            Py_DECREF(error);
    }
    Py_XDECREF(result);
}

/* Follows `record`, and drops the reference of the part's list. */
static void release(struct operation *operation)
{
    release_buffers(operation);
    Py_CLEAR(operation->owner);
    PyObject *callbacks = operation->callbacks;
    operation->callbacks = NULL;
    for (Py_ssize_t i = 0; callbacks && i < PyList_Size(callbacks); i++)
        call_back(PyList_GetItem(callbacks, i));
    Py_XDECREF(callbacks);
    Py_DECREF(operation);
}

static PyObject *describe_closing(void)
{
    return PyUnicode_FromString(
        "the connection or region was closed before the operation was complete");
}

/* An event has only a code, whereas the counter gives the library's message too. */
static PyObject *describe_failure(const struct operation *operation)
{
    const struct handle *region = operation->part->region;
    if (region->kind == KIND_CONNECTION && region->is_closing)
        return describe_closing();
    while (!is_counted(operation))
        sched_yield();
    (void)far_counter_wait(operation->counter, 0, 0);
    return latest_message();
}

/* Returns how many operations it finished. */
static int reap_some(struct handle *job)
{
    far_event events[EVENTS_AT_ONCE];
    int count = far_queue_read(job->queue, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct operation *operation = (struct operation *)(uintptr_t)events[i].value;
        int status = events[i].status;
        record(operation, status, status == FAR_OK ? NULL : describe_failure(operation));
    }
    /* A callback lets other threads run, which may find these finished and resize their buffers. */
    for (int i = 0; i < count; i++)
        release_buffers((struct operation *)(uintptr_t)events[i].value);
    for (int i = 0; i < count; i++)
        release((struct operation *)(uintptr_t)events[i].value);
    return count;
}

static struct operation *oldest_of(const struct part *part)
{
    return list_is_empty(&part->unfinished)
               ? NULL
               : CONTAINER_OF(part->unfinished.next, struct operation, in_unfinished);
}

/* Reading an empty queue polls the network, which costs more than a look at a counter. */
static void reap_if_counted(struct operation *operation)
{
    if (!operation)
        return;
    Py_INCREF(&operation->object);
    while (operation->stage == POSTED && has_queue(job_of(operation)) && is_counted(operation) &&
           reap_some(job_of(operation)) > 0)
        continue;
    Py_DECREF(operation);
}

/* Returns false if the part has no room for the operation yet. */
static bool retry(struct operation *operation)
{
    const struct handle *region = operation->part->region;
    bool is_open = !region->is_closing; /* a job that is closing completes its backlog */
    int closed = region->kind == KIND_CONNECTION ? FAR_ERR_PEER : FAR_ERR_STATE;
    Py_INCREF(&operation->object);
    int status = is_open ? try_to_post(operation) : closed;
    if (status != FAR_ERR_BUSY)
        list_remove(&operation->in_unposted);
    if (status != FAR_ERR_BUSY && status != FAR_OK) {
        record(operation, status, is_open ? latest_message() : describe_closing());
        release(operation);
    }
    Py_DECREF(operation);
    return status != FAR_ERR_BUSY;
}

/* Only this takes anything off the backlog's lists, and only one thread at a time runs it. */
static void retry_backlog(struct handle *job)
{
    if (job->is_retrying || !has_queue(job))
        return;
    job->is_retrying = true;
    LIST_EACH (item, &job->backlog) {
        struct part *part = CONTAINER_OF(item, struct part, in_backlog);
        while (!list_is_empty(&part->unposted) &&
               retry(CONTAINER_OF(part->unposted.next, struct operation, in_unposted)))
            continue;
        if (list_is_empty(&part->unposted)) {
            list_remove(&part->in_backlog);
            Py_DECREF(part);
        }
    }
    job->is_retrying = false;
}

void operations_progress(struct handle *job)
{
    while (has_queue(job) && reap_some(job) > 0)
        continue;
    retry_backlog(job);
}

static bool join_backlog(struct operation *operation)
{
    struct part *part = operation->part;
    struct handle *job = job_of(operation);
    list_append(&part->unposted, &operation->in_unposted);
    if (list_is_empty(&part->in_backlog)) {
        Py_INCREF(&part->object);
        list_append(&job->backlog, &part->in_backlog);
    }
    if (job->has_retry_thread)
        return true;
    job->has_retry_thread = true;
    PyObject *result = PyObject_CallFunctionObjArgs(job->start_retrying, job, NULL);
    if (!result)
        job->has_retry_thread = false;
    Py_XDECREF(result);
    return result != NULL;
}

PyObject *operation_start(struct operation *operation)
{
    struct part *part = operation->part;
    reap_if_counted(oldest_of(part));
    if (!handle_check(part->region)) {
        Py_DECREF(operation);
        return NULL;
    }
    list_append(&part->unfinished, &operation->in_unfinished);
    job_of(operation)->unfinished++;
    Py_INCREF(&operation->object);
    int status = take_counter(operation);
    if (status == FAR_OK)
        status = list_is_empty(&part->unposted) ? try_to_post(operation) : FAR_ERR_BUSY;
    if (status == FAR_OK) {
        reap_if_counted(operation);
        return &operation->object;
    }
    if (status != FAR_ERR_BUSY) {
        /* Another thread's flush may be waiting for it already. */
        PyObject *message = latest_message();
        record(operation, FAR_OK, message);
        release(operation);
        if (message)
            raise_message(status, message);
    } else if (join_backlog(operation)) {
        return &operation->object;
    }
    Py_DECREF(operation);
    return NULL;
}

/* One round of waiting, which the caller repeats, so that Python handles signals in between. */
static void wait_once(struct operation *operation, int64_t timeout_ns)
{
    struct handle *job = job_of(operation);
    struct operation *awaited = operation;
    if (operation->stage == UNPOSTED) {
        awaited = oldest_of(operation->part);
        timeout_ns = timeout_ns < RETRY_NS ? timeout_ns : RETRY_NS;
    }
    Py_INCREF(&awaited->object);
    if (timeout_ns > 0 && awaited->stage == POSTED && handle_is_open(job)) {
        PyThreadState *thread = handle_enter(job);
        (void)far_counter_wait(awaited->counter, awaited->counted_before + 1, timeout_ns);
        handle_exit(job, thread);
    } else if (timeout_ns > 0) {
        pause_briefly();
    }
    reap_if_counted(awaited);
    Py_DECREF(awaited);
    retry_backlog(job);
}

static PyObject *operation_poll(PyObject *object, PyObject *timeout)
{
    struct operation *operation = (struct operation *)object;
    if (operation->stage == FINISHED)
        return Py_NewRef(Py_True);
    long long timeout_ns = PyLong_AsLongLong(timeout);
    if (timeout_ns == -1 && PyErr_Occurred())
        return NULL;
    if (job_of(operation)->forks != forks && !handle_check(job_of(operation)))
        return NULL;
    wait_once(operation, timeout_ns);
    return PyBool_FromLong(operation->stage == FINISHED);
}

static PyObject *operation_result(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    const struct operation *operation = (struct operation *)object;
    if (operation->status != FAR_OK)
        return raise_message(operation->status, operation->message);
    return operation->elements ? PySequence_GetItem(operation->elements, 0) : Py_NewRef(Py_None);
}

static PyObject *operation_owner(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    PyObject *owner = ((struct operation *)object)->owner;
    return Py_NewRef(owner ? owner : Py_None);
}

static PyObject *operation_when_finished(PyObject *object, PyObject *callback)
{
    struct operation *operation = (struct operation *)object;
    PyObject *fresh = PyList_New(0); /* this may collect garbage, and so comes before the test */
    if (!fresh)
        return NULL;
    bool is_finished = operation->stage == FINISHED;
    if (!is_finished && !operation->callbacks)
        operation->callbacks = Py_NewRef(fresh);
    Py_DECREF(fresh);
    if (is_finished)
        return PyObject_CallNoArgs(callback);
    return PyList_Append(operation->callbacks, callback) == 0 ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef operation_methods[] = {{"_poll", operation_poll, METH_O, NULL},
                                          {"_result", operation_result, METH_NOARGS, NULL},
                                          {"_owner", operation_owner, METH_NOARGS, NULL},
                                          {"_when_finished", operation_when_finished, METH_O, NULL},
                                          {0}};
static PyType_Slot operation_slots[] = {
    SLOT(Py_tp_dealloc, operation_free), {Py_tp_methods, operation_methods}, {0}};
PyType_Spec operation_spec = {"farside._native.Operation", sizeof(struct operation), 0,
                              NATIVE_TYPE | Py_TPFLAGS_BASETYPE, operation_slots};

static PyObject *progress(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *job;
    if (!PyArg_ParseTuple(arguments, "O&", parse_job, &job))
        return NULL;
    operations_progress(job);
    return Py_NewRef(Py_None);
}

/* The retrying thread ends when this returns false. */
static PyObject *keep_retrying(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *job;
    if (!PyArg_ParseTuple(arguments, "O&", parse_job, &job))
        return NULL;
    job->has_retry_thread = !list_is_empty(&job->backlog);
    return PyBool_FromLong(job->has_retry_thread);
}

PyMethodDef operation_functions[] = {{"progress", progress, METH_VARARGS, NULL},
                                     {"keep_retrying", keep_retrying, METH_VARARGS, NULL},
                                     {0}};
