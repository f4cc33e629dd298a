/* Entering steps in a ledger: by their site, and on the timeline. */
#include "inspect/profile/ledger.h"

#include "base/allocate.h"
#include "core/observer.h"

enum { FIRST_INDEX_SIZE = 64, SLICES_AT_A_TIME = 256 };
/* After so many slices, calls that are short and close together share one. */
enum { SLICES_IN_FULL = 500 };
#define SHORT MICROSECOND
enum { QUICK_STEPS_TIMED_AT_FIRST = 64, QUICK_STEPS_FOR_EACH_TIMED = 31 };

static ALWAYS_INLINE uint32_t *index_entry(const struct ledger *ledger, uintptr_t address,
                                           const char *call)
{
    uint64_t at = (address ^ (uintptr_t)call) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; at++) {
        uint32_t *entry = &ledger->index[at & (ledger->index_size - 1)];
        if (!*entry || (ledger->sites[*entry - 1].address == address &&
                        ledger->sites[*entry - 1].call == call))
            return entry;
    }
}

/* There is room for half as many sites as the index has entries. */
static COLD void resize_sites(struct ledger *ledger, uint32_t index_size)
{
    struct call_site *sites = allocate_zeroed(index_size / 2 * sizeof *sites);
    free(ledger->index);
    ledger->index = allocate_zeroed(index_size * sizeof *ledger->index);
    ledger->index_size = index_size;
    for (uint32_t i = 0; i < ledger->site_count; i++) {
        sites[i] = ledger->sites[i];
        *index_entry(ledger, sites[i].address, sites[i].call) = i + 1;
    }
    free(ledger->sites);
    ledger->sites = sites;
}

struct ledger *ledger_create(int processes, int number, pthread_mutex_t *lock,
                             _Atomic int64_t *slice_allowance)
{
    struct ledger *ledger = allocate_zeroed(sizeof *ledger + CACHE_PAIR);
    ledger->thread = pthread_self();
    ledger->lock = lock;
    ledger->number = number;
    ledger->cells = allocate_zeroed((size_t)processes * sizeof *ledger->cells + CACHE_PAIR);
    ledger->slice_allowance = slice_allowance;
    ledger->latest_site = MIXED_SITES;
    resize_sites(ledger, FIRST_INDEX_SIZE);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    free(ledger->slices);
    free(ledger->index);
    free(ledger->sites);
    free(ledger->cells);
    free(ledger);
}

static COLD uint32_t add_site(struct ledger *ledger, struct call_site site)
{
    pthread_mutex_lock(ledger->lock);
    if (ledger->site_count == ledger->index_size / 2)
        resize_sites(ledger, 2 * ledger->index_size);
    ledger->sites[ledger->site_count] = site;
    *index_entry(ledger, site.address, site.call) = ++ledger->site_count;
    pthread_mutex_unlock(ledger->lock);
    return ledger->site_count - 1;
}

void ledger_begin_step(struct ledger *ledger, struct step *step, uintptr_t address,
                       const char *call, int kind)
{
    uint32_t entry = *index_entry(ledger, address, call);
    uint32_t site =
        entry ? entry - 1
              : add_site(ledger,
                         (struct call_site){address, call, kind == STEP_UNNAMED_WAIT, {0}, 0});
    uint64_t calls = ledger->sites[site].cost.calls;
    bool is_quick = kind == STEP_QUICK_POSTING;
    bool is_timed =
        !is_quick || calls < QUICK_STEPS_TIMED_AT_FIRST || calls % QUICK_STEPS_FOR_EACH_TIMED == 0;
    kind = is_quick ? STEP_POSTING : kind;
    /* Unless the face counts its calls, a site's next one begins as its last one did. */
    bool begins_call =
        site != ledger->latest_site ||
        (call == observed_thread.counted_call ? observed_thread.calls != ledger->latest_count
                                              : kind == ledger->first_kind);
    if (begins_call) {
        ledger->latest_site = site;
        ledger->latest_count = observed_thread.calls;
        ledger->first_kind = kind;
    }
    *step = (struct step){
        site, begins_call, is_timed, is_quick, NOBODY, 0, is_timed ? clock_ns() : 0, 0};
}

