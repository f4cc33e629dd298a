/* A reader fetches blocks from workers that it starts itself, with no launcher. It kills one of
 * them, admits a new one, and goes on.
 *
 *     oshcc block_store.c -o block_store && ./block_store
 */
#include <farside.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 3, BLOCKS = 64, WORDS = 2048, BLOCKS_AT_ONCE = 8, FETCHES = 200 };
#define PATIENCE_NS INT64_C(60000000000)

struct block {
    uint64_t words[WORDS];
};

/* What the reader knows of a worker. */
struct worker {
    pid_t pid;
    int channel;
    far_region *blocks;
    int fetches;
    struct block copies[BLOCKS_AT_ONCE];
};

static struct worker workers[WORKERS];
static far_job *job;
static far_queue *fetched;

static int must(int status)
{
    if (status < 0) {
        (void)fprintf(stderr, "block_store: %s\n", far_error_message());
        exit(1);
    }
    return status;
}

static void expect(bool holds, const char *what)
{
    if (!holds) {
        (void)fprintf(stderr, "block_store: %s failed\n", what);
        exit(1);
    }
}

static uint64_t word_of(size_t block, size_t word)
{
    return block * WORDS + word;
}

/* A worker publishes its blocks, and then has nothing to do until the reader closes the channel. */
static int serve(void)
{
    static struct block blocks[BLOCKS];
    for (size_t block = 0; block < BLOCKS; block++)
        for (size_t word = 0; word < WORDS; word++)
            blocks[block].words[word] = word_of(block, word);

    far_region *region;
    far_region_options options = {.flags = FAR_REGION_READ_ONLY};
    must(far_region_expose(far_job_team(job), blocks, sizeof blocks, &options, &region));
    char descriptor[FAR_MAX_DESCRIPTOR];
    size_t size;
    must(far_region_publish(region, descriptor, &size));
    expect(write(STDIN_FILENO, descriptor, size) == (ssize_t)size, "sending the descriptor");

    expect(read(STDIN_FILENO, descriptor, 1) == 0, "waiting for the reader");
    return must(far_job_leave(job));
}

/* The descriptor travels over a socket here. A file or a key-value store would do as well. */
static void admit(struct worker *worker)
{
    int ends[2];
    expect(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "making a channel");
    worker->pid = fork();
    if (worker->pid == 0) {
        dup2(ends[1], STDIN_FILENO);
        execl("/proc/self/exe", "block_store", "worker", (char *)NULL);
        _exit(1);
    }
    close(ends[1]);
    worker->channel = ends[0];

    char descriptor[FAR_MAX_DESCRIPTOR];
    ssize_t size = read(worker->channel, descriptor, sizeof descriptor);
    expect(size > 0, "starting a worker");
    must(far_region_connect(job, descriptor, (size_t)size, PATIENCE_NS, &worker->blocks));
}

static void dismiss(struct worker *worker)
{
    must(far_region_disconnect(worker->blocks));
    close(worker->channel);
    waitpid(worker->pid, NULL, 0);
}

static size_t block_wanted(const struct worker *worker, size_t place)
{
    return ((size_t)worker->fetches + 7 * place) % BLOCKS;
}

/* `status` is that of the last fetch. A worker that has died is replaced first. */
static void fetch(struct worker *worker, int status)
{
    far_piece pieces[BLOCKS_AT_ONCE];
    for (size_t i = 0; i < BLOCKS_AT_ONCE; i++)
        pieces[i] = (far_piece){&worker->copies[i], block_wanted(worker, i) * sizeof(struct block),
                                sizeof(struct block)};
    far_completion completion = {.queue = fetched, .value = (uint64_t)(worker - workers)};
    do {
        if (status == FAR_ERR_PEER) {
            dismiss(worker);
            admit(worker);
            printf("worker %d died, and a new one has taken its place\n", (int)completion.value);
        }
        status = far_get_list(NULL, worker->blocks, 0, pieces, BLOCKS_AT_ONCE, &completion);
    } while (status == FAR_ERR_PEER);
    must(status);
}

static void check(const struct worker *worker)
{
    for (size_t i = 0; i < BLOCKS_AT_ONCE; i++)
        for (size_t word = 0; word < WORDS; word++)
            expect(worker->copies[i].words[word] == word_of(block_wanted(worker, i), word),
                   "checking a block");
}

int main(int argc, char **argv)
{
    must(far_job_join(NULL, &job));
    if (argc > 1 && strcmp(argv[1], "worker") == 0)
        return serve();

    must(far_queue_create(job, WORKERS, &fetched));
    for (int i = 0; i < WORKERS; i++) {
        admit(&workers[i]);
        fetch(&workers[i], FAR_OK);
    }
    for (int busy = WORKERS; busy > 0;) {
        far_event event;
        expect(must(far_queue_read(fetched, &event, 1, PATIENCE_NS)) == 1, "waiting for blocks");
        struct worker *worker = &workers[event.value];
        if (event.status != FAR_ERR_PEER) {
            expect(event.status == FAR_OK, far_strerror(event.status));
            check(worker);
            if (++worker->fetches == FETCHES / 2 && worker == workers) {
                kill(worker->pid, SIGKILL);
                waitid(P_PID, (id_t)worker->pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
            }
        }
        if (worker->fetches < FETCHES)
            fetch(worker, event.status);
        else
            busy--;
    }
    for (int i = 0; i < WORKERS; i++)
        dismiss(&workers[i]);
    printf("%d blocks from %d workers: correct\n", WORKERS * FETCHES * BLOCKS_AT_ONCE, WORKERS);
    return must(far_job_leave(job));
}
