/* Accidents that only the unruly module can arrange. */
#include "support/troupe.h"
#include "unruly.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

static struct unruly *unruly;
static far_region *region;
static char memory[MIB];

static void set_up(void)
{
    join();
    void *module = dlopen(UNRULY_MODULE, RTLD_NOW | RTLD_NOLOAD);
    CHECK(module);
    unruly = dlsym(module, "unruly");
    CHECK_OK(far_region_expose(world, memory, sizeof memory, NULL, &region));
    troupe_meet();
}

static void *release_later(void *unused)
{
    sleep_ms(200);
    unruly->holds_transfer = false;
    return unused;
}

/* A death cuts far_region_destroy short, while a living origin's transfer is under way. */
static void withdraw_during_a_transfer(void)
{
    set_up();
    unruly->holds_transfer = rank == 0;
    troupe_meet();
    if (rank == 2) {
        await_cue(1);
        raise(SIGKILL);
    } else if (rank == 1) {
        memset(memory, 1, sizeof memory);
        CHECK_OK(far_put(NULL, region, 0, 0, memory, sizeof memory, NULL));
    } else {
        pthread_t thread;
        AWAIT(unruly->has_held_transfer);
        stage->cue = 1;
        CHECK_EQUAL(far_wait_signal(region, 0, FAR_EQ, 2, FAR_FOREVER, NULL), FAR_ERR_PEER);
        CHECK_EQUAL(pthread_create(&thread, NULL, release_later, NULL), 0);
        CHECK_EQUAL(far_region_destroy(region), FAR_ERR_PEER);
        CHECK(!memchr(memory, 0, sizeof memory)); /* so nothing is still to be written */
        pthread_join(thread, NULL);
    }
    stage->cue++;
    await_cue(3);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

/* As when UCX cannot unpack a key. Nothing has moved, so nobody needs to be given up. */
static void refuse_transfers(void)
{
    set_up();
    unruly->refuses_transfers = true;
    troupe_meet();
    if (rank == 1) {
        memset(memory, 1, sizeof memory);
        CHECK_OK(far_put(NULL, region, 0, 0, memory, sizeof memory, NULL));
        memset(memory, 0, sizeof memory);
        CHECK_OK(far_get(NULL, region, 0, 0, memory, sizeof memory, NULL));
        CHECK(!memchr(memory, 0, sizeof memory));
    }
    troupe_meet();
    leave();
}

/* The target is leaving. Of five processes, it neither watches the origin nor awaits it directly.
 */
static void fail_a_transfer_while_leaving(void)
{
    set_up();
    unruly->fails_transfers = rank == 0;
    troupe_meet();
    if (rank == 2) {
        sleep_ms(200); /* the outcome is the same if the target has not begun to leave by then */
        CHECK_EQUAL(far_put(NULL, region, 0, 0, memory, sizeof memory, NULL), FAR_ERR_PEER);
    }
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static const char *mishap;

static void *get_in_vain(void *unused)
{
    CHECK_EQUAL(far_get(NULL, region, 1, 0, memory, 8, NULL), FAR_ERR_PEER);
    return unused;
}

/* As when a connection is reset and made anew. Both go on talking, but neither may hang. */
static void lose_a_message(void)
{
    set_up();
    if (rank == 0) /* this thread takes the first port */
        CHECK_OK(far_get(NULL, region, 1, 0, memory, 8, NULL));
    troupe_meet();
    unruly->loses_a_reply = rank == 0 && strcmp(mishap, "reply") == 0;
    unruly->loses_a_batch = rank == 1 && strcmp(mishap, "reply") != 0;
    troupe_meet();
    if (rank == 0 && strcmp(mishap, "own_port") == 0) {
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, get_in_vain, NULL), 0);
        pthread_join(thread, NULL);
    } else if (rank == 0) {
        get_in_vain(NULL);
    }
    troupe_meet();
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 2);
    mishap = arguments[1];
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    if (strcmp(mishap, "refusal") == 0) {
        troupe_run(2, refuse_transfers, NOBODY);
    } else if (strcmp(mishap, "leaving") == 0) {
        troupe_run(5, fail_a_transfer_while_leaving, NOBODY);
    } else if (strcmp(mishap, "withdrawal") == 0) {
        troupe_run(3, withdraw_during_a_transfer, 2);
    } else {
        setenv("FARSIDE_TIMEOUT", "2", 1);
        troupe_run(2, lose_a_message, NOBODY);
    }
    return 0;
}
