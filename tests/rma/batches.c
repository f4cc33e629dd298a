/* The executor, fed batches that no origin would send: they change nothing, and crash nothing. */
#include "base/element.h"
#include "core/region.h"
#include "core/ticket.h"
#include "net/rendezvous.h"
#include "progress/progress.h"
#include "rma/target/command.h"
#include "rma/target/executor.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 256, MARGIN = 64 * 1024 };
static _Alignas(8) char memory[MARGIN + SIZE + MARGIN];
static far_job *job;
static far_region *region;

static _Alignas(8) char batch[MAX_MESSAGE];
static size_t length = sizeof(struct message);

static void add(struct command command, struct command_strides strides)
{
    command.region = (uint16_t)(command.region + region->id);
    size_t room = min_size(command_length(&command), sizeof batch - length);
    memset(batch + length, 1, room);
    memcpy(batch + length, &command, sizeof command);
    if (command.kind == COMMAND_PUT_STRIDED || command.kind == COMMAND_GET_STRIDED ||
        command.kind == COMMAND_ACCUMULATE_STRIDED)
        memcpy(batch + length + sizeof command, &strides, sizeof strides);
    length += room;
}

static void add_sound_put(void)
{
    add((struct command){.kind = COMMAND_PUT, .size = 8}, (struct command_strides){0});
}

/* From a copy of the exact size, so that AddressSanitizer sees a read past its end. Returns how
 * many bytes of the region changed. */
static size_t run(void)
{
    struct message *copy = malloc(length);
    memcpy(copy, batch, length);
    *copy = (struct message){.kind = MESSAGE_BATCH, .wants_reply = 1};
    executor_take(job, copy, length);
    progress(job);
    free(copy);
    length = sizeof *copy;

    static const char zeros[MARGIN];
    assert_true(!memcmp(memory, zeros, MARGIN) && !memcmp(memory + MARGIN + SIZE, zeros, MARGIN));
    size_t changed = 0;
    for (size_t i = 0; i < SIZE; i++)
        changed += memory[MARGIN + i] != 0;
    memset(memory + MARGIN, 0, SIZE);
    return changed;
}

enum { FETCHING = COMMAND_ANSWERED | COMMAND_FETCHES };

struct example {
    struct command command;
    struct command_strides strides;
};

static void malformed_command_spoils_its_whole_batch(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {.command = {.kind = COMMAND_KINDS}},
        {.command = {.kind = COMMAND_PUT, .flags = 8, .size = 8}},
        {.command = {.kind = COMMAND_PUT, .flags = COMMAND_FORWARDED | COMMAND_ANSWERED}},
        {.command = {.kind = COMMAND_GET, .flags = COMMAND_FORWARDED, .size = 8}},
        {.command = {COMMAND_ACCUMULATE, COMMAND_FORWARDED, FAR_UINT64, FAR_READ, .size = 8}},
        {.command = {COMMAND_ACCUMULATE, COMMAND_FORWARDED, FAR_UINT64, FAR_SUM, .size = 4}},
        {.command = {.kind = COMMAND_PUT, .flags = FETCHING, .size = 8}},
        {.command = {.kind = COMMAND_PUT, .size = UINT16_MAX}},
        {.command = {.kind = COMMAND_GET, .size = 8}},
        {.command = {.kind = COMMAND_GET, .flags = COMMAND_FETCHES, .size = 8}},
        {.command = {.kind = COMMAND_GET, .flags = FETCHING, .size = MAX_MESSAGE}},
        {{.kind = COMMAND_PUT_STRIDED, .size = 8}, {8, 0}},
        {{.kind = COMMAND_PUT_STRIDED, .size = 8}, {8, 3}},
        {{.kind = COMMAND_PUT_STRIDED}, {8, 8}},
        {.command = {.kind = COMMAND_ACCUMULATE, .type = TYPE_COUNT, .op = FAR_SUM, .size = 8}},
        {.command = {.kind = COMMAND_ACCUMULATE, .type = FAR_FLOAT, .op = FAR_XOR, .size = 8}},
        {.command = {.kind = COMMAND_ACCUMULATE, .type = FAR_INT64, .op = FAR_SUM, .size = 12}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_FLOAT, FAR_XOR, 8, 0, 0}, {8, 4}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_INT64, FAR_SUM, 8, 0, 0}, {8, 4}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_INT64, FAR_SUM, 8, 0, 0}, {8, 0}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_INT64, FAR_SUM, 24, 0, 0}, {32, 16}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_INT64, FAR_SUM, 0, 0, 0}, {8, 8}},
        {.command = {.kind = COMMAND_COMPARE_SWAP, .type = FAR_INT32, .size = 8}},
        {.command = {.kind = COMMAND_LOOK_UP, .flags = FETCHING, .size = 8}},
        {.command = {.kind = COMMAND_LOCK, .op = LOCK_MODES}},
        {.command = {.kind = COMMAND_RENDEZVOUS_PUT, .op = RENDEZVOUS_LIST, .size = 8}},
        {.command = {.kind = COMMAND_RENDEZVOUS_PUT, .op = RENDEZVOUS_LIST, .size = 48}},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        add_sound_put();
        add(examples[i].command, examples[i].strides);
        assert_int_equal(run(), 0);
    }
    for (size_t cut = 1; cut < sizeof(struct command) + 8; cut++) {
        add_sound_put();
        add_sound_put();
        length -= cut;
        assert_int_equal(run(), 0);
    }
}

