/* Message passing, signal after payload, store buffering, critical sections and the order of
 * atomics, between the first member and the last. The clock decides only how many rounds are run.
 */
#include "litmus.h"

#include "support/check.h"
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* In memory that is partly direct, the first words take commands and those further in do not. */
enum { EDGE = 0, INSIDE = LITMUS_WORDS - 2048, ONE_LINE = 8 };
/* One store, a few cache lines, several commands, and enough for a rendezvous. */
enum { LONGEST = 17 * 1024, MOST_IN_A_BURST = 512 };
static const size_t lengths[] = {1, 40, 4096, LONGEST};

static const struct placement {
    size_t flag, payload;
} placements[] = {{EDGE, 1024}, {INSIDE, EDGE + ONE_LINE}};

enum order { BY_FENCE, BY_FENCE_AND_ATOMIC, BY_FLUSH, BY_SIGNAL };
static const char *const order_names[] = {"a fence", "a fence and an atomic", "a flush",
                                          "a signal"};

struct scene {
    struct placement at;
    int home; /* of the payload, or of both words of store buffering; or APART */
    size_t length;
    enum order order;
};
enum { APART = -1 };

static const struct subject *subject;
static int last;
static uint64_t round_number; /* only grows, so no word has to be cleared */
static uint64_t *gathered;

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t setting(const char *name, int64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : usual;
}

/* Bursts grow until the first member's time for the scene is up. */
static void repeat(void (*burst)(const struct scene *, size_t), const struct scene *scene,
                   int64_t shares)
{
    int64_t end = now_us() + shares * setting("LITMUS_MICROSECONDS", 1000);
    size_t rounds = 2;
    do {
        burst(scene, rounds);
        subject->flush();
        rounds *= rounds < MOST_IN_A_BURST ? 2 : 1;
        subject->gather(gathered, &(uint64_t){now_us() < end}, 1);
    } while (gathered[0]);
}

/* Adds one to each word. With a card, the parts take the card and a batch at the same time. */
static void put_in_parts(const struct scene *scene, const uint64_t *payload)
{
    size_t singles = scene->length > ONE_LINE ? ONE_LINE : 1;
    size_t bulk = scene->length - singles;
    subject->increment(scene->home, scene->at.payload + bulk);
    if (bulk > 0)
        subject->put(scene->home, scene->at.payload, payload, bulk);
    for (size_t i = bulk + 1; i < scene->length; i++)
        subject->put(scene->home, scene->at.payload + i, payload + i, 1);
}

/* After a burst's first round, the payload and the flag are one less than they will be. */
static void send_message(const struct scene *scene, uint64_t *payload, size_t round)
{
    for (size_t i = 0; i < scene->length; i++)
        payload[i] = round_number;
    if (scene->order == BY_SIGNAL) {
        subject->put_signal(last, scene->at.payload, payload, scene->length, scene->at.flag,
                            round_number);
        return;
    }
    if (round % 2 == 1)
        put_in_parts(scene, payload);
    else
        subject->put(scene->home, scene->at.payload, payload, scene->length);
    if (scene->order == BY_FLUSH)
        subject->flush();
    else if (!subject->is_ordered)
        subject->fence();
    if (scene->order == BY_FENCE_AND_ATOMIC && round > 0)
        subject->increment(last, scene->at.flag);
    else if (scene->order == BY_FENCE_AND_ATOMIC)
        subject->set(last, scene->at.flag, round_number);
    else
        subject->put(last, scene->at.flag, &round_number, 1);
}

static void receive_message(const struct scene *scene, uint64_t *buffer)
{
    (scene->order == BY_SIGNAL ? subject->wait_signal : subject->wait)(scene->at.flag,
                                                                       round_number);
    const uint64_t *payload = subject->own + scene->at.payload;
    if (scene->home != last) {
        subject->get(scene->home, scene->at.payload, buffer, scene->length);
        payload = buffer;
    }
    for (size_t i = scene->length; i-- > 0;) /* what was written last is likeliest to be late */
        if (payload[i] != round_number)
            FAIL("%s: a flag at %zu overtook word %zu of %zu at member %d, in spite of %s",
                 subject->name, scene->at.flag, i, scene->length, scene->home,
                 order_names[scene->order]);
}

static void pass_messages(const struct scene *scene, size_t rounds)
{
    static uint64_t buffer[LONGEST];
    for (size_t i = 0; i < rounds; i++) {
        round_number++;
        if (subject->me == 0) {
            send_message(scene, buffer, i);
            subject->wait(scene->at.flag, round_number);
            subject->flush();
        } else if (subject->me == last) {
            receive_message(scene, buffer);
            subject->set(0, scene->at.flag, round_number);
        }
    }
}

