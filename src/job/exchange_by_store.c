/* The exchanges of start-up through a launcher's key-value store. The first is a bare fence, during
 * which each node forms a star. For the second, one record is put for each node, and only the
 * stars' leaders get the records.
 *
 * A record is found under the node's first process. That is the lowest process which no earlier
 * record has named, so nothing about the placement has to be known beforehand. A process that has
 * lost its leader puts a record of its own, with a failure. */
#include "base/allocate.h"
#include "base/hash.h"
#include "job/node_record.h"

/* A member's message to its leader. Its address follows. */
struct contribution {
    struct outcome outcome;
    uint64_t can_publish;
};

/* The leader's answer. */
struct verdict {
    struct outcome outcome;
    struct facts facts;
};

static int fail_without_leader(void)
{
    return fail(FAR_ERR_PEER, "another process of this node has failed while joining the job");
}

static bool is_leader(const struct exchange *exchange)
{
    return exchange->star.leader < 0;
}

/* ---- Greetings ---- */

static void stand_alone(struct exchange *exchange)
{
    star_close(&exchange->star);
    free(exchange->greetings);
    exchange->greetings = allocate_or_wait(sizeof exchange->own);
    exchange->greetings[0] = exchange->own;
    exchange->count = 1;
}

/* Afterwards the star's connections are in order of rank too. */
static int gather_greetings(struct exchange *exchange)
{
    struct star *star = &exchange->star;
    struct greeting *all = allocate_or_wait(((size_t)star->count + 1) * sizeof *all);
    int count = 0;
    for (int i = 0; i < star->count; i++) {
        size_t size;
        int connection = star->connections[i];
        struct greeting *greeting = star_receive(connection, &size);
        if (greeting && size == sizeof *greeting) {
            int at = count++;
            for (; at > 0 && all[at - 1].process > greeting->process; at--) {
                all[at] = all[at - 1];
                star->connections[at] = star->connections[at - 1];
            }
            all[at] = *greeting;
            star->connections[at] = connection;
        } else {
            close(connection);
        }
        free(greeting);
    }
    star->count = count;
    for (; count > 0 && all[count - 1].process > exchange->own.process; count--)
        all[count] = all[count - 1];
    all[count] = exchange->own;
    exchange->greetings = all;
    exchange->count = star->count + 1;
    for (int i = 1; i < exchange->count; i++)
        if (all[i].process == all[i - 1].process)
            return fail(FAR_ERR_STATE,
                        "the launcher has given two jobs on this node the same name");
    for (int i = 0; i < star->count; i++)
        star_send(star->connections[i], all, (size_t)exchange->count * sizeof *all);
    return FAR_OK;
}

static int ask_for_greetings(struct exchange *exchange)
{
    size_t size;
    if (!star_send(exchange->star.leader, &exchange->own, sizeof exchange->own) ||
        !(exchange->greetings = star_receive(exchange->star.leader, &size)))
        return fail_without_leader();
    exchange->count = (int)(size / sizeof exchange->own);
    return FAR_OK;
}

static int greet(struct exchange *exchange)
{
    const struct boot_store *store = exchange->boot->store;
    struct greeting *own = &exchange->own;
    if (!store->can_publish || !store->can_publish())
        exchange->largest_table = SIZE_MAX;
    uint64_t name = hash_add(hash_add(store->name(), own->node), (uint64_t)exchange->boot->size);
    int status = own->status == FAR_OK ? star_open(&exchange->star, name) : own->status;
    int fenced = store->fence();
    status = first_failure_of(status, star_seal(&exchange->star));
    TRY(fenced);
    if (status == FAR_OK)
        status = is_leader(exchange) ? gather_greetings(exchange) : ask_for_greetings(exchange);
    own->status = status;
    if (status != FAR_OK)
        stand_alone(exchange);
    exchange->facts = facts_of(own, exchange->greetings, exchange->count);
    return FAR_OK;
}

/* ---- Making a node's record ---- */

static int stride_of(const struct greeting *greetings, int count)
{
    int stride = count > 1 ? greetings[1].process - greetings[0].process : 1;
    for (int i = 2; i < count; i++)
        if (greetings[i].process - greetings[i - 1].process != stride)
            return 0;
    return stride;
}

