/* The input is a host file. What it says reads the same however it is written. */
#include "oshrun/hosts.h"
#include "base/error.h"
#include "fuzz.h"

static void check_style(const struct hosts *hosts, const char *before, const char *between,
                        const char *after)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    EXPECT(file);
    for (const struct host *host = hosts->list; host < hosts->list + hosts->count; host++)
        fprintf(file, "%s%s%s%d%s", before, host->name, between, host->slots, after);
    fclose(file);
    struct hosts again = {0};
    EXPECT(hosts_parse_file(&again, "again", text, size) == FAR_OK);
    EXPECT(again.count == hosts->count && again.slots == hosts->slots);
    for (int i = 0; i < hosts->count; i++)
        EXPECT(strcmp(again.list[i].name, hosts->list[i].name) == 0 &&
               again.list[i].slots == hosts->list[i].slots);
    hosts_free(&again);
    free(text);
}

static void check_hosts(struct hosts *hosts, int pes)
{
    check_style(hosts, "", ":", "\n");
    check_style(hosts, "", " slots=", "\r\n");
    check_style(hosts, "# next\n\n \t", "\tslots = ", " # slots=9\r\n\r\n");
    if (hosts_deal(hosts, pes, pes % 3 == 0) != FAR_OK) {
        EXPECT(strstr(far_error_message(), "max_slots"));
        return;
    }
    for (const struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
        /* Names reach a command line. */
        EXPECT(host->name[0] != '-' && !strpbrk(host->name, " \t\r\n,:;&|<>()$`'\"\\*?~"));
        EXPECT(host->pes >= 0 && host->pes <= host->max_slots);
        pes -= host->pes;
    }
    EXPECT(pes == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct hosts hosts = {0};
    if (hosts_parse_file(&hosts, "input", (const char *)data, size) == FAR_OK)
        check_hosts(&hosts, size % 2 ? (int)size : INT32_MAX);
    else
        EXPECT(strncmp(far_error_message(), "input", strlen("input")) == 0);
    hosts_free(&hosts);

    char *list = text_of(data, size);
    if (hosts_parse_list(&hosts, list) == FAR_OK)
        check_hosts(&hosts, 1);
    hosts_free(&hosts);
    free(list);
    return 0;
}
