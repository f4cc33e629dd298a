/* A module that adds a card to the tcp module, so that the card's path can be tested on any
 * machine. It copies by cross-memory attach, and so needs nothing of the target. It does the worst
 * that module.h allows: transfers are late, overtake each other and the messages, and find the port
 * busy. MOCK_CARD_KEYS limits how many pieces it registers for peers. Its atomics are not atomic
 * with the processor's, even if MOCK_CARD_COHERENT makes it say so.
 *
 * FARSIDE_INTERFACE may list cards, each named by a letter. A key is then good only on its own
 * card, and a put lands only when a get follows it. Card x reaches nothing, and with
 * MOCK_CARD_APART no card reaches one of another letter. With MOCK_CARD_STALL, the first message
 * to process 0 stalls its sender for a second. */
#include "rdma/mock_card.h"

#include "base/list.h"
#include "base/sleep.h"
#include "support/check.h"
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#define LONGEST_DELAY (200 * MICROSECOND)

struct registration {
    uint64_t serial; /* zero once it is closed */
    uintptr_t begin, end;
    enum buffer_use use;
    char card;
};

struct key {
    int64_t process_id;
    struct registration *registration;
    uint64_t serial;
};

struct posted {
    struct link link;
    struct port *port;
    int64_t due_ns;
    bool is_put, is_stopped;
    char card; /* the target's */
    struct iovec local, remote;
    struct key key;
    const struct registration *registration;
    struct card_atomic *atomic;
    void *token;
};

/* A card's address is its letter, and then the real address. */
enum { LETTER_SIZE = 8 };

struct module farside_module;
static struct module real;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link all_posted = {&all_posted, &all_posted};
static struct link all_unwritten = {&all_unwritten, &all_unwritten};
static uint64_t serials, rolls;
static bool are_apart;
static _Atomic bool will_stall;
static long keys_left = LONG_MAX;
static int open_registrations, open_ports;

