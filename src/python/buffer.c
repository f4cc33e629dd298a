/* Checking the caller's buffers and numbers, and memory from far_alloc as a buffer. */
#include "python/native.h"

#include <string.h>

/* In a format, O is a reference to an object, unless it is in a field's name, between colons. */
static bool holds_objects(const char *format)
{
    for (bool is_in_name = false; format && *format; format++) {
        is_in_name ^= *format == ':';
        if (*format == 'O' && !is_in_name)
            return true;
    }
    return false;
}

bool buffer_take(PyObject *object, const char *role, bool is_written, Py_buffer *view)
{
    if (PyObject_GetBuffer(object, view, PyBUF_FULL_RO) != 0)
        return false;
    const char *fault = NULL;
    if (!PyBuffer_IsContiguous(view, 'C'))
        fault = "is not contiguous in C order";
    else if (is_written && view->readonly)
        fault = "is read-only";
    else if (holds_objects(view->format))
        fault = "holds references to Python objects";
    if (!fault)
        return true;
    PyBuffer_Release(view);
    raise_error(FAR_ERR_ARGUMENT, "%s %s", role, fault);
    return false;
}

bool buffer_element_type(const Py_buffer *view, far_type *type)
{
    static const struct {
        const char *format;
        far_type type;
    } floats[] = {{"f", FAR_FLOAT},           {"d", FAR_DOUBLE},
                  {"g", FAR_LONG_DOUBLE},     {"Zf", FAR_FLOAT_COMPLEX},
                  {"Zd", FAR_DOUBLE_COMPLEX}, {"Zg", FAR_LONG_DOUBLE_COMPLEX}};
    const char *format = view->format ? view->format : "B";
    const char *code = format + strspn(format, PY_LITTLE_ENDIAN ? "@=^<" : "@=^>!");
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        *type = floats[i].type;
        if (strcmp(code, floats[i].format) == 0)
            return true;
    }
    for (int width = 0; width < 4 && strlen(code) == 1; width++) {
        *type = (far_type)((strchr("bhilqn", *code) ? FAR_INT8 : FAR_UINT8) + width);
        if (view->itemsize == 1 << width && strchr("bhilqnBHILQN", *code))
            return true;
    }
    raise_error(FAR_ERR_ARGUMENT, "there is no arithmetic on elements of the format '%s'", format);
    return false;
}

static bool parse_unsigned(PyObject *object, const char *role, uint64_t *value)
{
    PyObject *number = PyNumber_Index(object);
    if (!number)
        return false;
    *value = PyLong_AsUnsignedLongLong(number);
    bool fits = *value != UINT64_MAX || !PyErr_Occurred();
    if (!fits) {
        PyErr_Clear();
        raise_error(FAR_ERR_ARGUMENT, "%s is from 0 to 2**64 - 1, not %S", role, number);
    }
    Py_DECREF(number);
    return fits;
}

int parse_offset(PyObject *object, void *offset)
{
    uint64_t value;
    if (!parse_unsigned(object, "an offset", &value))
        return false;
    *(size_t *)offset = value;
    return true;
}

int parse_value(PyObject *object, void *value)
{
    return parse_unsigned(object, "a notification's value or a tag", value);
}

/* Every view holds a reference to this, so the memory outlasts them all. */
struct memory {
    PyObject object;
    void *base;
    Py_ssize_t size;
};

static int memory_get_buffer(PyObject *object, Py_buffer *view, int flags)
{
    struct memory *memory = (struct memory *)object;
    return PyBuffer_FillInfo(view, object, memory->base, memory->size, false, flags);
}

static void memory_free(PyObject *object)
{
    (void)far_free(((struct memory *)object)->base);
    free_object(object);
}

static PyType_Slot memory_slots[] = {
    SLOT(Py_bf_getbuffer, memory_get_buffer), SLOT(Py_tp_dealloc, memory_free), {0}};
PyType_Spec memory_spec = {"farside._native.Memory", sizeof(struct memory), 0, NATIVE_TYPE,
                           memory_slots};

static PyObject *alloc(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "n", &size))
        return NULL;
    if (size < 0)
        return raise_error(FAR_ERR_ARGUMENT, "cannot allocate %zd bytes", size);
    struct memory *memory = (struct memory *)PyType_GenericAlloc(memory_type, 0);
    if (!memory)
        return NULL;
    memory->size = size;
    PyThreadState *thread = PyEval_SaveThread();
    int status = far_alloc(size ? (size_t)size : 1, &memory->base); /* a view needs an address */
    PyEval_RestoreThread(thread);
    PyObject *view =
        status == FAR_OK ? PyMemoryView_FromObject(&memory->object) : raise_latest(status);
    Py_DECREF(memory);
    return view;
}

PyMethodDef buffer_functions[] = {{"alloc", alloc, METH_VARARGS, NULL}, {0}};
