/* A member's own attachments, and its cache of the other members'. Both are search trees. */
#include "core/attachment.h"

#include "base/allocate.h"
#include "memory/adopt/earned.h"
#include <search.h>

/* The key, and first field, of a node in either tree. Ranges that overlap compare as equal. */
struct interval {
    size_t begin, end;
};

struct own_attachment {
    struct interval range;
    struct share share;
    struct published_attachment *published; /* or NULL */
};

struct known_attachment {
    struct interval range;
    struct attachment_record record;
    uint64_t detaches;
    char *pointer;
    bool by_xpmem; /* all of it is mapped, whatever the record says */
};

/* Attachments of no bytes may lie anywhere, even inside another, so they stay out of the tree. */
struct empty_attachment {
    struct link link;
    void *base;
};

struct known_member {
    void *tree;
    _Atomic uint64_t generation;
};

struct attachments {
    pthread_rwlock_t own_lock;
    void *own;
    struct link empties;
    pthread_mutex_t known_lock;
    struct sparse known; /* a known_member for each rank */
};

static int compare_intervals(const void *left, const void *right)
{
    const struct interval *a = left;
    const struct interval *b = right;
    return (a->begin >= b->end) - (a->end <= b->begin);
}

static void *find(void *const *tree, size_t begin, size_t end)
{
    void **node =
        begin < end ? tfind(&(struct interval){begin, end}, tree, compare_intervals) : NULL;
    return node ? *node : NULL;
}

int attachments_open(far_region *region)
{
    region->attachments = calloc(1, sizeof *region->attachments);
    if (!region->attachments)
        return fail_memory("a dynamic region");
    list_init(&region->attachments->empties);
    sparse_init(&region->attachments->known, region->team->size, sizeof(struct known_member));
    pthread_rwlock_init(&region->attachments->own_lock, NULL);
    pthread_mutex_init(&region->attachments->known_lock, NULL);
    return FAR_OK;
}

static void release(void *node)
{
    struct own_attachment *attachment = node;
    if (attachment->share.size > 0)
        share_release(&attachment->share);
    free(attachment);
}

static struct known_member *known_member(far_region *region, int rank)
{
    return sparse_get(&region->attachments->known, rank, allocate_or_wait);
}

_Atomic uint64_t *attachments_generation(far_region *region, int rank)
{
    return &known_member(region, rank)->generation;
}

static void forget_overlapping(far_region *region, int rank, size_t begin, size_t end)
{
    for (struct known_attachment *known;
         (known = find(&known_member(region, rank)->tree, begin, end));) {
        tdelete(known, &known_member(region, rank)->tree, compare_intervals);
        if (known->pointer)
            job_unmap(region->job, region_process(region, rank), known->pointer);
        free(known);
    }
}

void attachments_close(far_region *region)
{
    struct attachments *attachments = region->attachments;
    if (!attachments)
        return;
    SPARSE_EACH (rank, &attachments->known)
        forget_overlapping(region, rank, 0, SIZE_MAX);
    sparse_free(&attachments->known);
    tdestroy(attachments->own, release);
    LIST_EACH (item, &attachments->empties)
        free(CONTAINER_OF(item, struct empty_attachment, link));
    pthread_mutex_destroy(&attachments->known_lock);
    pthread_rwlock_destroy(&attachments->own_lock);
    free(attachments);
}

void attachments_lock(far_region *region)
{
    pthread_rwlock_rdlock(&region->attachments->own_lock);
}

bool attachments_try_lock(far_region *region)
{
    return pthread_rwlock_tryrdlock(&region->attachments->own_lock) == 0;
}

void attachments_unlock(far_region *region)
{
    pthread_rwlock_unlock(&region->attachments->own_lock);
}

bool attachments_cover(const far_region *region, size_t address, size_t size)
{
    if (size > SIZE_MAX - address)
        return false;
    for (size_t at = address; at < address + size;) {
        const struct interval *range = find(&region->attachments->own, at, at + 1);
        if (!range)
            return false;
        at = range->end;
    }
    return true;
}

static struct attachment_record record_of(const struct own_attachment *own)
{
    return (struct attachment_record){
        own->range.begin, own->range.end - own->range.begin, (uintptr_t)own->share.begin,
        own->share.size,  own->share.others.is_unasked,      own->share.reason == SHARE_XPMEM};
}

