/* The collectives. The library trusts its caller for the sizes of buffers, so they are checked
 * here. */
#include "python/native.h"

struct buffers {
    struct handle *team;
    Py_buffer destination, source;
};

static bool take(struct buffers *buffers, PyObject *destination, PyObject *source)
{
    return buffer_take(destination, "the destination", true, &buffers->destination) &&
           buffer_take(source, "the source", false, &buffers->source) &&
           handle_check(buffers->team);
}

static PyObject *release(struct buffers *buffers, PyObject *result)
{
    PyBuffer_Release(&buffers->destination);
    PyBuffer_Release(&buffers->source);
    return result;
}

static bool have_equal_sizes(const struct buffers *buffers)
{
    if (buffers->destination.len == buffers->source.len)
        return true;
    raise_error(FAR_ERR_ARGUMENT, "the destination has %zd bytes, and the source %zd",
                buffers->destination.len, buffers->source.len);
    return false;
}

static bool find_common_type(const struct buffers *buffers, far_type *type)
{
    far_type other;
    if (!buffer_element_type(&buffers->source, type) ||
        !buffer_element_type(&buffers->destination, &other))
        return false;
    if (*type != other)
        raise_error(FAR_ERR_ARGUMENT, "the destination and the source differ in type");
    return *type == other;
}

static PyObject *barrier(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *team;
    if (!PyArg_ParseTuple(arguments, "O&", parse_team, &team) || !handle_check(team))
        return NULL;
    PyThreadState *thread = team_enter(team);
    int status = far_barrier(team->pointer);
    team_exit(team, thread);
    return none_or_raise(status);
}

static PyObject *broadcast(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct buffers at = {0};
    PyObject *buffer;
    int root;
    if (!PyArg_ParseTuple(arguments, "O&Oi", parse_team, &at.team, &buffer, &root) ||
        !handle_check(at.team))
        return NULL;
    bool is_root = root == far_team_rank(at.team->pointer);
    if (!buffer_take(buffer, "the buffer", !is_root, &at.source) || !handle_check(at.team))
        return release(&at, NULL);
    PyThreadState *thread = team_enter(at.team);
    int status = far_broadcast(at.team->pointer, is_root ? NULL : at.source.buf, at.source.buf,
                               (size_t)at.source.len, root);
    team_exit(at.team, thread);
    return release(&at, none_or_raise(status));
}

/* With the last argument, which says whether it is exclusive, this is a scan. */
static PyObject *reduce(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct buffers at = {0};
    PyObject *destination;
    PyObject *source;
    int op;
    int exclusive = -1;
    far_type type;
    if (!PyArg_ParseTuple(arguments, "O&OOi|p", parse_team, &at.team, &destination, &source, &op,
                          &exclusive) ||
        !take(&at, destination, source) || !find_common_type(&at, &type) || !have_equal_sizes(&at))
        return release(&at, NULL);
    size_t count = (size_t)(at.source.len / at.source.itemsize);
    PyThreadState *thread = team_enter(at.team);
    far_team *team = at.team->pointer;
    int status =
        exclusive < 0
            ? far_reduce(team, at.destination.buf, at.source.buf, count, type, (far_op)op)
            : far_scan(team, at.destination.buf, at.source.buf, count, type, (far_op)op, exclusive);
    team_exit(at.team, thread);
    return release(&at, none_or_raise(status));
}

/* What the members of a gather agree on first, so that a bad argument fails on all of them alike.
 */
struct gather_plan {
    int64_t total;
    struct {
        int64_t room;
        int64_t
            misplaced; /* the rank of a member whose source would be overwritten, or INT64_MAX */
    } least;
};

static int plan_gather(far_team *team, const struct buffers *at, struct gather_plan *plan)
{
    int64_t size = at->source.len;
    int64_t place = 0;
    int status = far_reduce(team, &plan->total, &size, 1, FAR_INT64, FAR_SUM);
    if (status == FAR_OK)
        status = far_scan(team, &place, &size, 1, FAR_INT64, FAR_SUM, true);
    if (status != FAR_OK)
        return status;
    int64_t offset = (intptr_t)at->source.buf - (intptr_t)at->destination.buf;
    bool is_misplaced = size > 0 && offset != place && offset < plan->total && -offset < size;
    plan->least.room = at->destination.len;
    plan->least.misplaced = is_misplaced ? far_team_rank(team) : INT64_MAX;
    return far_reduce(team, &plan->least, &plan->least, 2, FAR_INT64, FAR_MIN);
}

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct buffers at = {0};
    PyObject *destination;
    PyObject *source;
    if (!PyArg_ParseTuple(arguments, "O&OO", parse_team, &at.team, &destination, &source) ||
        !take(&at, destination, source))
        return release(&at, NULL);
    struct gather_plan plan = {0};
    PyThreadState *thread = team_enter(at.team);
    far_team *team = at.team->pointer;
    int status = plan_gather(team, &at, &plan);
    if (status == FAR_OK && plan.total <= plan.least.room && plan.least.misplaced == INT64_MAX)
        status = far_gather(team, at.destination.buf, at.source.buf, (size_t)at.source.len);
    team_exit(at.team, thread);
    if (status != FAR_OK)
        return release(&at, raise_latest(status));
    if (plan.total > plan.least.room)
        return release(&at, raise_error(FAR_ERR_ARGUMENT,
                                        "the sources have %lld bytes, and a destination only %lld",
                                        (long long)plan.total, (long long)plan.least.room));
    if (plan.least.misplaced != INT64_MAX)
        return release(&at, raise_error(FAR_ERR_ARGUMENT,
                                        "the source of member %d overlaps its destination, and is "
                                        "not at that member's place",
                                        (int)plan.least.misplaced));
    return release(&at, PyLong_FromLongLong(plan.total));
}

static PyObject *alltoall(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct buffers at = {0};
    PyObject *destination;
    PyObject *source;
    if (!PyArg_ParseTuple(arguments, "O&OO", parse_team, &at.team, &destination, &source) ||
        !take(&at, destination, source) || !have_equal_sizes(&at))
        return release(&at, NULL);
    int members = far_team_size(at.team->pointer);
    if (at.source.len % members != 0)
        return release(&at,
                       raise_error(FAR_ERR_ARGUMENT, "%zd bytes do not divide among %d members",
                                   at.source.len, members));
    PyThreadState *thread = team_enter(at.team);
    int status = far_alltoall(at.team->pointer, at.destination.buf, at.source.buf,
                              (size_t)(at.source.len / members));
    team_exit(at.team, thread);
    return release(&at, none_or_raise(status));
}

PyMethodDef collective_functions[] = {
    {"barrier", barrier, METH_VARARGS, NULL},   {"broadcast", broadcast, METH_VARARGS, NULL},
    {"reduce", reduce, METH_VARARGS, NULL},     {"gather", gather, METH_VARARGS, NULL},
    {"alltoall", alltoall, METH_VARARGS, NULL}, {0}};
