/* A process that Hydra or `srun --mpi=pmi2` started: speaks PMI-1 over the socket it inherited.
 * MPICH may use the same socket between these calls, since every request has one reply. */
#include "base/allocate.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/sleep.h"
#include "base/socket.h"
#include "boot/ancestors.h"
#include "boot/mpi_probe.h"
#include "boot/pmi_client.h"
#include "boot/pmi_wire.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Slurm reads a request with one read of this size. */
    LONGEST_REQUEST = 1024,
    LONGEST_REPLY = 2048,
    NAME_SIZE = 257,
    KEY_SIZE = 48,
    LONGEST_VALUE = LONGEST_REQUEST - KEY_SIZE - sizeof "cmd=put kvsname= key= value=\n",
    SHORTEST_USEFUL_VALUE = 16,
    PATIENCE_MS = 60000
};

const char *const pmi_variables[] = {"PMI_FD", "PMI_RANK", "PMI_SIZE", NULL};

static const struct boot *client;
static unsigned fences;
static int connection = -1;
static char store[NAME_SIZE];
static size_t value_bytes; /* that fit in one value */
static char line[LONGEST_REPLY];
static struct pmi_reply reply; /* the latest, in `line` */

static int fail_closed(void)
{
    if (mpi_has_ended())
        return fail(FAR_ERR_STATE, "MPI_Finalize has closed the connection to the launcher, as "
                                   "MPICH 4.0 does: join the job before calling it");
    return fail(FAR_ERR_SYSTEM,
                "the launcher's connection, PMI_FD, is closed: the launcher has ended, or a "
                "wrapper closed the descriptor (FARSIDE_LAUNCHER=none runs a program alone)");
}

static int send_line(const char *text)
{
    return socket_send(connection, text, strlen(text)) ? FAR_OK : fail_closed();
}

static int receive_line(void)
{
    size_t length = 0;
    while (length == 0 || line[length - 1] != '\n') {
        if (length == sizeof line - 1)
            return fail(FAR_ERR_SYSTEM, "the launcher's reply has over %zu characters", length);
        ssize_t received =
            TEMP_FAILURE_RETRY(recv(connection, line + length, sizeof line - 1 - length, 0));
        if (received <= 0)
            return fail_closed();
        length += (size_t)received;
    }
    line[length] = '\0';
    return FAR_OK;
}

static int receive_reply(const char *expected)
{
    TRY(receive_line());
    if (!pmi_reply_parse(line, &reply) || strcmp(reply.command, expected) != 0)
        return fail(FAR_ERR_SYSTEM, "the launcher replied \"%.60s\" where PMI-1 has cmd=%s", line,
                    expected);
    if (reply.failed)
        return fail(FAR_ERR_SYSTEM, "the launcher's %s is a failure: %.100s", expected,
                    reply.message ? reply.message : "it gives no reason");
    return FAR_OK;
}

static PRINTF_LIKE(2, 3) int request(const char *expected, const char *format, ...)
{
    char text[LONGEST_REQUEST];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    TRY(send_line(text));
    return receive_reply(expected);
}

/* These launchers wait forever for a process that exited before connecting, so warn the user. */
static int fence(void)
{
    fences++;
    TRY(send_line("cmd=barrier_in\n"));
    struct pollfd answer = {.fd = connection, .events = POLLIN};
    if (client->rank < 2 && poll(&answer, 1, PATIENCE_MS) == 0)
        say("PE %d has waited %d seconds for all %d PEs to join the job, and waits on",
            client->rank, PATIENCE_MS / 1000, client->size);
    return receive_reply("barrier_out");
}

static uint64_t name_launch(void)
{
    return hash_add_text(fences, store);
}

/* A value is its size and then its bytes, cut into as many parts as it takes. */
static void make_key(unsigned round, int process, size_t at, char *key)
{
    snprintf(key, KEY_SIZE, "far%x-%x-%zx", round, (unsigned)process, at / value_bytes);
}

