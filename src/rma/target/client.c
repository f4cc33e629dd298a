/* What a client may ask for. The executor takes an outsider's right to a region from this check. */
#include "rma/target/client.h"

#include "net/messages.h"
#include "net/outside.h"
#include "rma/target/command.h"
#include "rma/target/device_command.h"
#include "rma/target/executor.h"

static bool is_allowed(const far_region *region, const struct command *command)
{
    if (command->region != region->id || command->flags & COMMAND_FORWARDED)
        return false;
    switch (command->kind) {
    case COMMAND_PUT:
    case COMMAND_GET:
    case COMMAND_PUT_STRIDED:
    case COMMAND_GET_STRIDED:
    case COMMAND_ACCUMULATE:
    case COMMAND_ACCUMULATE_STRIDED:
    case COMMAND_COMPARE_SWAP:
    case COMMAND_NOTIFY:
    case COMMAND_RENDEZVOUS_PUT:
    case COMMAND_RENDEZVOUS_GET:
        return true;
    default:
        return false;
    }
}

bool client_take(far_region *region, const struct message *message, size_t size)
{
    int client = (int)message->from;
    size_t held =
        job_outsider(region->job, client)->deferred + net_backlog_for(region->job, client);
    if (held > outside_of(region->job)->most_held || message->kind != MESSAGE_BATCH ||
        !batch_is_well_formed(message, size))
        return false;
    for (size_t at = sizeof *message; at < size;) {
        const struct command *command = (const void *)((const char *)message + at);
        if (!is_allowed(region, command))
            return false;
        at += command_length(command);
    }
    executor_take(region->job, message, size);
    return true;
}

bool client_is_done(far_job *job, int process)
{
    if (job->progress.unsettled_device)
        (void)device_commands_settle(job);
    return job_outsider(job, process)->deferred == 0;
}
