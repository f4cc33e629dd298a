/* The blocks of a face's heap, live and freed, and accesses that stray from them. */
#include "base/error.h"
#include "base/hash.h"
#include "base/sleep.h"
#include "inspect/check/checker.h"
#include <stdlib.h>
#include <string.h>

/* The checker's blocks are sorted, and do not overlap. A freed block stays until its place is used
 * again. */
struct block {
    size_t offset, size;
    call_id allocated_by, freed_by;
    bool is_freed;
};

/* Returns how many blocks start at or before the offset. */
static size_t count_up_to(const struct checker *checker, size_t offset)
{
    size_t low = 0;
    for (size_t high = checker->block_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (checker->blocks[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct block *block_before(const struct checker *checker, size_t offset)
{
    size_t count = count_up_to(checker, offset);
    return count > 0 ? &checker->blocks[count - 1] : NULL;
}

static bool make_room(struct checker *checker)
{
    if (checker->blocks && checker->block_count < checker->block_room)
        return true;
    size_t room = 2 * checker->block_room + 64;
    struct block *blocks = reallocarray(checker->blocks, room, sizeof *blocks);
    if (blocks) {
        checker->blocks = blocks;
        checker->block_room = room;
    }
    return blocks != NULL;
}

void blocks_update(struct checker *checker, const struct event *event, call_id call)
{
    checker->heap = event->region;
    checker->latest_block = 0;
    struct block *before = block_before(checker, event->offset);
    if (event->size == 0) {
        if (before && before->offset == event->offset) {
            before->is_freed = true;
            before->freed_by = call;
        }
        return;
    }
    size_t first = count_up_to(checker, event->offset);
    if (before && event->offset - before->offset < before->size)
        first--;
    size_t end = count_up_to(checker, event->offset + event->size - 1);
    if (!make_room(checker)) {
        say("check: out of memory for the records of the heap");
        finding_end_job(checker);
    }
    memmove(&checker->blocks[first + 1], &checker->blocks[end],
            (checker->block_count - end) * sizeof *checker->blocks);
    checker->block_count += first + 1 - end;
    checker->blocks[first] = (struct block){event->offset, event->size, .allocated_by = call};
}

static void print_block(struct checker *checker, FILE *stream, const struct block *block)
{
    char call[CALL_TEXT_SIZE];
    fprintf(stream, "the block of %zu bytes from %s", block->size,
            call_text(checker, checker->rank, block->allocated_by, call));
}

void blocks_print_place(struct checker *checker, FILE *stream, const struct access *access)
{
    const far_region *region = access->region;
    const struct block *block =
        region == checker->heap ? block_before(checker, access->offset) : NULL;
    char variable[SITE_TEXT_SIZE];
    if (block) {
        fprintf(stream, "offset %zu of ", access->offset - block->offset);
        print_block(checker, stream, block);
    } else if (region->is_dynamic) {
        fprintf(stream, "address %#zx", access->offset);
    } else if (access->offset < region->size &&
               site_describe_variable((uintptr_t)region->base + access->offset, variable)) {
        fputs(variable, stream);
    } else {
        fprintf(stream, "offset %zu of the %zu bytes that it exposes", access->offset,
                region_part(region, access->rank)->size);
    }
}

static _Noreturn COLD void report(struct checker *checker, const struct access *access,
                                  const struct block *block, bool is_change)
{
    /* If another process has claimed the finding, it is about to print it and end the job. */
    if (!finding_claim(checker, hash_add_text(0, "a stray access")))
        sleep_for(5 * SECOND);
    else {
        struct finding finding;
        FILE *stream = finding_begin(&finding);
        char call[CALL_TEXT_SIZE];
        bool is_freed = block && block->is_freed && access->offset - block->offset < block->size;
        fprintf(stream, "%s\n  PE %d calls %s\n",
                is_freed ? "use of a freed allocation"
                : block  ? "access past the end of an allocation"
                         : "access to no allocation",
                checker->rank, call_text(checker, checker->rank, access->call, call));
        if (!is_change)
            fprintf(stream, "  for %zu bytes on PE %d, at ", access->size,
                    region_process(access->region, access->rank));
        else
            fputs("  for ", stream);
        blocks_print_place(checker, stream, access);
        if (block && block->is_freed)
            fprintf(stream, "\n  which was freed by %s",
                    call_text(checker, checker->rank, block->freed_by, call));
        fputc('\n', stream);
        finding_print(&finding);
    }
    finding_end_job(checker);
}

static bool holds(const struct block *block, const struct access *access)
{
    return !block->is_freed &&
           range_fits(access->offset - block->offset, access->size, block->size);
}

void blocks_check(struct checker *checker, const struct access *access)
{
    if (access->region != checker->heap || access->size == 0 ||
        (checker->block_count > 0 && holds(&checker->blocks[checker->latest_block], access)))
        return;
    const struct block *block = block_before(checker, access->offset);
    if (!block || !holds(block, access))
        report(checker, access, block, false);
    checker->latest_block = (size_t)(block - checker->blocks);
}

void blocks_check_change(struct checker *checker, size_t offset, call_id call)
{
    const struct block *block = block_before(checker, offset);
    if (block && block->offset == offset && block->is_freed)
        report(checker, &(struct access){checker->heap, .offset = offset, .call = call}, block,
               true);
}
