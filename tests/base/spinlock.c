/* A thread that waits for a spinlock may hold other locks, so it must not be cancelled there. */
#include "base/spinlock.h"

#include "base/sleep.h"
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct spinlock lock;
static _Atomic bool is_cancelled;

static void *take_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    is_cancelled = true;
    spin_lock(&lock);
    spin_unlock(&lock);
    return unused;
}

static void waiting_is_no_cancellation_point(void **state)
{
    (void)state;
    pthread_t thread;
    void *result;
    spin_lock(&lock);
    assert_int_equal(pthread_create(&thread, NULL, take_while_cancelled, NULL), 0);
    while (!is_cancelled)
        sleep_for(MILLISECOND);
    sleep_for(20 * MILLISECOND); /* time for the thread to stop spinning, and sleep */
    spin_unlock(&lock);
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_null(result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(waiting_is_no_cancellation_point)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