/* Each side writes its word, completes that, and reads the other's. Of any two such rounds, at
 * least one sees the other's write. The sides need not keep in step for that to be checked. */
static void buffer_stores(const struct scene *scene, size_t rounds)
{
    static uint64_t values[MOST_IN_A_BURST];
    static uint64_t seen[MOST_IN_A_BURST];
    const size_t words[] = {scene->at.flag, scene->at.payload};
    const int homes[] = {scene->home == APART ? last : scene->home,
                         scene->home == APART ? 0 : scene->home};
    uint64_t first = round_number + 1;
    round_number += rounds;
    int side = subject->me == last;
    for (size_t i = 0; i < rounds && (subject->me == 0 || side); i++) {
        values[i] = first + i;
        subject->put(homes[side], words[side], &values[i], 1);
        if (!subject->is_ordered || scene->home == APART)
            subject->flush();
        subject->get(homes[!side], words[!side], &seen[i], 1);
    }
    subject->gather(gathered, seen, rounds);
    const uint64_t *seen_by_last = gathered + (size_t)last * rounds;
    for (size_t i = 0; i < rounds; i++) {
        size_t missed = gathered[i] < first ? 0 : gathered[i] + 1 - first;
        if (missed < rounds && seen_by_last[missed] < first + i)
            FAIL("%s: two reads overtook the writes before them, to words %zu and %zu of members "
                 "%d and %d",
                 subject->name, words[0], words[1], homes[0], homes[1]);
    }
}

/* Under the lock, each side finds all words alike and adds one to them. */
static void take_turns(const struct scene *scene, size_t rounds)
{
    static uint64_t buffer[LONGEST];
    uint64_t first = round_number;
    round_number += 2 * rounds;
    for (size_t i = 0; i < scene->length; i++)
        buffer[i] = first;
    if (subject->me == 0)
        subject->put(last, scene->at.payload, buffer, scene->length);
    subject->flush();
    subject->gather(gathered, &first, 1);
    for (size_t round = 0; round < rounds && (subject->me == 0 || subject->me == last); round++) {
        subject->lock();
        subject->get(last, scene->at.payload, buffer, scene->length);
        uint64_t seen = buffer[0];
        for (size_t i = 0; i < scene->length; i++)
            if (buffer[i]++ != seen)
                FAIL("%s: an unlock overtook word %zu of %zu", subject->name, i, scene->length);
        put_in_parts(scene, buffer);
        subject->unlock();
    }
    subject->gather(gathered, &first, 1);
    subject->get(last, scene->at.payload, buffer, 1);
    if (buffer[0] != round_number)
        FAIL("%s: an update under a lock was lost", subject->name);
}

/* With a card, the increments and the fetch may go by it, and the set goes in a batch. */
static void order_atomics(const struct scene *scene, size_t rounds)
{
    size_t at = scene->at.payload;
    for (size_t i = 0; i < rounds; i++) {
        round_number += 3;
        if (subject->me != 0)
            continue;
        subject->increment(last, at);
        subject->set(last, at, round_number - 3);
        subject->increment(last, at);
        uint64_t after_set = subject->fetch(last, at);
        subject->increment(last, at);
        subject->increment(last, at);
        if (after_set != round_number - 2 || subject->fetch(last, at) != round_number)
            FAIL("%s: an atomic overtook another on word %zu", subject->name, at);
    }
}

static void run_with_placement(struct placement at)
{
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        for (enum order order = BY_FENCE; order <= BY_SIGNAL; order++)
            if (order != BY_SIGNAL || subject->put_signal)
                repeat(pass_messages, &(struct scene){at, last, lengths[i], order}, 1);
        /* Only a flush orders writes to different targets. */
        for (int home = 0; home < last; home++)
            repeat(pass_messages, &(struct scene){at, home, lengths[i], BY_FLUSH}, 1);
        if (subject->lock)
            repeat(take_turns, &(struct scene){.at = at, .home = last, .length = lengths[i]}, 1);
    }
    if (subject->orders_atomics)
        repeat(order_atomics, &(struct scene){.at = at}, 4);
    for (int home = APART; home <= last; home++)
        repeat(buffer_stores, &(struct scene){.at = at, .home = home}, 4);
}

void litmus_run(const struct subject *chosen)
{
    subject = chosen;
    last = subject->members - 1;
    CHECK(last > 0);
    gathered = malloc((size_t)subject->members * MOST_IN_A_BURST * sizeof *gathered);
    CHECK(gathered);
    uint64_t before = round_number;
    for (size_t i = 0; i < COUNT_OF(placements); i++)
        run_with_placement(placements[i]);
    if (subject->me == 0)
        printf("%s: %llu rounds\n", subject->name, (unsigned long long)(round_number - before));
    free(gathered);
}
