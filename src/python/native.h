/* farside._native, the part of the Python package that owns the library's objects and the buffers
 * that they use. It is in C so that no exception, such as KeyboardInterrupt, can come between a
 * call of the library and the record of its result. The GIL protects every field here. */
#ifndef FARSIDE_PYTHON_NATIVE_H
#define FARSIDE_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000 /* one build serves Python 3.11 and every later one */
#include <Python.h>

#include "base/list.h"
#include "farside.h"
#include <pthread.h>

enum kind { KIND_JOB, KIND_TEAM, KIND_REGION, KIND_CONNECTION };

/* An object of the library. An open one holds a reference to itself, so neither garbage collection
 * nor the interpreter's exit frees memory that another process may be using. */
struct handle {
    PyObject object;
    enum kind kind;
    void *pointer; /* NULL once the library's object is gone */
    struct handle *job;
    unsigned forks;   /* as counted in the process that made it */
    bool is_closing;  /* no call may begin */
    int users;        /* threads that are inside the library with it */
    far_queue *queue; /* a job's completions, or a region's notifications */
    struct link in_job;

    /* A job's. */
    far_context *context;
    struct link children;
    size_t unfinished;   /* operations */
    far_counter *spare;  /* of an operation that has succeeded, for the next one */
    struct link backlog; /* the parts that have operations which are not posted yet */
    PyObject *start_retrying;
    bool has_retry_thread, is_retrying;

    /* A team's. */
    pthread_mutex_t collective_lock;
    int regions;

    /* A region's. */
    struct handle *team;
    Py_buffer exposed;
};

/* A member's part of a region, as the target of operations. */
struct part {
    PyObject object;
    struct handle *region;
    int rank;
    PyTypeObject *operation_class; /* the package's subclass of operation_type */
    int posted;                    /* how many of its operations have room in the job's queue */
    struct link unfinished, unposted;
    struct link in_backlog;
    int failure; /* the first since the latest flush */
    PyObject *failure_message;
};

/* module.c */
extern PyTypeObject *handle_type, *part_type, *operation_type;
extern unsigned forks;
PyObject *latest_message(void);
PyObject *raise_message(int code, PyObject *message);
/* These raise the package's exception for a code, and return NULL. */
PyObject *raise_latest(int code);
PyObject *raise_error(int code, const char *format, ...);
PyObject *none_or_raise(int status);
void free_object(PyObject *object);
/* Sleeps with the GIL released. */
void pause_briefly(void);
#define SLOT(name, function)                  \
    {                                         \
        name, __extension__(void *)(function) \
    }
#define NATIVE_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* buffer.c */
extern PyType_Spec memory_spec;
extern PyTypeObject *memory_type;
extern PyMethodDef buffer_functions[];
/* `role` names the buffer in errors. A failure leaves nothing to release. */
bool buffer_take(PyObject *object, const char *role, bool is_written, Py_buffer *view);
bool buffer_element_type(const Py_buffer *view, far_type *type);
/* Converters for PyArg_ParseTuple, which would let these wrap round. */
int parse_offset(PyObject *object, void *offset);
int parse_value(PyObject *object, void *value);

/* handle.c */
extern PyType_Spec handle_spec;
extern PyMethodDef handle_functions[];
bool handle_is_open(const struct handle *handle);
/* Raises StateError unless it is open. */
bool handle_check(const struct handle *handle);
/* Converters for PyArg_ParseTuple. A connection counts as a region. */
int parse_job(PyObject *object, void *job);
int parse_team(PyObject *object, void *team);
int parse_region(PyObject *object, void *region);
/* Between these two the GIL is released, and the open handle stays valid. */
PyThreadState *handle_enter(struct handle *handle);
void handle_exit(struct handle *handle, PyThreadState *thread);
/* The same for a team, on which only one thread at a time may make a collective call. */
PyThreadState *team_enter(struct handle *team);
void team_exit(struct handle *team, PyThreadState *thread);

/* part.c, transfer.c, collective.c */
extern PyType_Spec part_spec;
extern PyMethodDef part_functions[], transfer_functions[], collective_functions[];

#endif
