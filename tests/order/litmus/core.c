/* The litmus tests through farside.h. The argument `ordered` asks for a job that needs no fences;
 * `unfenced` leaves them out of one that does, and must fail. */
#include "litmus.h"
#include "support/world.h"

#define WORD sizeof(uint64_t)

static struct area area;
static far_queue *notifications;

static size_t offset_of(int rank, size_t at)
{
    return area.starts[rank] + at * WORD;
}

static void put(int rank, size_t at, const uint64_t *source, size_t count)
{
    CHECK_OK(
        far_put(NULL, area.region, rank, offset_of(rank, at), source, count * WORD, FAR_BY_FLUSH));
}

static void get(int rank, size_t at, uint64_t *destination, size_t count)
{
    CHECK_OK(
        far_get(NULL, area.region, rank, offset_of(rank, at), destination, count * WORD, NULL));
}

static void set(int rank, size_t at, uint64_t value)
{
    CHECK_OK(far_atomic(NULL, area.region, rank, offset_of(rank, at), FAR_UINT64, FAR_REPLACE,
                        &value, NULL, NULL));
}

static void increment(int rank, size_t at)
{
    CHECK_OK(far_atomic(NULL, area.region, rank, offset_of(rank, at), FAR_UINT64, FAR_SUM,
                        &(uint64_t){1}, NULL, NULL));
}

static void lock(void)
{
    CHECK_OK(far_lock(NULL, area.region, members - 1, FAR_LOCK_EXCLUSIVE));
}

static void unlock(void)
{
    CHECK_OK(far_unlock(NULL, area.region, members - 1, FAR_LOCK_EXCLUSIVE));
}

static void fence(void)
{
    CHECK_OK(far_fence(NULL, job));
}

static void flush(void)
{
    CHECK_OK(far_flush(NULL, team, FAR_ALL));
}

static void nothing(void)
{
}

static void wait_for(size_t at, uint64_t value)
{
    CHECK_OK(far_wait_signal(area.region, offset_of(me, at), FAR_GE, value, FAR_FOREVER, NULL));
}

static void put_signal(int rank, size_t at, const uint64_t *source, size_t count, size_t signal_at,
                       uint64_t value)
{
    far_signal signal = {NULL, offset_of(rank, signal_at), FAR_REPLACE, value};
    if (notifications)
        CHECK_OK(far_put_notify(NULL, area.region, rank, offset_of(rank, at), source, count * WORD,
                                value, FAR_BY_FLUSH));
    else
        CHECK_OK(far_put_signal(NULL, area.region, rank, offset_of(rank, at), source, count * WORD,
                                &signal, FAR_BY_FLUSH));
}

static void wait_signal(size_t at, uint64_t value)
{
    if (notifications)
        CHECK_EQUAL(next_event(notifications).value, value);
    else
        wait_for(at, value);
}

static void gather(uint64_t *all, const uint64_t *mine, size_t count)
{
    CHECK_OK(far_gather(team, all, mine, count * WORD));
}

static struct subject subject = {
    .put = put,
    .get = get,
    .set = set,
    .increment = increment,
    .lock = lock,
    .unlock = unlock,
    .fence = fence,
    .flush = flush,
    .wait = wait_for,
    .put_signal = put_signal,
    .wait_signal = wait_signal,
    .gather = gather,
};

static void run_on(const char *name, enum kind kind, uint64_t flags)
{
    area = area_open(kind, LITMUS_WORDS * WORD, flags, notifications);
    subject.name = name;
    subject.me = me;
    subject.members = members;
    subject.own = (const void *)area.base;
    litmus_run(&subject);
    area_close(&area);
}

int main(int argc, char **argv)
{
    const char *variant = argc > 1 ? argv[1] : "";
    subject.is_ordered = strcmp(variant, "ordered") == 0;
    if (strcmp(variant, "unfenced") == 0)
        subject.fence = nothing;
    world_join(&(far_job_options){
        .needs.ordering =
            subject.is_ordered ? FAR_ORDER_READ_AFTER_WRITE | FAR_ORDER_WRITE_AFTER_WRITE : 0});
    run_on("allocated", ALLOCATED, 0);
    run_on("partly direct", PARTLY_DIRECT, 0);
    if (!subject.is_ordered) {
        run_on("dynamic, with locked atomics", DYNAMIC, FAR_REGION_LOCKED_ATOMICS);
        notifications = new_queue(4);
        run_on("partly direct, with notifications", PARTLY_DIRECT, 0);
    }
    world_leave();
    return 0;
}
