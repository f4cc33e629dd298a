/* simulated_job PROCESSES NODE_SIZE [check]: what one node pays for a job of that size, as a line
 * of a table. With `check` it fails if that is more than docs/scaling.md promises.
 *
 * This program starts the first node's processes, and is their PMI-1 launcher. Whenever they ask
 * for another node's record, it makes one up from their own. */
#include "simulated.h"

#include "base/socket.h"
#include "boot/pmi_wire.h"
#include "job/node_record.h"
#include "net/contact.h"
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MOST_MEMBERS = 512, LONGEST_LINE = 2048, LONGEST_RECORD = 1 << 18 };

/* A value in the store, which begins with its size. */
struct value {
    uint32_t unused, size;
    union {
        struct node_record record;
        char bytes[LONGEST_RECORD];
    };
};

static int processes, members;
static struct pollfd connections[MOST_MEMBERS];
static struct value real, imitated;
static size_t real_bytes, part_bytes;

static struct {
    int fences, arrivals, readers;
    long requests;
    bool has_read[MOST_MEMBERS];
} served;

static void imitate(int first)
{
    struct node_record *record = &imitated.record;
    memcpy(&imitated.size, &real.size, real_bytes);
    REQUIRE(first % members == 0 && record->report.status == FAR_OK && record->stride == 1);
    if (first == 0)
        return;
    record->members = record->stored = (int)min_size((size_t)members, (size_t)(processes - first));
    record->report.offer.process = record->facts.first = first;
    record->facts.machine += (uint64_t)first;
    for (int i = 0; i < record->members; i++) {
        /* The contact stays that of a real process, which answers the probes. */
        char *entry = (char *)(record + 1) + (size_t)i * record->report.address_size;
        ((struct mirror_address *)(entry + contact_size((const void *)entry)))->process = first + i;
    }
    imitated.size = (uint32_t)node_record_size(record);
}

static void reply(int member, const char *text)
{
    REQUIRE(socket_send(connections[member].fd, text, strlen(text)));
}

static void take_put(char *request)
{
    char *value = strstr(request, "value=") + strlen("value=");
    value[strcspn(value, "\n")] = '\0';
    size_t size = strlen(value) * 3 / 4;
    REQUIRE(real_bytes + size < LONGEST_RECORD);
    REQUIRE(pmi_unspell(value, (char *)&real + offsetof(struct value, size) + real_bytes, size));
    real_bytes += size;
    part_bytes = max_size(part_bytes, size);
}

/* A key is "farROUND-PROCESS-PART", in hexadecimal. */
static void answer_get(int member, const char *request)
{
    char *rest;
    int first = (int)strtol(strchr(strstr(request, "key="), '-') + 1, &rest, 16);
    size_t at = strtoul(rest + 1, NULL, 16) * part_bytes;
    if (at == 0)
        imitate(first);
    char value[LONGEST_LINE / 2];
    char text[LONGEST_LINE];
    size_t size = min_size(part_bytes, sizeof imitated.size + imitated.size - at);
    pmi_spell((char *)&imitated + offsetof(struct value, size) + at, size, value);
    snprintf(text, sizeof text, "cmd=get_result rc=0 value=%s\n", value);
    reply(member, text);
    served.requests++;
    served.readers += !served.has_read[member];
    served.has_read[member] = true;
}

static bool is(const char *request, const char *command)
{
    return strncmp(request + strlen("cmd="), command, strlen(command)) == 0;
}

static void answer(int member, char *request)
{
    char text[LONGEST_LINE];
    if (is(request, "init")) {
        reply(member, "cmd=response_to_init rc=0\n");
    } else if (is(request, "get_my_kvsname")) {
        snprintf(text, sizeof text, "cmd=my_kvsname kvsname=simulated_%d\n", getpid());
        reply(member, text);
    } else if (is(request, "get_maxes")) {
        reply(member, "cmd=maxes vallen_max=1024\n");
    } else if (is(request, "put")) {
        take_put(request);
        reply(member, "cmd=put_result rc=0\n");
    } else if (is(request, "get")) {
        answer_get(member, request);
    } else if (is(request, "finalize")) {
        reply(member, "cmd=finalize_ack\n");
    } else if (is(request, "barrier_in") && ++served.arrivals % members == 0) {
        served.fences++;
        for (int i = 0; i < members; i++)
            reply(i, "cmd=barrier_out\n");
    } else if (is(request, "abort")) {
        exit((int)strtol(strrchr(request, '=') + 1, NULL, 10));
    }
}