static int64_t roll(int64_t sides)
{
    uint64_t bits = ++rolls * UINT64_C(0x9e3779b97f4a7c15);
    return (int64_t)((bits ^ bits >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32) % sides;
}

static bool read_from(pid_t process, void *to, void *from, size_t size)
{
    return process_vm_readv(process, &(struct iovec){to, size}, 1, &(struct iovec){from, size}, 1,
                            0) == (ssize_t)size;
}

static char card_at(const void *address)
{
    return *(const char *)address;
}

static int open_port(const struct port_request *request, struct port **port)
{
    struct port_request on_loopback = *request;
    bool is_lettered =
        request->interface && strlen(request->interface) == 1 && islower(*request->interface);
    if (is_lettered)
        on_loopback.interface = NULL;
    int status = real.open(&on_loopback, port);
    if (status == FAR_OK) {
        char *address = calloc(1, LETTER_SIZE + (*port)->address_size);
        CHECK(address);
        if (is_lettered)
            snprintf((*port)->device, sizeof(*port)->device, "%c", *address = *request->interface);
        if ((*port)->address) /* a port that only sends has none */
            memcpy(address + LETTER_SIZE, (*port)->address, (*port)->address_size);
        (*port)->address = address;
        (*port)->address_size += LETTER_SIZE;
        (*port)->is_tcp = false;
        (*port)->has_card = true;
        (*port)->atomics =
            getenv("MOCK_CARD_COHERENT") ? CARD_ATOMICS_COHERENT : CARD_ATOMICS_EXCLUSIVE;
        pthread_mutex_lock(&lock);
        open_ports++;
        pthread_mutex_unlock(&lock);
    }
    return status;
}

static void drop(struct link *list, const struct port *port)
{
    LIST_EACH (item, list)
        if (CONTAINER_OF(item, struct posted, link)->port == port) {
            list_remove(item);
            free(item);
        }
}

static void close_port(struct port *port)
{
    pthread_mutex_lock(&lock);
    drop(&all_posted, port);
    drop(&all_unwritten, port);
    CHECK(--open_ports > 0 || open_registrations == 0);
    pthread_mutex_unlock(&lock);
    free((void *)port->address);
    real.close(port);
}

static bool reaches(const struct port *port, const void *address)
{
    char own = card_at(port->address);
    return own != 'x' && card_at(address) != 'x' && (own == card_at(address) || !are_apart);
}

static int send_message(struct port *port, int process, const void *address, const void *message,
                        size_t size)
{
    if (!address) /* an outsider has none */
        return real.send(port, process, NULL, message, size);
    if (process == 0 && atomic_exchange(&will_stall, false))
        sleep_for(SECOND);
    return reaches(port, address)
               ? real.send(port, process, (const char *)address + LETTER_SIZE, message, size)
               : FAR_ERR_BUSY;
}

/* Like UCX, it refuses read-only memory whatever the use. */
static int open_remote_buffer(struct port *port, void *base, size_t size, enum buffer_use use,
                              struct remote_buffer *remote, void **handle)
{
    struct registration *made = NULL;
    pthread_mutex_lock(&lock);
    if (word_is_writable(round_down((uintptr_t)base, sizeof(uint32_t))) &&
        (use != PEERS_READ_AND_WRITE || keys_left > 0) && (made = malloc(sizeof *made))) {
        keys_left -= use == PEERS_READ_AND_WRITE;
        open_registrations++;
        *made = (struct registration){++serials, (uintptr_t)base, (uintptr_t)base + size, use,
                                      card_at(port->address)};
        remote->address = made->begin;
        remote->key_size = sizeof(struct key);
        memcpy(remote->key, &(struct key){getpid(), made, made->serial}, sizeof(struct key));
    }
    pthread_mutex_unlock(&lock);
    if (&mock_card_counts) {
        mock_card_counts.asked[use]++;
        mock_card_counts.own_open += made && use >= OWN_READS;
    }
    *handle = made;
    return made ? FAR_OK : FAR_ERR_SYSTEM;
}

static void close_remote_buffer(struct port *port, void *handle)
{
    struct registration *registration = handle;
    (void)port;
    pthread_mutex_lock(&lock);
    LIST_EACH (item, &all_posted) {
        struct posted *posted = CONTAINER_OF(item, struct posted, link);
        posted->is_stopped |= posted->registration == registration;
    }
    keys_left += registration->use == PEERS_READ_AND_WRITE;
    open_registrations--;
    if (&mock_card_counts)
        mock_card_counts.own_open -= registration->use >= OWN_READS;
    *(volatile uint64_t *)&registration->serial = 0;
    pthread_mutex_unlock(&lock);
    free(registration);
}

static bool holds(const struct registration *registration, struct iovec bytes)
{
    uintptr_t begin = (uintptr_t)bytes.iov_base;
    return begin >= registration->begin && begin + bytes.iov_len <= registration->end;
}

static int post(struct port *port, const void *address, bool is_put, void *local,
                void *registration, struct card_atomic *atomic, const struct remote_buffer *remote,
                void *token)
{
    CHECK(reaches(port, address));
    pthread_mutex_lock(&lock);
    struct posted *posted = roll(8) == 0 ? NULL : malloc(sizeof *posted);
    if (posted) {
        *posted = (struct posted){.port = port,
                                  .due_ns = clock_ns() + roll(2) * roll(LONGEST_DELAY),
                                  .is_put = is_put,
                                  .card = card_at(address),
                                  .local = {local, remote->size},
                                  .remote = {(void *)(uintptr_t)remote->address, remote->size},
                                  .registration = registration,
                                  .atomic = atomic,
                                  .token = token};
        memcpy(&posted->key, remote->key, sizeof posted->key);
        CHECK(!registration || (holds(registration, posted->local) &&
                                (is_put || posted->registration->use == OWN_READS_AND_WRITES)));
        CHECK(!registration || posted->registration->card == card_at(port->address));
        if (&mock_card_counts && card_at(port->address))
            mock_card_counts.bytes[card_at(port->address) - 'a'] += remote->size;
        list_append(&all_posted, &posted->link);
    }
    pthread_mutex_unlock(&lock);
    return posted ? FAR_OK : FAR_ERR_BUSY;
}

static int transfer(struct port *port, int process, const void *address, bool is_put, void *local,
                    void *registration, const struct remote_buffer *remote, void *token)
{
    (void)process;
    return post(port, address, is_put, local, registration, NULL, remote, token);
}

static int post_atomic(struct port *port, int process, const void *address,
                       struct card_atomic *atomic, const struct remote_buffer *remote, void *token)
{
    (void)process;
    CHECK(remote->size == CARD_WORD && remote->address % CARD_WORD == 0);
    return post(port, address, true, NULL, NULL, atomic, remote, token);
}

/* The target's folder in /proc serves as its card's lock. The pause lets a processor's update fall
 * between the read and the write. */
static bool update_word(pid_t target, const struct iovec *word, struct card_atomic *atomic)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", (int)target);
    int card = open(path, O_RDONLY | O_CLOEXEC);
    if (card < 0)
        return false;
    while (flock(card, LOCK_EX) != 0)
        CHECK_EQUAL(errno, EINTR);
    bool is_done = read_from(target, &atomic->old, word->iov_base, CARD_WORD);
    if (is_done && (!atomic->compares || atomic->old == atomic->expected)) {
        uint64_t value = atomic->operand + (atomic->compares ? 0 : atomic->old);
        sleep_for(10 * MICROSECOND);
        is_done = process_vm_writev(target, &(struct iovec){&value, CARD_WORD}, 1, word, 1, 0) ==
                  CARD_WORD;
    }
    close(card);
    return is_done;
}

