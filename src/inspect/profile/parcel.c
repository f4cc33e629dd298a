/* Packing a parcel. */
#include "inspect/profile/parcel.h"

#include "inspect/site.h"
#include <stdlib.h>
#include <string.h>

static void pack_site(FILE *file, const struct call_site *site)
{
    struct site_place place;
    char text[SITE_TEXT_SIZE + SITE_PATH_SIZE + sizeof(uint64_t)] = {0};
    site_locate(site->address, &place);
    snprintf(text, SITE_TEXT_SIZE, "%s%s", site->is_bare_wait ? "a wait for " : "", site->call);
    size_t size = strlen(text) + 1;
    size += (size_t)snprintf(text + size, SITE_PATH_SIZE, "%s", place.path) + 1;
    struct parcel_site packed = {site->cost, place.offset, round_up(size, sizeof(uint64_t))};
    fwrite(&packed, sizeof packed, 1, file);
    fwrite(text, packed.text_size, 1, file);
}

static void pack_ledger(FILE *file, const struct ledger *ledger, int processes)
{
    struct ledger_head head = {.totals = ledger->totals,
                               .thread = (uint64_t)ledger->number,
                               .waiting_ns = ledger->waiting_ns,
                               .calls_left_out = ledger->calls_left_out,
                               .sites = ledger->site_count,
                               .slices = ledger->slice_count};
    for (int process = 0; process < processes; process++)
        head.cells += !cell_is_empty(&ledger->cells[process]);
    fwrite(&head, sizeof head, 1, file);
    for (int process = 0; process < processes; process++) {
        struct parcel_cell packed = {(uint64_t)process, ledger->cells[process]};
        if (!cell_is_empty(&packed.cell))
            fwrite(&packed, sizeof packed, 1, file);
    }
    for (uint32_t i = 0; i < ledger->site_count; i++)
        pack_site(file, &ledger->sites[i]);
    if (ledger->slice_count > 0)
        fwrite(ledger->slices, sizeof *ledger->slices, ledger->slice_count, file);
}

char *parcel_pack(const struct ledger *ledgers, int processes, int64_t origin_ns, size_t *size)
{
    char *parcel = NULL;
    FILE *file = open_memstream(&parcel, size);
    if (!file)
        return NULL;
    struct parcel_head head = {origin_ns, 0};
    for (const struct ledger *ledger = ledgers; ledger; ledger = ledger->next)
        head.ledgers++;
    fwrite(&head, sizeof head, 1, file);
    for (const struct ledger *ledger = ledgers; ledger; ledger = ledger->next)
        pack_ledger(file, ledger, processes);
    bool has_failed = ferror(file);
    if (fclose(file) == 0 && !has_failed)
        return parcel;
    free(parcel);
    return NULL;
}
