/* One PE takes the packed profiles in turn, adds each to the report and the trace, and frees it. */
#include "inspect/profile/gather.h"

#include "base/allocate.h"
#include "core/job.h"
#include "inspect/profile/rows.h"
#include "inspect/profile/trace.h"
#include "progress/tagged.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

/* Later PEs wait to be asked, so that a large job's profiles do not all pile up in one process. */
enum { SENDERS_AT_ONCE = 64 };
enum { BUFFER_SIZE = 64 * 1024 };

struct collector {
    struct report report;
    struct rows rows;
    struct trace trace;
    char written[ERROR_MESSAGE_SIZE];
};

static void add_totals(struct totals *sum, const struct totals *more)
{
    for (int way = 0; way < WAYS; way++)
        amount_add(&sum->ways[way], more->ways[way]);
    for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
        for (int size = 0; size < SIZE_CLASSES; size++)
            sum->sizes[kind][size] += more->sizes[kind][size];
}

static void add_cells(struct report *report, int pe, const struct packed_profile_cell *cells,
                      size_t count)
{
    struct cell *row = &report->cells[pe / report->group_size * report->groups];
    for (size_t i = 0; i < count; i++) {
        cell_add(&row[(int)cells[i].process / report->group_size], &cells[i].cell);
        report->times[cells[i].process].awaited_ns += cells[i].cell.waited_ns;
    }
}

static void add_thread_profile(struct collector *collector, int pe, int64_t origin_ns,
                               const char **at, size_t *trace_room)
{
    struct report *report = &collector->report;
    const struct thread_profile_head *head = packed_profile_take(at, sizeof *head);
    add_totals(&report->totals, &head->totals);
    report->times[pe].waiting_ns += head->waiting_ns;
    add_cells(report, pe, packed_profile_take(at, head->cells * sizeof(struct packed_profile_cell)),
              head->cells);

    struct site_row **sites = allocate_or_wait((head->sites + 1) * sizeof(struct site_row *));
    for (size_t i = 0; i < head->sites; i++) {
        const struct packed_profile_site *site = packed_profile_take(at, sizeof *site);
        const char *call = packed_profile_take(at, site->text_size);
        sites[i] = rows_find(&collector->rows, call, call + strlen(call) + 1, site->offset);
        cost_add(&sites[i]->cost, site->cost);
    }
    struct timeline timeline = {.pe = pe,
                                .thread = (int)head->thread,
                                .origin_ns = origin_ns,
                                .slices =
                                    packed_profile_take(at, head->slices * sizeof(struct slice)),
                                .count = head->slices,
                                .calls_left_out = head->calls_left_out,
                                .sites = sites,
                                .site_count = head->sites};
    if (collector->trace.file)
        trace_add_thread(&collector->trace, &timeline, trace_room);
    free(sites);
}

static void add_packed_profile(struct collector *collector, int pe, const char *at)
{
    const struct packed_profile_head *head = packed_profile_take(&at, sizeof *head);
    size_t trace_room = collector->trace.file ? trace_add_pe(&collector->trace, pe) : 0;
    for (size_t i = 0; i < head->thread_profiles; i++)
        add_thread_profile(collector, pe, head->origin_ns, &at, &trace_room);
}

/* An old file is cut short only after writing: emptying it first takes ext4 milliseconds. */
static FILE *open_file(const char *path, char *buffer)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
    if (!file && descriptor >= 0)
        close(descriptor);
    if (file)
        setvbuf(file, buffer, _IOFBF, BUFFER_SIZE);
    return file;
}

static bool finish_file(FILE *file)
{
    struct stat status;
    if (fflush(file) != 0 || ferror(file) || fstat(fileno(file), &status) != 0)
        return false;
    return !S_ISREG(status.st_mode) || ftruncate(fileno(file), ftello(file)) == 0;
}

/* Closes a file, and adds the outcome to the summary. `file` is NULL if opening it failed with
 * `error`. */
static void close_file(struct collector *collector, FILE *file, int error, const char *path)
{
    if (file) {
        error = finish_file(file) ? 0 : errno ? errno : EIO;
        error = fclose(file) != 0 && !error ? errno : error;
    }
    size_t used = strlen(collector->written);
    snprintf(collector->written + used, sizeof collector->written - used, "%s%s%.180s%s%s",
             used ? ", " : "", error ? "NOT " : "", path, error ? ": " : "",
             error ? strerror(error) : "");
}