static void command_out_of_bounds_fails_alone(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {.command = {.kind = COMMAND_PUT, .size = 8, .offset = SIZE - 7}},
        {.command = {.kind = COMMAND_PUT, .size = 32, .offset = UINT64_MAX - 7}},
        {.command = {.kind = COMMAND_PUT, .size = 8, .offset = 8, .region = 1}},
        {{.kind = COMMAND_PUT_STRIDED, .size = 16, .offset = 8}, {-16, 8}},
        {{.kind = COMMAND_PUT_STRIDED, .size = 16, .offset = 8}, {SIZE - 8, 8}},
        {{.kind = COMMAND_PUT_STRIDED, .size = 24, .offset = 8}, {INT64_MIN, 8}},
        {.command = {COMMAND_ACCUMULATE, 0, FAR_INT64, FAR_SUM, 16, 0, SIZE - 8}},
        {.command = {COMMAND_ACCUMULATE, 0, FAR_INT64, FAR_SUM, 8, 0, 12}},
        {.command = {COMMAND_ACCUMULATE, 0, FAR_DOUBLE_COMPLEX, FAR_REPLACE, 16, 0, 16}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_INT64, FAR_SUM, 16, 0, 8}, {-16, 8}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_INT64, FAR_SUM, 16, 0, 8}, {SIZE - 8, 8}},
        {{COMMAND_ACCUMULATE_STRIDED, 0, FAR_INT64, FAR_SUM, 16, 0, 8}, {12, 8}},
        {.command = {.kind = COMMAND_NOTIFY}},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        add(examples[i].command, examples[i].strides);
        add_sound_put();
        assert_int_equal(run(), 8);
    }
}

static size_t run_forwarded(struct command command, int distance)
{
    assert_true(command_forward(&command, distance));
    add(command, (struct command_strides){0});
    return run();
}

/* With one member, only a distance of zero names a neighbour. */
static void forwarded_command_is_checked_too(void **state)
{
    (void)state;
    const struct command put = {.kind = COMMAND_PUT, .size = 8, .offset = SIZE - 8};
    region->allows_routing = false;
    assert_int_equal(run_forwarded(put, 0), 0);
    region->allows_routing = true;
    assert_int_equal(run_forwarded(put, 0), 8);
    struct command forwarded = {.kind = COMMAND_PUT, .size = 8, .offset = 8};
    assert_true(command_forward(&forwarded, 0));
    add(forwarded, (struct command_strides){0});
    add_sound_put();
    add((struct command){COMMAND_PUT, .size = 8, .offset = forwarded.offset + 8},
        (struct command_strides){0});
    assert_int_equal(run(), 16);
    assert_int_equal(run_forwarded(put, 1) + run_forwarded(put, -1), 0);
    assert_int_equal(run_forwarded((struct command){COMMAND_PUT, .size = 8, .offset = SIZE - 7}, 0),
                     0);
    assert_int_equal(
        run_forwarded((struct command){COMMAND_ACCUMULATE, 0, FAR_INT64, FAR_SUM, 8, 0, 12}, 0), 0);
}

