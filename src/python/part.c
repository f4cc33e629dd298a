/* A member's part of a region: what it is like, and what a flush of it has to wait for. */
#include "python/operation.h"

static void part_free(PyObject *object)
{
    struct part *part = (struct part *)object;
    Py_XDECREF(part->failure_message);
    Py_DECREF(part->region);
    Py_DECREF(part->operation_class);
    free_object(object);
}

static PyObject *part_unfinished(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    PyObject *operations = PyList_New(0);
    LIST_EACH (item, &((struct part *)object)->unfinished) {
        struct operation *operation = CONTAINER_OF(item, struct operation, in_unfinished);
        if (operations && PyList_Append(operations, &operation->object) != 0)
            Py_CLEAR(operations);
    }
    return operations;
}

static PyObject *part_check(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    struct part *part = (struct part *)object;
    int failure = part->failure;
    PyObject *message = part->failure_message;
    if (failure == FAR_OK)
        return Py_NewRef(Py_None);
    part->failure = FAR_OK;
    part->failure_message = NULL;
    raise_message(failure, message);
    Py_DECREF(message);
    return NULL;
}

static PyMethodDef part_methods[] = {{"unfinished", part_unfinished, METH_NOARGS, NULL},
                                     {"check", part_check, METH_NOARGS, NULL},
                                     {0}};
static PyType_Slot part_slots[] = {
    SLOT(Py_tp_dealloc, part_free), {Py_tp_methods, part_methods}, {0}};
PyType_Spec part_spec = {"farside._native.Part", sizeof(struct part), 0, NATIVE_TYPE, part_slots};

static PyObject *open_part(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static const char *const ways[] = {
        [FAR_WAY_DIRECT] = "direct", [FAR_WAY_AGENT] = "agent", [FAR_WAY_WIRE] = "wire"};
    struct handle *region;
    int rank;
    PyTypeObject *class;
    if (!PyArg_ParseTuple(arguments, "O&iO!", parse_region, &region, &rank, &PyType_Type, &class) ||
        !handle_check(region))
        return NULL;
    if (!PyType_IsSubtype(class, operation_type))
        return PyErr_Format(PyExc_TypeError, "%R is no class of operations", class);
    far_region_info info;
    int status = far_region_query(region->pointer, rank, &info);
    if (status != FAR_OK)
        return raise_latest(status);
    struct part *part = (struct part *)PyType_GenericAlloc(part_type, 0);
    if (!part)
        return NULL;
    part->region = (struct handle *)Py_NewRef(&region->object);
    part->rank = rank;
    part->operation_class = (PyTypeObject *)Py_NewRef((PyObject *)class);
    list_init(&part->unfinished);
    list_init(&part->unposted);
    list_init(&part->in_backlog);
    return Py_BuildValue("NnsO", part, (Py_ssize_t)info.size, ways[info.way],
                         info.is_read_only ? Py_True : Py_False);
}

PyMethodDef part_functions[] = {{"open_part", open_part, METH_VARARGS, NULL}, {0}};