bool attachments_describe(const far_region *region, size_t address,
                          struct attachment_record *record)
{
    const struct own_attachment *own = find(&region->attachments->own, address, address + 1);
    if (own)
        *record = record_of(own);
    return own != NULL;
}

_Static_assert(sizeof(struct attachment_record) == RECORD_WORDS * sizeof(uint64_t),
               "a header's slot holds a whole record");

/* Each slot is a sequence lock, whose writer holds the write lock. The release stores pair with
 * the loads in attachments_read_published. An attachment that finds no free slot is looked up by a
 * command. */
static void publish(struct region_header *header, struct own_attachment *own)
{
    struct attachment_record record = record_of(own);
    uint64_t words[RECORD_WORDS];
    memcpy(words, &record, sizeof words);
    for (int i = 0; i < PUBLISHED_ATTACHMENTS && !own->published; i++) {
        struct published_attachment *slot = &header->published[i];
        uint64_t version = atomic_load_explicit(&slot->version, memory_order_relaxed);
        if (version % 2 != 0)
            continue;
        for (int word = 0; word < RECORD_WORDS; word++)
            atomic_store_explicit(&slot->words[word], words[word], memory_order_release);
        atomic_store_explicit(&slot->version, version + 1, memory_order_release);
        own->published = slot;
    }
}

/* Makes origins look the attachment up again. The count's increment publishes the version, so one
 * that sees the new count finds the slot empty. */
static void withdraw(struct region_header *header, struct own_attachment *own)
{
    if (own->published) {
        _Atomic uint64_t *version = &own->published->version;
        atomic_store_explicit(version, atomic_load_explicit(version, memory_order_relaxed) + 1,
                              memory_order_relaxed);
    }
    own->published = NULL;
    atomic_fetch_add(&header->detaches, 1);
}

bool attachments_read_published(const struct region_header *header, size_t address,
                                struct attachment_record *record)
{
    for (int i = 0; header && i < PUBLISHED_ATTACHMENTS; i++) {
        const struct published_attachment *slot = &header->published[i];
        uint64_t version = atomic_load(&slot->version);
        uint64_t words[RECORD_WORDS];
        for (int word = 0; word < RECORD_WORDS; word++)
            words[word] = atomic_load(&slot->words[word]);
        memcpy(record, words, sizeof words);
        if (version % 2 != 0 && address - record->base < record->size &&
            atomic_load(&slot->version) == version)
            return true;
    }
    return false;
}

static int attach_empty(struct attachments *attachments, void *base)
{
    struct empty_attachment *empty = malloc(sizeof *empty);
    if (!empty)
        return fail_memory("an attachment");
    empty->base = base;
    pthread_rwlock_wrlock(&attachments->own_lock);
    list_append(&attachments->empties, &empty->link);
    pthread_rwlock_unlock(&attachments->own_lock);
    return FAR_OK;
}

static int insert(far_region *region, struct own_attachment *attachment)
{
    struct attachments *attachments = region->attachments;
    int status = FAR_OK;
    pthread_rwlock_wrlock(&attachments->own_lock);
    struct interval **node = tsearch(attachment, &attachments->own, compare_intervals);
    if (!node)
        status = fail_memory("an attachment");
    else if (*node != &attachment->range)
        status = fail(FAR_ERR_RANGE, "the memory overlaps the %zu bytes that are attached at %#zx",
                      (*node)->end - (*node)->begin, (*node)->begin);
    else
        publish(region->header, attachment);
    pthread_rwlock_unlock(&attachments->own_lock);
    return status;
}

int attachments_add(far_region *region, void *base, size_t size)
{
    if (size == 0)
        return attach_empty(region->attachments, base);
    struct own_attachment *attachment = malloc(sizeof *attachment);
    if (!attachment)
        return fail_memory("an attachment");
    attachment->range = (struct interval){(uintptr_t)base, (uintptr_t)base + size};
    attachment->published = NULL;
    int status = share_acquire(base, size, &region->request, &attachment->share);
    if (status == FAR_OK)
        status = insert(region, attachment);
    if (status != FAR_OK)
        release(attachment);
    return status;
}

static bool detach_empty_locked(struct attachments *attachments, const void *base)
{
    LIST_EACH (item, &attachments->empties) {
        struct empty_attachment *empty = CONTAINER_OF(item, struct empty_attachment, link);
        if (empty->base == base) {
            list_remove(item);
            free(empty);
            return true;
        }
    }
    return false;
}