static int put(const void *bytes, size_t size)
{
    size_t total = sizeof(uint32_t) + size;
    char *whole = memcpy(allocate_or_wait(total), &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    memcpy(whole + sizeof(uint32_t), bytes, size);
    int status = FAR_OK;
    for (size_t at = 0; at < total && status == FAR_OK; at += value_bytes) {
        char key[KEY_SIZE];
        char value[LONGEST_VALUE + 1];
        make_key(fences, client->rank, at, key);
        pmi_spell(whole + at, min_size(value_bytes, total - at), value);
        status = request("put_result", "cmd=put kvsname=%s key=%s value=%s\n", store, key, value);
    }
    free(whole);
    return status;
}

static int fail_garbled(int process)
{
    return fail(FAR_ERR_STATE, "the launcher has garbled what PE %d gave it at start-up", process);
}

/* Returns the size of the part, which `part` has room for. */
static int get_part(int process, size_t at, char *part)
{
    char key[KEY_SIZE];
    make_key(fences - 1, process, at, key);
    TRY(request("get_result", "cmd=get kvsname=%s key=%s\n", store, key));
    size_t size = reply.value ? strlen(reply.value) * 3 / 4 : 0;
    if (size == 0 || size > value_bytes || !pmi_unspell(reply.value, part, size))
        return fail_garbled(process);
    return (int)size;
}

static int get(int process, void **bytes, size_t *size)
{
    char part[LONGEST_VALUE] = "";
    uint32_t length;
    int got = get_part(process, 0, part);
    TRY(got);
    memcpy(&length, part, sizeof length);
    size_t total = sizeof length + length;
    char *whole = malloc(total);
    if (!whole)
        return fail_memory("what the launcher has sent");
    for (size_t at = 0; at < total && got >= 0; at += value_bytes) {
        got = at > 0 ? get_part(process, at, part) : got;
        if (got >= 0 && (size_t)got != min_size(value_bytes, total - at))
            got = fail_garbled(process);
        if (got >= 0)
            memcpy(whole + at, part, (size_t)got);
    }
    if (got < 0) {
        free(whole);
        return got;
    }
    *bytes = memmove(whole, whole + sizeof length, *size = length);
    return FAR_OK;
}

static void abort_job(int status)
{
    char text[KEY_SIZE];
    snprintf(text, sizeof text, "cmd=abort exitcode=%d\n", status);
    /* If this process ends before the launcher has acted, Hydra reports that as a failure. */
    if (send_line(text) == FAR_OK)
        sleep_for(250 * MILLISECOND);
}

/* This fails harmlessly if MPICH has finalized. */
static void finalize(void)
{
    (void)request("finalize_ack", "cmd=finalize\n");
}

static int handshake(void)
{
    /* Slurm never answers a second init. */
    if (!mpi_has_started())
        TRY(request("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n"));
    TRY(request("my_kvsname", "cmd=get_my_kvsname\n"));
    if (!reply.store || strlen(reply.store) >= sizeof store)
        return fail(FAR_ERR_SYSTEM, "the launcher gave no usable name of its key-value store");
    snprintf(store, sizeof store, "%s", reply.store);
    TRY(request("maxes", "cmd=get_maxes\n"));
    if (reply.longest_value < SHORTEST_USEFUL_VALUE)
        return fail(FAR_ERR_SYSTEM, "the launcher's values hold only %d characters",
                    reply.longest_value);
    value_bytes = min_size((size_t)reply.longest_value - 1, LONGEST_VALUE - strlen(store)) / 4 * 3;
    return FAR_OK;
}

static bool mpi_may_start_under_slurm(void)
{
    return getenv("PMI_JOBID") && program_has("PMPI_Init") && !mpi_has_started();
}

static int read_variable(const char *name, int *value)
{
    const char *text = getenv(name);
    if (!text || !number_read_whole(text, value))
        return fail(FAR_ERR_SETTING, "%s is \"%.60s\", but a PMI launcher sets it to a number",
                    name, text ? text : "");
    return FAR_OK;
}

/* Returns the pid at the other end of the socket, zero if that is in another pid namespace, or -1
 * if the descriptor is not a Unix socket to another process. */
static pid_t launcher_behind(int descriptor)
{
    struct ucred peer;
    struct sockaddr_storage address = {0};
    if (getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0 ||
        address.ss_family != AF_UNIX ||
        getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return -1;
    return peer.pid == getpid() ? -1 : peer.pid;
}

int boot_try_pmi(struct boot **boot)
{
    static const struct pmi_protocol protocol = {
        {.name = name_launch, .put = put, .fence = fence, .get = get}, abort_job, finalize};
    int inherited;
    int rank;
    int size;
    TRY(read_variable("PMI_FD", &inherited));
    TRY(read_variable("PMI_RANK", &rank));
    TRY(read_variable("PMI_SIZE", &size));
    if (rank >= size)
        return fail(FAR_ERR_SETTING, "PMI_RANK is %d, but PMI_SIZE is %d", rank, size);
    pid_t launcher = launcher_behind(inherited);
    if (pmi_client_has_started() || ancestors_place_is_taken(pmi_variables, launcher))
        return FAR_OK;
    if (launcher < 0)
        return fail_closed();
    /* Duplicate it, because MPICH may close the original and the program may then reuse its
     * number. */
    connection = fcntl(inherited, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (connection < 0)
        return fail_errno("cannot keep the launcher's connection");
    int status = handshake();
    if (status == FAR_OK && mpi_may_start_under_slurm())
        status = pmi_relay_start(inherited, connection);
    if (status != FAR_OK) {
        close(connection);
        return status;
    }
    /* Otherwise a child of this PE would keep the socket open, and hide the PE's death. */
    fcntl(inherited, F_SETFD, FD_CLOEXEC);
    client = *boot = pmi_client_start("pmi", rank, size, &protocol);
    return FAR_OK;
}