static COLD bool make_room_for_slices(struct ledger *ledger)
{
    /* Relaxed: it is only a count. */
    if (atomic_load_explicit(ledger->slice_allowance, memory_order_relaxed) <= 0)
        return false;
    int64_t left =
        atomic_fetch_sub_explicit(ledger->slice_allowance, SLICES_AT_A_TIME, memory_order_relaxed);
    if (left <= 0)
        return false;
    size_t room = ledger->slice_room + min_size((size_t)left, SLICES_AT_A_TIME);
    pthread_mutex_lock(ledger->lock);
    struct slice *slices = realloc(ledger->slices, room * sizeof *slices);
    if (slices) {
        ledger->slices = slices;
        ledger->slice_room = room;
    }
    pthread_mutex_unlock(ledger->lock);
    return slices != NULL;
}

static bool join_last_slice(struct ledger *ledger, const struct step *step, int64_t now)
{
    if (ledger->slice_count == 0 || ledger->calls_left_out > 0)
        return false;
    struct slice *last = &ledger->slices[ledger->slice_count - 1];
    bool is_short = now - step->began_ns < SHORT;
    bool continues_call = !step->begins_call && last->site == step->site && last->calls == 1;
    bool continues_run = ledger->slice_count > SLICES_IN_FULL && ledger->ends_in_short_calls &&
                         is_short && step->began_ns - last->ended_ns < SHORT &&
                         last->calls < UINT32_MAX;
    if (step->began_ns < last->ended_ns || !(continues_call || continues_run))
        return false;
    last->ended_ns = now;
    last->bytes += step->bytes;
    last->calls += step->begins_call;
    last->site = last->site == step->site ? last->site : MIXED_SITES;
    last->target = last->target == step->target ? last->target : NOBODY;
    ledger->ends_in_short_calls = ledger->ends_in_short_calls && is_short;
    return true;
}

static void add_slice(struct ledger *ledger, const struct step *step, int64_t now)
{
    if (join_last_slice(ledger, step, now))
        return;
    size_t count = ledger->slice_count;
    if (count == ledger->slice_room && !make_room_for_slices(ledger)) {
        ledger->calls_left_out += step->begins_call;
        return;
    }
    ledger->slices[count] = (struct slice){step->began_ns,    now,         step->bytes, step->site,
                                           step->begins_call, step->target};
    /* Release pairs with the load in pack_ledger. */
    atomic_store_explicit(&ledger->slice_count, count + 1, memory_order_release);
    ledger->ends_in_short_calls = now - step->began_ns < SHORT;
}

void ledger_end_step(struct ledger *ledger, struct step *step)
{
    struct call_site *site = &ledger->sites[step->site];
    int64_t now = step->is_timed ? clock_ns() : 0;
    int64_t ns = step->is_timed ? now - step->began_ns : site->usual_ns + step->waiting_ns;
    /* A longer one met a page fault or lost its core, which says nothing about the next. */
    if (step->is_timed && step->is_quick && ns < 2 * SHORT)
        site->usual_ns = ns;
    cost_add(&site->cost, (struct cost){step->begins_call, step->bytes, (uint64_t)ns,
                                        (uint64_t)step->waiting_ns});
    ledger->waiting_ns += (uint64_t)step->waiting_ns;
    if (!ledger->slice_allowance)
        return;
    if (!step->is_timed) {
        now = clock_ns();
        step->began_ns = now - ns > ledger->latest_end_ns ? now - ns : ledger->latest_end_ns;
    }
    ledger->latest_end_ns = now;
    add_slice(ledger, step, now);
}

void ledger_count(struct ledger *ledger, enum traffic kind, int process, far_way way, size_t size)
{
    amount_add(&ledger->cells[process].traffic[kind], (struct amount){1, size});
    amount_add(&ledger->totals.ways[way], (struct amount){1, size});
    ledger->totals.sizes[kind][size_class(size)]++;
}