/* A dead key fails the transfer, which the library takes for the end of the connection. */
static bool carry_out(const struct posted *posted)
{
    struct registration theirs;
    pid_t target = (pid_t)posted->key.process_id;
    if (posted->is_stopped ||
        !read_from(target, &theirs, posted->key.registration, sizeof theirs) ||
        theirs.serial != posted->key.serial)
        return false;
    CHECK(holds(&theirs, posted->remote) && theirs.card == posted->card);
    CHECK(theirs.use == PEERS_READ_AND_WRITE ||
          theirs.use == (posted->is_put ? PEER_WRITES : PEER_READS));
    if (posted->atomic)
        return update_word(target, &posted->remote, posted->atomic);
    return (posted->is_put ? process_vm_writev : process_vm_readv)(
               target, &posted->local, 1, &posted->remote, 1, 0) == (ssize_t)posted->local.iov_len;
}

static bool carry_out_on_a_lettered_card(const struct posted *posted)
{
    if (posted->is_put && !posted->atomic && !posted->is_stopped) {
        struct posted *copy = malloc(sizeof *copy + posted->local.iov_len);
        CHECK(copy);
        *copy = *posted;
        copy->local.iov_base = memcpy(copy + 1, posted->local.iov_base, posted->local.iov_len);
        list_append(&all_unwritten, &copy->link);
        return true;
    }
    LIST_EACH (item, &all_unwritten) {
        struct posted *put = CONTAINER_OF(item, struct posted, link);
        if (put->key.process_id == posted->key.process_id && put->card == posted->card) {
            carry_out(put);
            list_remove(item);
            free(put);
        }
    }
    return carry_out(posted);
}

static int poll_port(struct port *port, struct port_event *events, int limit)
{
    int count = port->holds_messages ? 0 : real.poll(port, events, limit);
    pthread_mutex_lock(&lock);
    for (struct link *item = all_posted.previous; item != &all_posted && count < limit;) {
        struct posted *posted = CONTAINER_OF(item, struct posted, link);
        item = item->previous;
        if (posted->port != port || posted->due_ns > clock_ns())
            continue;
        bool is_done = posted->card ? carry_out_on_a_lettered_card(posted) : carry_out(posted);
        events[count++] = (struct port_event){.kind = PORT_TRANSFERRED,
                                              .data = posted->token,
                                              .status = is_done ? FAR_OK : FAR_ERR_SYSTEM};
        list_remove(&posted->link);
        free(posted);
    }
    pthread_mutex_unlock(&lock);
    return count;
}

static int arm(struct port *port)
{
    pthread_mutex_lock(&lock);
    bool is_idle = list_is_empty(&all_posted);
    pthread_mutex_unlock(&lock);
    return is_idle ? real.arm(port) : FAR_ERR_BUSY;
}

/* Yama's first level lets the launcher's descendants attach once they are asked to. */
static void allow_attaching(void)
{
    char level = '0';
    char copy;
    FILE *yama = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    if (yama) {
        level = (char)fgetc(yama);
        fclose(yama);
    }
    prctl(PR_SET_PTRACER, getppid());
    if (level > '1' || !read_from(getpid(), &copy, &level, 1)) {
        puts("skipped: the mock card needs process_vm_readv");
        fflush(stdout);
        _exit(77);
    }
}

__attribute__((constructor)) static void wrap(void)
{
    const char *keys = getenv("MOCK_CARD_KEYS");
    if (keys)
        keys_left = strtol(keys, NULL, 10);
    are_apart = getenv("MOCK_CARD_APART") != NULL;
    will_stall = getenv("MOCK_CARD_STALL") != NULL;
    allow_attaching();
    void *library = dlopen(REAL_MODULE, RTLD_NOW);
    CHECK(library);
    farside_module = real = *(const struct module *)dlsym(library, "farside_module");
    farside_module.open = open_port;
    farside_module.close = close_port;
    farside_module.send = send_message;
    farside_module.poll = poll_port;
    farside_module.arm = arm;
    farside_module.open_remote_buffer = open_remote_buffer;
    farside_module.close_remote_buffer = close_remote_buffer;
    farside_module.transfer = transfer;
    farside_module.open_remote_blocks = NULL;
    farside_module.transfer_blocks = NULL;
    farside_module.atomic = post_atomic;
}