static struct contribution *receive_contribution(const struct exchange *exchange, int index)
{
    int process = exchange->greetings[index].process;
    int connection = exchange->star.connections[index - (process > exchange->own.process)];
    size_t size;
    struct contribution *one = star_receive(connection, &size);
    if (one && size >= sizeof *one && size == sizeof *one + one->outcome.report.address_size)
        return one;
    free(one);
    one = allocate_zeroed(sizeof *one);
    one->outcome.report = (struct report){.status = FAR_ERR_PEER, .culprit = process};
    snprintf(one->outcome.message, sizeof one->outcome.message, "it has ended");
    return one;
}

static struct node_record *make_record(const struct exchange *exchange, struct contribution *own)
{
    int count = exchange->count;
    struct contribution **all = allocate_or_wait((size_t)count * sizeof(struct contribution *));
    struct node_record head = {.facts = facts_of(&exchange->own, exchange->greetings, count),
                               .members = count,
                               .stride = stride_of(exchange->greetings, count),
                               .stored = 1}; /* the first has committed, and so cannot publish */
    const char *message = "";
    for (int i = 0; i < count; i++) {
        bool is_own = exchange->greetings[i].process == exchange->own.process;
        all[i] = is_own ? own : receive_contribution(exchange, i);
        if (i == 0)
            head.report = all[i]->outcome.report;
        if (i == 0 || report_merge(&head.report, &all[i]->outcome.report))
            message = all[i]->outcome.message;
        head.stored = all[i]->can_publish ? head.stored : count;
    }
    struct node_record *record = allocate_zeroed(node_record_size(&head));
    char *rest = (char *)record + node_record_head(&head);
    *record = head;
    if (head.report.status != FAR_OK)
        snprintf(rest, ERROR_MESSAGE_SIZE, "%s", message);
    for (int i = 0; i < count; i++) {
        if (head.stride == 0)
            ((int32_t *)(record + 1))[i] = exchange->greetings[i].process;
        if (head.report.status == FAR_OK && i < head.stored)
            memcpy(rest + (size_t)i * head.report.address_size, all[i] + 1,
                   all[i]->outcome.report.address_size);
        if (all[i] != own)
            free(all[i]);
    }
    free((void *)all);
    return record;
}

/* Gives the record to the store, or to the first process if only that one can put it. */
static int lead_report(const struct exchange *exchange, struct contribution *own)
{
    struct node_record *record = make_record(exchange, own);
    const struct boot_store *store = exchange->boot->store;
    int status = FAR_OK;
    if (store->put_for)
        status = store->put_for(exchange->greetings[0].process, record, node_record_size(record));
    else if (exchange->greetings[0].process == exchange->own.process)
        status = store->put(record, node_record_size(record));
    else
        star_send(exchange->star.connections[0], record, node_record_size(record));
    free(record);
    return status;
}

static int follow_report(struct exchange *exchange, struct contribution *own)
{
    struct report *report = &own->outcome.report;
    size_t size;
    if (star_send(exchange->star.leader, own, sizeof *own + report->address_size)) {
        if (exchange->greetings[0].process != exchange->own.process ||
            exchange->boot->store->put_for)
            return FAR_OK;
        void *record = star_receive(exchange->star.leader, &size);
        if (record) {
            int status = exchange->boot->store->put(record, size);
            free(record);
            return status;
        }
    }
    stand_alone(exchange);
    *report = (struct report){.status = fail_without_leader(), .culprit = exchange->own.process};
    snprintf(own->outcome.message, sizeof own->outcome.message, "%s", far_error_message());
    return lead_report(exchange, own);
}

/* ---- Reading the records ---- */

static bool is_whole(const struct node_record *record, size_t size)
{
    return size >= sizeof *record && record->members > 0 && record->stride >= 0 &&
           record->stored > 0 && record->stored <= record->members &&
           record->report.address_size % 8 == 0 && size == node_record_size(record);
}

/* Enters the record's members in `firsts`. Returns false if any is there already, or is none. */
static bool place_members(const struct node_record *record, int first, int *firsts, int processes)
{
    for (int64_t i = 0; i < record->members; i++) {
        int64_t process =
            record->stride ? first + i * record->stride : ((const int32_t *)(record + 1))[i];
        if (process < first || process >= processes || firsts[process] >= 0)
            return false;
        firsts[process] = first;
    }
    return firsts[first] == first;
}

