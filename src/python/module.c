/* The module itself, and its errors. */
#include "python/operation.h"

#include <time.h>

enum { PAUSE_NS = 200 * 1000 };

PyTypeObject *handle_type, *part_type, *operation_type, *memory_type;
unsigned forks;
static PyObject *make_error;

PyObject *latest_message(void)
{
    return PyUnicode_FromFormat("%s", far_error_message());
}

PyObject *raise_message(int code, PyObject *message)
{
    PyObject *error = PyObject_CallFunction(make_error, "iO", code, message);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *raise_error(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (message)
        raise_message(code, message);
    Py_XDECREF(message);
    return NULL;
}

PyObject *raise_latest(int code)
{
    return raise_error(code, "%s", far_error_message());
}

PyObject *none_or_raise(int status)
{
    return status < 0 ? raise_latest(status) : Py_NewRef(Py_None);
}

void free_object(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    (PyType_IS_GC(type) ? PyObject_GC_Del : PyObject_Free)(object);
    Py_DECREF(type);
}

void pause_briefly(void)
{
    PyThreadState *thread = PyEval_SaveThread();
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    PyEval_RestoreThread(thread);
}

static void count_fork(void)
{
    forks++;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool fill(PyObject *module)
{
    PyObject *errors = PyImport_ImportModule("farside._errors");
    make_error = errors ? PyObject_GetAttrString(errors, "make_error") : NULL;
    Py_XDECREF(errors);
    if (!make_error)
        return false;
    if (pthread_atfork(NULL, NULL, count_fork) != 0) {
        PyErr_NoMemory();
        return false;
    }
    PyMethodDef *tables[] = {buffer_functions,   handle_functions,    part_functions,
                             transfer_functions, operation_functions, collective_functions};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (PyModule_AddFunctions(module, tables[i]) != 0)
            return false;
    return add_type(module, &handle_spec, &handle_type) &&
           add_type(module, &part_spec, &part_type) &&
           add_type(module, &operation_spec, &operation_type) &&
           add_type(module, &memory_spec, &memory_type) &&
           PyModule_AddStringConstant(module, "version", far_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "farside._native",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