/* A client waits for each reply, so a read brings one request. */
static void serve(void)
{
    for (int open = members; open > 0;) {
        REQUIRE(poll(connections, (nfds_t)members, -1) > 0);
        for (int member = 0; member < members; member++) {
            if (!connections[member].revents)
                continue;
            char request[LONGEST_LINE];
            ssize_t size = read(connections[member].fd, request, sizeof request - 1);
            if (size > 0) {
                request[size] = '\0';
                answer(member, request);
                continue;
            }
            int status;
            connections[member].fd = -1;
            open--;
            REQUIRE(wait(&status) > 0 && WIFEXITED(status));
            if (status != 0)
                exit(WEXITSTATUS(status));
        }
    }
}

static void set_number(const char *variable, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv(variable, text, 1);
}

static void start_member(int rank, int figures)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    set_number("PMI_RANK", rank);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(fcntl(figures, F_DUPFD_CLOEXEC, LAUNCHER_DESCRIPTOR + 1), FIGURES_DESCRIPTOR);
        dup2(ends[1], LAUNCHER_DESCRIPTOR);
        execl("/proc/self/exe", "simulated_job", "member", (char *)NULL);
        _exit(1);
    }
    close(ends[1]);
    connections[rank] = (struct pollfd){.fd = ends[0], .events = POLLIN};
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

static void report(int descriptor, bool checks)
{
    const double kib = 1024;
    struct figures most = {0};
    struct figures mean = {0};
    for (int i = 0; i < members; i++) {
        struct figures one;
        REQUIRE(read(descriptor, &one, sizeof one) == sizeof one);
        most.join_cpu_ms = larger(most.join_cpu_ms, one.join_cpu_ms);
        most.held = larger(most.held, one.held);
        most.peak = larger(most.peak, one.peak);
        most.directory = larger(most.directory, one.directory);
        mean.held += one.held / members;
        mean.team += one.team / members;
        mean.region += one.region / members;
    }
    printf("| %d | %.0f | %.0f | %.2f | %.1f | %.2f | %d | %ld | %.0f | %.1f |\n", processes,
           mean.held / kib, most.held / kib, most.directory / kib / kib, mean.team / kib,
           mean.region / kib, served.fences, served.requests, most.join_cpu_ms,
           most.peak / kib / kib);
    fflush(stdout);
    if (!checks)
        return;
    double page = getpagesize();
    REQUIRE(served.fences == 2 && served.readers == 1);
    REQUIRE(most.directory <= page + 64 * kib * kib * processes / 1e6);
    REQUIRE(most.held <= 512 * page);
    REQUIRE(mean.region < page);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "member") == 0) {
        member_run();
        return 0;
    }
    processes = argc > 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    members = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    /* The mirror needs these, so that all nodes are alike to each collective. */
    if (members < 2 || members > MOST_MEMBERS || (members & (members - 1)) != 0 ||
        processes < 4 * members || processes % 2 != 0) {
        fprintf(stderr, "usage: simulated_job PROCESSES NODE_SIZE [check], with an even number of "
                        "processes on at least 4 nodes, and a power of two on each\n");
        return 2;
    }
    int figures[2];
    REQUIRE(pipe2(figures, O_CLOEXEC) == 0);
    set_number("PMI_FD", LAUNCHER_DESCRIPTOR);
    set_number("PMI_SIZE", processes);
    set_number("FARSIDE_NODE_SIZE", members);
    setenv("FARSIDE_LAUNCHER", "pmi", 1);
    setenv("FARSIDE_TRANSPORT", "tcp", 1); /* the mirror is installed under that name */
    for (int rank = 0; rank < members; rank++)
        start_member(rank, figures[1]);
    close(figures[1]);
    serve();
    report(figures[0], argc > 3);
    return 0;
}