static void take_record(const struct exchange *exchange, int first,
                        const struct node_record *record, struct directory_writer *writer,
                        struct verdict *verdict)
{
    struct outcome *outcome = &verdict->outcome;
    const char *rest = (const char *)record + node_record_head(record);
    bool has_failed = record->report.status != FAR_OK;
    if (first == 0)
        outcome->report = record->report;
    if ((first == 0 || report_merge(&outcome->report, &record->report)) && has_failed)
        snprintf(outcome->message, sizeof outcome->message, "%.*s", ERROR_MESSAGE_SIZE - 1, rest);
    if (first != exchange->greetings[0].process)
        facts_merge(&verdict->facts, &record->facts);
    directory_add_node(writer, rest, record->report.address_size, has_failed ? 0 : record->stored);
}

/* Stops at a fatal failure, because some of the later records may then be missing. */
static int read_records(const struct exchange *exchange, struct verdict *verdict)
{
    int processes = exchange->boot->size;
    int *firsts = allocate_or_wait(node_map_size(processes, processes));
    struct directory_writer writer = {.file = exchange->directory_file,
                                      .size = exchange->directory_end};
    struct report *report = &verdict->outcome.report;
    int status = FAR_OK;
    memset(firsts, -1, (size_t)processes * sizeof *firsts);
    for (int first = 0; first < processes && status == FAR_OK && !report_is_fatal(report);
         first++) {
        if (firsts[first] >= 0)
            continue;
        void *record = NULL;
        size_t size = 0;
        status = exchange->boot->store->get(first, &record, &size);
        if (status == FAR_OK && is_whole(record, size) &&
            place_members(record, first, firsts, processes))
            take_record(exchange, first, record, &writer, verdict);
        else if (status == FAR_OK)
            status = fail(FAR_ERR_STATE,
                          "process %d is of another job, or has another version of Farside", first);
        free(record);
    }
    struct node_map map;
    bool is_complete = status == FAR_OK && !report_is_fatal(report);
    if (is_complete)
        node_map_make(&map, processes, firsts);
    int written = directory_finish(&writer, is_complete ? &map : NULL, &verdict->outcome.layout);
    free(firsts);
    return is_complete ? written : status;
}

static void give_verdict(const struct exchange *exchange, const struct outcome *own,
                         struct verdict *verdict)
{
    *verdict =
        (struct verdict){.facts = facts_of(&exchange->own, exchange->greetings, exchange->count)};
    int status = read_records(exchange, verdict);
    struct outcome *outcome = &verdict->outcome;
    if (status != FAR_OK && report_is_fatal(&own->report)) {
        *outcome = *own;
    } else if (status != FAR_OK) {
        outcome->report = (struct report){.status = status, .culprit = exchange->own.process};
        snprintf(outcome->message, sizeof outcome->message, "%s", far_error_message());
    }
    for (int i = 0; i < exchange->star.count; i++)
        star_send(exchange->star.connections[i], verdict, sizeof *verdict);
}

static int await_verdict(const struct exchange *exchange, struct verdict *verdict)
{
    size_t size;
    struct verdict *received = star_receive(exchange->star.leader, &size);
    bool is_good = received && size == sizeof *verdict;
    if (is_good)
        *verdict = *received;
    free(received);
    return is_good ? FAR_OK : fail_without_leader();
}

static int report(struct exchange *exchange, const void *address, struct outcome *outcome)
{
    size_t size = outcome->report.address_size;
    struct contribution *own = allocate_zeroed(sizeof *own + size);
    struct verdict verdict;
    own->outcome = *outcome;
    own->can_publish = size * (size_t)exchange->boot->size > exchange->largest_table;
    if (size > 0)
        memcpy(own + 1, address, size);
    int status = is_leader(exchange) ? lead_report(exchange, own) : follow_report(exchange, own);
    if (status == FAR_OK)
        status = exchange->boot->store->fence();
    /* A process that has failed alone needs no records, and may be at odds with them. */
    bool is_alone = is_leader(exchange) && exchange->count == 1;
    if (is_alone && report_is_fatal(&own->outcome.report))
        verdict = (struct verdict){own->outcome, exchange->facts};
    else if (status == FAR_OK && is_leader(exchange))
        give_verdict(exchange, &own->outcome, &verdict);
    else if (status == FAR_OK)
        status = await_verdict(exchange, &verdict);
    free(own);
    TRY(status);
    *outcome = verdict.outcome;
    exchange->facts = verdict.facts;
    return FAR_OK;
}

const struct exchange_ops exchange_by_store = {greet, report};
