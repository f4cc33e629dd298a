/* The first PE takes the parcels in turn, adds each to the report and the trace, and frees it. */
#include "inspect/profile/gather.h"

#include "base/allocate.h"
#include "core/job.h"
#include "core/note.h"
#include "inspect/profile/parcel.h"
#include "inspect/profile/rows.h"
#include "inspect/profile/trace.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

/* Later PEs wait to be asked, so that a large job's parcels do not all pile up in one process. */
enum { PARCELS_AT_ONCE = 64 };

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

static void add_cells(struct report *report, int pe, const struct parcel_cell *cells, size_t count)
{
    struct cell *row = &report->cells[pe / report->group_size * report->groups];
    for (size_t i = 0; i < count; i++) {
        cell_add(&row[(int)cells[i].process / report->group_size], &cells[i].cell);
        report->times[cells[i].process].awaited_ns += cells[i].cell.waited_ns;
    }
}

static void add_ledger(struct collector *collector, int pe, int64_t origin_ns, const char **at,
                       size_t *trace_room)
{
    struct report *report = &collector->report;
    const struct ledger_head *head = parcel_take(at, sizeof *head);
    add_totals(&report->totals, &head->totals);
    report->times[pe].waiting_ns += head->waiting_ns;
    add_cells(report, pe, parcel_take(at, head->cells * sizeof(struct parcel_cell)), head->cells);

    struct site_row **sites = allocate_or_wait((head->sites + 1) * sizeof(struct site_row *));
    for (size_t i = 0; i < head->sites; i++) {
        const struct parcel_site *site = parcel_take(at, sizeof *site);
        const char *call = parcel_take(at, site->text_size);
        sites[i] = rows_find(&collector->rows, call, call + strlen(call) + 1, site->offset);
        cost_add(&sites[i]->cost, site->cost);
    }
    struct timeline timeline = {.pe = pe,
                                .thread = (int)head->thread,
                                .origin_ns = origin_ns,
                                .slices = parcel_take(at, head->slices * sizeof(struct slice)),
                                .count = head->slices,
                                .calls_left_out = head->calls_left_out,
                                .sites = sites,
                                .site_count = head->sites};
    if (collector->trace.file)
        trace_add_thread(&collector->trace, &timeline, trace_room);
    free(sites);
}

static void add_parcel(struct collector *collector, int pe, const char *at)
{
    const struct parcel_head *head = parcel_take(&at, sizeof *head);
    size_t trace_room = collector->trace.file ? trace_add_pe(&collector->trace, pe) : 0;
    for (size_t i = 0; i < head->ledgers; i++)
        add_ledger(collector, pe, head->origin_ns, &at, &trace_room);
}

static int send_parcel(far_team *world, const char *parcel, size_t size)
{
    if (world->rank > PARCELS_AT_ONCE)
        TRY(note_receive(world, 0, NULL, 0));
    TRY(note_send(world, 0, &size, sizeof size));
    return note_send(world, 0, parcel, size);
}

static int receive_parcels(struct collector *collector, far_team *world)
{
    for (int pe = 1; pe < world->size; pe++) {
        size_t size;
        if (pe + PARCELS_AT_ONCE < world->size)
            TRY(note_send(world, pe + PARCELS_AT_ONCE, NULL, 0));
        TRY(note_receive(world, pe, &size, sizeof size));
        char *parcel = allocate_or_wait(size);
        int status = note_receive(world, pe, parcel, size);
        if (status == FAR_OK)
            add_parcel(collector, pe, parcel);
        free(parcel);
        TRY(status);
    }
    return FAR_OK;
}

/* An old file is cut short only after writing: emptying it first takes ext4 milliseconds. */
static FILE *open_file(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
    if (!file && descriptor >= 0)
        close(descriptor);
    return file;
}

static bool finish_file(FILE *file)
{
    struct stat status;
    if (fflush(file) != 0 || ferror(file) || fstat(fileno(file), &status) != 0)
        return false;
    return !S_ISREG(status.st_mode) || ftruncate(fileno(file), ftello(file)) == 0;
}

/* Says what became of a file, which is NULL if it could not be opened with that `error`. */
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
    FILE *file = open_file(path);
    int error = errno;
    if (file)
        page_write(file, &collector->report);
    close_file(collector, file, error, path);
}

static int collect(struct collector *collector, const struct gathering *gathering, const char *own)
{
    struct report *report = &collector->report;
    struct trace *trace = &collector->trace;
    *trace = (struct trace){gathering->trace_path ? open_file(gathering->trace_path) : NULL,
                            report->pes, 0};
    int trace_error = errno;
    if (trace->file)
        trace_begin(trace, report->program);
    add_parcel(collector, 0, own);
    int status = receive_parcels(collector, gathering->job->world);
    if (trace->file)
        trace_end(trace);

    report->sites = rows_sort(&collector->rows);
    report->site_count = collector->rows.count;
    if (gathering->page_path && status == FAR_OK)
        write_page(collector, gathering->page_path);
    if (gathering->trace_path)
        close_file(collector, trace->file, trace_error, gathering->trace_path);
    size_t used = strlen(collector->written);
    if (trace->calls_left_out > 0)
        snprintf(collector->written + used, sizeof collector->written - used,
                 " (full: the last %" PRIu64 " calls are left out)", trace->calls_left_out);
    if (status == FAR_OK)
        summary_print(report, collector->written);
    return status;
}

int gather_and_write(const struct gathering *gathering)
{
    far_job *job = gathering->job;
    int group_size = (job->size + MOST_GROUPS - 1) / MOST_GROUPS;
    struct collector collector = {
        .report = {.program = program_invocation_short_name,
                   .pes = job->size,
                   .nodes = job->node_count,
                   .group_size = group_size,
                   .groups = (job->size + group_size - 1) / group_size,
                   .run_ns = (uint64_t)(gathering->ended_ns - gathering->origin_ns)}};
    struct report *report = &collector.report;
    if (job->rank == 0) {
        report->cells =
            calloc((size_t)report->groups * (size_t)report->groups, sizeof(struct cell));
        report->times = calloc((size_t)report->pes, sizeof *report->times);
    }
    size_t size = 0;
    char *parcel = parcel_pack(gathering->ledgers, job->size, gathering->origin_ns, &size);
    bool has_memory = parcel && (job->rank > 0 || (report->cells && report->times));
    int status = note_agree(job->world, has_memory ? FAR_OK : fail_memory("the profile"));
    if (status == FAR_OK && has_memory)
        status = job->rank == 0 ? collect(&collector, gathering, parcel)
                                : send_parcel(job->world, parcel, size);
    rows_free(&collector.rows);
    free(report->sites);
    free(report->times);
    free(report->cells);
    free(parcel);
    return status;
}
