/* The input is the commands of a batch, for regions of every kind. They touch nothing outside. */
#include "core/region.h"
#include "fuzz.h"
#include "progress/agent.h"
#include "progress/progress.h"
#include "progress/tagged.h"
#include "rma/target/executor.h"
#include <sys/mman.h>

enum { PLAIN, LOCKED, DYNAMIC, REGIONS };
enum { SIZE = 256, APART = 4096, ROOM = (REGIONS + 1) * APART };
/* An offset in a dynamic region is an address, so the seeds have to know it. */
#define PLACE ((char *)0x10000000)

/* Their header comes with the sanitizer's library, which make lint does without. */
void __asan_poison_memory_region(const void *base, size_t size);
void __asan_unpoison_memory_region(const void *base, size_t size);

static far_job *job;
static far_queue *queue;
static far_region *regions[REGIONS];

static void set_up(void)
{
    EXPECT(mmap(PLACE, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == PLACE);
    EXPECT(far_job_join(NULL, &job) == FAR_OK && far_queue_create(job, 2, &queue) == FAR_OK);
    far_team *team = far_job_team(job);
    __asan_poison_memory_region(PLACE, ROOM);
    for (int i = 0; i < REGIONS; i++) {
        char *base = PLACE + (i + 1) * APART;
        far_region_options options = {.flags = i == LOCKED ? FAR_REGION_LOCKED_ATOMICS : 0,
                                      .notifications = i == PLAIN ? queue : NULL};
        __asan_unpoison_memory_region(base, SIZE);
        if (i != DYNAMIC) {
            EXPECT(far_region_expose(team, base, SIZE, &options, &regions[i]) == FAR_OK);
            continue;
        }
        EXPECT(far_region_dynamic(team, &options, &regions[i]) == FAR_OK);
        EXPECT(far_region_attach(regions[i], base, SIZE / 2) == FAR_OK);
        EXPECT(far_region_attach(regions[i], base + SIZE / 2, SIZE / 2) == FAR_OK);
    }
    agent_stop(job); /* this thread is the only executor */
}

/* Vector kernels and string instructions may escape the sanitizer. */
__attribute__((no_sanitize("address"))) static bool are_margins_zero(void)
{
    const uint64_t *words = (const void *)PLACE;
    uint64_t seen = 0;
    for (size_t at = 0; at < ROOM; at += sizeof *words)
        if (at < APART || at % APART >= SIZE)
            seen |= words[at / sizeof *words];
    return seen == 0;
}

/* So that each input meets the same state. */
static void forget(void)
{
    executor_close(job);
    mailbox_close(job);
    EXPECT(executor_open(job) == FAR_OK && mailbox_open(job) == FAR_OK);
    for (int i = 0; i < REGIONS; i++) {
        EXPECT(regions[i]->header->atomics_lock == 0);
        memset(regions[i]->header->locks, 0, sizeof regions[i]->header->locks);
        memset(PLACE + (i + 1) * APART, 0, SIZE);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!job)
        set_up();
    if (size > MAX_BODY)
        return 0;
    struct message *batch = malloc(sizeof *batch + size);
    EXPECT(batch);
    *batch = (struct message){.kind = MESSAGE_BATCH, .wants_reply = 1};
    memcpy(batch + 1, data, size);
    executor_take(job, batch, sizeof *batch + size);
    free(batch);
    while (far_queue_read(queue, &(far_event){0}, 1, 0) > 0 || progress(job) > 0)
        continue;
    EXPECT(!atomic_load(&job->has_deferred) && are_margins_zero());
    forget();
    return 0;
}
