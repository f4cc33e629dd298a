/* An operation, from before it is posted until its buffers are released. */
#ifndef FARSIDE_PYTHON_OPERATION_H
#define FARSIDE_PYTHON_OPERATION_H

#include "python/native.h"

enum { MOST_POSTED = 128 }; /* for each part */

enum call { CALL_PUT, CALL_GET, CALL_ATOMIC, CALL_COMPARE_SWAP, CALL_ACCUMULATE };
enum stage { UNPOSTED, POSTED, FINISHED };

struct operation {
    PyObject object;
    struct part *part;
    PyObject *owner; /* kept until it finishes, since a connection is closed when it is collected */
    PyObject *callbacks;
    enum stage stage;
    struct link in_unfinished, in_unposted;
    /* A thread that waits for the operation does so on this, since any thread may take its event
     * from the job's queue. */
    far_counter *counter;
    uint64_t counted_before; /* what the counter read when this operation got it */
    int status;
    PyObject *message;
    PyObject *elements; /* an atomic's, of which the first is its result */

    enum call call;
    bool notifies;
    uint64_t notice;
    far_type type;
    far_op op;
    size_t bytes;
    size_t count; /* of `views` and of `pieces` */
    Py_buffer *views;
    far_piece *pieces;
    Py_buffer first_view;
    far_piece first_piece;
};

extern PyType_Spec operation_spec;
extern PyMethodDef operation_functions[];

/* Has room for `count` pieces. */
struct operation *operation_new(struct part *part, PyObject *owner, enum call call, size_t count);
bool operation_add_piece(struct operation *operation, size_t offset, PyObject *buffer,
                         const char *role, bool is_written);
/* Posts it, or leaves it in the backlog. Takes the caller's reference, and returns it or NULL. */
PyObject *operation_start(struct operation *operation);
/* Reads the job's queue until it is empty, as its descriptor requires, and retries the backlog. */
void operations_progress(struct handle *job);

#endif
