/* A context in a job of a million processes keeps memory only for those that it uses. */
#include "rma/origin/lane.h"
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { PROCESSES = 1000000, USED = 40, BYTES_FOR_EACH = 2048 };

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void unused_processes_cost_nothing(void **state)
{
    (void)state;
    far_job *job;
    far_context *context;
    struct lane *lane;
    assert_int_equal(far_job_join(NULL, &job), FAR_OK);
    job->size = PROCESSES; /* nothing is sent, so the others need not exist */
    size_t before = heap_in_use();
    assert_int_equal(far_context_create(job, 0, &context), FAR_OK);
    job->size = 1;
    context->port_plus_one = 1;
    spin_lock(&context->lock);
    for (int process = 1; process < PROCESSES; process += PROCESSES / USED) {
        assert_int_equal(lane_find(context, process, &lane), FAR_OK);
        assert_ptr_equal(lane_of(context, process), lane);
        assert_null(lane_of(context, process + 1));
    }
    spin_unlock(&context->lock);
    assert_in_range(heap_in_use() - before, 0, USED * BYTES_FOR_EACH);
    assert_int_equal(far_job_leave(job), FAR_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(unused_processes_cost_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