int attachments_remove(far_region *region, void *base,
                       void (*drain)(far_region *region, struct range bytes))
{
    struct attachments *attachments = region->attachments;
    size_t address = (uintptr_t)base;
    cpu_prefetch_to_write(&region->header->detaches); /* origins have read it */
    pthread_rwlock_wrlock(&attachments->own_lock);
    bool was_empty = detach_empty_locked(attachments, base);
    struct own_attachment *own = was_empty ? NULL : find(&attachments->own, address, address + 1);
    if (own && own->range.begin == address) {
        tdelete(own, &attachments->own, compare_intervals);
        withdraw(region->header, own);
    } else {
        own = NULL;
    }
    pthread_rwlock_unlock(&attachments->own_lock);
    if (own) {
        drain(region, (struct range){own->range.begin, own->range.end});
        release(own);
    }
    return own || was_empty ? FAR_OK : fail(FAR_ERR_RANGE, "nothing is attached at %p", base);
}

/* Only the calling thread changes the tree, so it reads without the lock. */
void attachments_credit(far_region *region, size_t address, int64_t ns)
{
    struct own_attachment *own = find(&region->attachments->own, address, address + 1);
    if (!own)
        return;
    struct share share = own->share;
    bool is_adopted =
        share_earn(&share, (struct range){own->range.begin, own->range.end}, address, ns);
    pthread_rwlock_wrlock(&region->attachments->own_lock);
    own->share = share;
    if (is_adopted)
        withdraw(region->header, own);
    pthread_rwlock_unlock(&region->attachments->own_lock);
}

static struct span span_at(const struct known_attachment *known, size_t address)
{
    size_t direct_begin = known->record.direct_base;
    size_t direct_end = direct_begin + known->record.direct_size;
    if (!known->pointer || known->by_xpmem)
        return (struct span){known->range.begin, known->range.end, known->pointer};
    if (address < direct_begin)
        return (struct span){known->range.begin, direct_begin, NULL};
    if (address >= direct_end)
        return (struct span){direct_end, known->range.end, NULL};
    return (struct span){direct_begin, direct_end, known->pointer};
}

bool attachments_recall(far_region *region, int rank, size_t address, uint64_t detaches,
                        struct span *span)
{
    pthread_mutex_lock(&region->attachments->known_lock);
    struct known_attachment *known = find(&known_member(region, rank)->tree, address, address + 1);
    bool is_good = known && known->detaches == detaches;
    if (is_good)
        *span = span_at(known, address);
    pthread_mutex_unlock(&region->attachments->known_lock);
    return is_good;
}

/* A failure to map or to cache is no error: the memory is then reached by commands. */
static struct known_attachment *remember(far_region *region, int rank,
                                         const struct attachment_record *record)
{
    far_job *job = region->job;
    struct region_peer *target = region_peer(region, rank);
    int process = region_process(region, rank);
    struct known_attachment *known = malloc(sizeof *known);
    if (!known)
        return NULL;
    *known = (struct known_attachment){.range = {record->base, record->base + record->size},
                                       .record = *record};
    forget_overlapping(region, rank, known->range.begin, known->range.end);
    if (!tsearch(known, &known_member(region, rank)->tree, compare_intervals)) {
        free(known);
        return NULL;
    }
    known->by_xpmem = target->by_xpmem && record->allows_xpmem &&
                      job_map_by_xpmem(job, process, record->base, record->size, &known->pointer);
    if (!known->by_xpmem && target->header && job->settings.way != WAY_AGENT &&
        record->direct_size > 0 &&
        job_map(job, process, record->direct_base, record->direct_size, &known->pointer) != FAR_OK)
        known->pointer = NULL;
    return known;
}

void attachments_learn(far_region *region, int rank, const struct attachment_record *record,
                       uint64_t detaches, size_t address, struct span *span)
{
    pthread_mutex_lock(&region->attachments->known_lock);
    /* An unchanged attachment keeps its mapping, because other threads may be using it. */
    struct known_attachment *known = find(&known_member(region, rank)->tree, address, address + 1);
    if (!known || memcmp(&known->record, record, sizeof *record) != 0)
        known = remember(region, rank, record);
    if (known)
        known->detaches = detaches;
    *span = known ? span_at(known, address)
                  : (struct span){record->base, record->base + record->size, NULL};
    pthread_mutex_unlock(&region->attachments->known_lock);
}