static void write_page(struct collector *collector, const char *path)
{
    char *buffer = allocate_or_wait(BUFFER_SIZE);
    FILE *file = open_file(path, buffer);
    int error = errno;
    if (file)
        page_write(file, &collector->report);
    close_file(collector, file, error, path);
    free(buffer);
}

static void collect(struct collector *collector, packed_profile_source *source, void *argument,
                    const struct records *own)
{
    struct report *report = &collector->report;
    struct trace *trace = &collector->trace;
    char *buffer = allocate_or_wait(BUFFER_SIZE);
    *trace = (struct trace){.file = own->trace_path ? open_file(own->trace_path, buffer) : NULL,
                            .pes = report->pes};
    int trace_error = errno;
    if (trace->file)
        trace_begin(trace, report->program);
    for (int pe = 0; pe < report->pes; pe++) {
        char *packed = source(pe, argument);
        if (packed)
            add_packed_profile(collector, pe, packed);
        report->missing_pes += !packed;
        free(packed);
    }
    if (trace->file)
        trace_end(trace);

    report->sites = rows_sort(&collector->rows);
    report->site_count = collector->rows.count;
    if (own->page_path)
        write_page(collector, own->page_path);
    if (own->trace_path)
        close_file(collector, trace->file, trace_error, own->trace_path);
    free(buffer);
    size_t used = strlen(collector->written);
    if (trace->calls_left_out > 0)
        snprintf(collector->written + used, sizeof collector->written - used,
                 " (full: the last %" PRIu64 " calls are left out)", trace->calls_left_out);
    summary_print(report, collector->written);
}

void gather_from(packed_profile_source *source, void *argument, const struct records *own,
                 int64_t ended_ns, bool is_early)
{
    const far_job *job = own->job;
    int group_size = (job->size + MOST_GROUPS - 1) / MOST_GROUPS;
    int groups = (job->size + group_size - 1) / group_size;
    struct collector collector = {
        .report = {.program = program_invocation_short_name,
                   .pes = job->size,
                   .nodes = job->peers.map.node_count,
                   .group_size = group_size,
                   .groups = groups,
                   .has_ended_early = is_early,
                   .run_ns = (uint64_t)(ended_ns - own->origin_ns),
                   .cells = allocate_zeroed((size_t)groups * (size_t)groups * sizeof(struct cell)),
                   .times = allocate_zeroed((size_t)job->size * sizeof(struct pe_times))}};
    collect(&collector, source, argument, own);
    rows_free(&collector.rows);
    free(collector.report.sites);
    free(collector.report.times);
    free(collector.report.cells);
}

static char *receive_packed_profile(int pe, void *argument)
{
    struct records *own = argument;
    far_team *world = own->job->world;
    size_t size;
    if (pe == 0)
        return packed_profile_create(own, &size);
    if (pe + SENDERS_AT_ONCE < world->size)
        (void)tagged_send(world, pe + SENDERS_AT_ONCE, NULL, 0);
    if (tagged_receive(world, pe, &size, sizeof size) != FAR_OK || size == 0)
        return NULL;
    char *packed = allocate_or_wait(size);
    if (tagged_receive(world, pe, packed, size) == FAR_OK)
        return packed;
    free(packed);
    return NULL;
}

/* Failures are ignored here, because the first PE reports every profile that does not reach it. */
static void send_packed_profile(struct records *own)
{
    far_team *world = own->job->world;
    size_t size;
    char *packed = packed_profile_create(own, &size);
    if ((world->rank <= SENDERS_AT_ONCE || tagged_receive(world, 0, NULL, 0) == FAR_OK) &&
        tagged_send(world, 0, &size, sizeof size) == FAR_OK && packed)
        (void)tagged_send(world, 0, packed, size);
    free(packed);
}

void gather_at_first_pe(struct records *own, int64_t ended_ns)
{
    if (own->job->rank == 0)
        gather_from(receive_packed_profile, own, own, ended_ns, false);
    else
        send_packed_profile(own);
}