/* The second block is the given one. With no network, a sound list ends in FAR_ERR_ARGUMENT. */
static int run_list(enum command_kind kind, struct command_block block, uint64_t total)
{
    struct {
        struct command command;
        uint64_t name, size, address, key_size;
        struct command_block blocks[2];
    } list = {
        {.kind = (uint8_t)kind, .op = RENDEZVOUS_LIST, .size = sizeof list - sizeof list.command},
        .size = total,
        .blocks = {{0, 8}, block}};
    return command_run_rendezvous(region, 0, &list.command, &(struct rendezvous_transfer *){NULL});
}

static void every_block_of_a_list_is_checked(void **state)
{
    (void)state;
    const enum command_kind put = COMMAND_RENDEZVOUS_PUT;
    assert_int_equal(run_list(put, (struct command_block){SIZE - 8, 8}, 16), FAR_ERR_ARGUMENT);
    assert_int_equal(run_list(put, (struct command_block){SIZE - 7, 8}, 16), FAR_ERR_RANGE);
    assert_int_equal(run_list(put, (struct command_block){8, UINT64_MAX}, 7), FAR_ERR_RANGE);
    assert_int_equal(run_list(put, (struct command_block){8, 8}, 15), FAR_ERR_RANGE);
    assert_int_equal(run_list(put, (struct command_block){8, 8}, 17), FAR_ERR_RANGE);
}

static uint64_t below(uint64_t limit)
{
    static uint64_t state;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (state >> 24) % limit;
}

static size_t run_random_commands(void)
{
    size_t changed = 0;
    for (int i = 0; i < 10000; i++) {
        uint8_t kind = (uint8_t)below(COMMAND_LOCK + 1);
        add((struct command){.kind = kind == COMMAND_LOCK ? COMMAND_ACCUMULATE_STRIDED : kind,
                             .flags = (uint8_t)below(4),
                             .type = (uint8_t)below(TYPE_COUNT + 1),
                             .op = (uint8_t)below(OP_COUNT + 1),
                             .size = (uint16_t)(below(9) << below(8)),
                             .offset = below(SIZE + 64) - 32},
            (struct command_strides){(int64_t)below(128) - 64, below(9)});
        changed += run();
    }
    return changed;
}

static void random_commands_stay_inside_the_region(void **state)
{
    (void)state;
    assert_true(run_random_commands() > 0);
}

static void no_command_changes_a_read_only_part(void **state)
{
    (void)state;
    const far_region_options options = {.flags = FAR_REGION_READ_ONLY};
    far_region *writable = region;
    assert_int_equal(far_region_expose(far_job_team(job), memory + MARGIN, SIZE, &options, &region),
                     FAR_OK);
    add_sound_put();
    assert_int_equal(run(), 0);
    assert_int_equal(run_forwarded((struct command){.kind = COMMAND_PUT, .size = 8}, 0), 0);
    assert_int_equal(run_random_commands(), 0);
    const struct command_block block = {8, 8};
    assert_int_equal(run_list(COMMAND_RENDEZVOUS_PUT, block, 16), FAR_ERR_READ_ONLY);
    assert_int_equal(run_list(COMMAND_RENDEZVOUS_GET, block, 16), FAR_ERR_ARGUMENT);
    region = writable;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_command_spoils_its_whole_batch),
        cmocka_unit_test(command_out_of_bounds_fails_alone),
        cmocka_unit_test(forwarded_command_is_checked_too),
        cmocka_unit_test(every_block_of_a_list_is_checked),
        cmocka_unit_test(random_commands_stay_inside_the_region),
        cmocka_unit_test(no_command_changes_a_read_only_part),
    };
    /* With one member and this way there is no agent, so this thread is the only executor. */
    setenv("FARSIDE_WAY", "auto", 1);
    if (far_job_join(NULL, &job) != FAR_OK ||
        far_region_expose(far_job_team(job), memory + MARGIN, SIZE, NULL, &region) != FAR_OK)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return far_job_leave(job) != FAR_OK || failures;
}
