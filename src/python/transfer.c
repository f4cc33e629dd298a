/* The arguments of puts, gets and atomics. Each call begins with a part and its owner. */
#include "python/operation.h"

static PyObject *start_if(bool is_ready, struct operation *operation)
{
    if (is_ready)
        return operation_start(operation);
    Py_XDECREF((PyObject *)operation);
    return NULL;
}

static struct operation *new_transfer(struct part *part, PyObject *owner, bool is_put, size_t count,
                                      PyObject *notice)
{
    uint64_t value = 0;
    if (notice != Py_None && !parse_value(notice, &value))
        return NULL;
    struct operation *operation = operation_new(part, owner, is_put ? CALL_PUT : CALL_GET, count);
    if (operation) {
        operation->notifies = notice != Py_None;
        operation->notice = value;
    }
    return operation;
}

static bool add_local(struct operation *operation, size_t offset, PyObject *buffer)
{
    bool is_get = operation->call == CALL_GET;
    return operation_add_piece(operation, offset, buffer, is_get ? "the destination" : "the source",
                               is_get);
}

/* A large copy evicts the interpreter from the cache, so that each line of code that the next call
 * runs is a miss. This call therefore takes its arguments with no tuple and no format. */
static PyObject *transfer(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    enum { PART, OWNER, IS_PUT, OFFSET, BUFFER, NOTICE, ARGUMENTS };
    if (count != ARGUMENTS || !Py_IS_TYPE(arguments[PART], part_type))
        return PyErr_Format(PyExc_TypeError, "this call needs a part and %d more arguments",
                            ARGUMENTS - 1);
    size_t offset;
    if (!parse_offset(arguments[OFFSET], &offset))
        return NULL;
    struct operation *operation = new_transfer((struct part *)arguments[PART], arguments[OWNER],
                                               arguments[IS_PUT] == Py_True, 1, arguments[NOTICE]);
    return start_if(operation && add_local(operation, offset, arguments[BUFFER]), operation);
}

static bool add_pair(struct operation *operation, PyObject *pair)
{
    if (!PyTuple_Check(pair) || PyTuple_Size(pair) != 2) {
        PyErr_SetString(PyExc_TypeError, "each piece must be a tuple of an offset and a buffer");
        return false;
    }
    size_t offset;
    return parse_offset(PyTuple_GetItem(pair, 0), &offset) &&
           add_local(operation, offset, PyTuple_GetItem(pair, 1));
}

static PyObject *transfer_list(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct part *part;
    PyObject *owner;
    int is_put;
    PyObject *pairs;
    PyObject *notice;
    if (!PyArg_ParseTuple(arguments, "O!OpO!O", part_type, &part, &owner, &is_put, &PyTuple_Type,
                          &pairs, &notice))
        return NULL;
    Py_ssize_t count = PyTuple_Size(pairs);
    struct operation *operation = new_transfer(part, owner, is_put, (size_t)count, notice);
    bool is_ready = operation != NULL;
    for (Py_ssize_t i = 0; is_ready && i < count; i++)
        is_ready = add_pair(operation, PyTuple_GetItem(pairs, i));
    return start_if(is_ready, operation);
}

/* `elements` has the old value and the operand, or with no `op` the expected and desired values. */
static PyObject *atomic(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct part *part;
    PyObject *owner;
    size_t offset;
    PyObject *elements;
    int op = -1;
    if (!PyArg_ParseTuple(arguments, "O!OO&O|i", part_type, &part, &owner, parse_offset, &offset,
                          &elements, &op))
        return NULL;
    struct operation *operation =
        operation_new(part, owner, op < 0 ? CALL_COMPARE_SWAP : CALL_ATOMIC, 1);
    if (!operation)
        return NULL;
    operation->op = (far_op)op;
    operation->elements = Py_NewRef(elements);
    return start_if(operation_add_piece(operation, offset, elements, "the operand", true) &&
                        buffer_element_type(operation->views, &operation->type),
                    operation);
}

static bool add_old_values(struct operation *operation, PyObject *old)
{
    far_type type;
    if (!operation_add_piece(operation, 0, old, "the buffer for the old values", true) ||
        !buffer_element_type(&operation->views[1], &type))
        return false;
    if (type == operation->type && operation->views[1].len == operation->views[0].len)
        return true;
    raise_error(FAR_ERR_ARGUMENT, "the old values and the operands differ in type or number");
    return false;
}

static PyObject *accumulate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct part *part;
    PyObject *owner;
    size_t offset;
    PyObject *operands;
    int op;
    PyObject *old;
    if (!PyArg_ParseTuple(arguments, "O!OO&OiO", part_type, &part, &owner, parse_offset, &offset,
                          &operands, &op, &old))
        return NULL;
    struct operation *operation = operation_new(part, owner, CALL_ACCUMULATE, 2);
    if (!operation)
        return NULL;
    operation->op = (far_op)op;
    return start_if(operation_add_piece(operation, offset, operands, "the source", false) &&
                        buffer_element_type(operation->views, &operation->type) &&
                        (old == Py_None || add_old_values(operation, old)),
                    operation);
}

PyMethodDef transfer_functions[] = {
    {"transfer", (PyCFunction)(void (*)(void))transfer, METH_FASTCALL, NULL},
    {"transfer_list", transfer_list, METH_VARARGS, NULL},
    {"atomic", atomic, METH_VARARGS, NULL},
    {"accumulate", accumulate, METH_VARARGS, NULL},
    {0}};
