/* The input is a reply of a PMI-1 launcher. Bytes have one spelling, and it leads back to them. */
#include "boot/pmi_wire.h"
#include "fuzz.h"

static void check_value(const char *value)
{
    size_t size = strlen(value) * 3 / 4;
    char *bytes = malloc(size + !size);
    char *again = malloc(PMI_SPELT_LENGTH(size) + 1);
    EXPECT(bytes && again && !pmi_unspell(value, bytes, size + 1));
    if (pmi_unspell(value, bytes, size)) {
        pmi_spell(bytes, size, again);
        EXPECT(strcmp(again, value) == 0);
    }
    free(again);
    free(bytes);
}

static void check_as_a_value(const uint8_t *data, size_t size)
{
    static const char start[] = "cmd=get_result value=";
    struct pmi_reply reply;
    char *line = malloc(sizeof start + PMI_SPELT_LENGTH(size));
    char *bytes = malloc(size + !size);
    EXPECT(line && bytes);
    pmi_spell(data, size, stpcpy(line, start));
    EXPECT(pmi_reply_parse(line, &reply) && !reply.failed);
    EXPECT(pmi_unspell(reply.value, bytes, size) && memcmp(bytes, data, size) == 0);
    free(bytes);
    free(line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pmi_reply reply;
    char *line = text_of(data, size);
    if (pmi_reply_parse(line, &reply)) {
        const char *parts[] = {reply.command, reply.store, reply.value, reply.message};
        EXPECT(reply.command && reply.longest_value >= 0);
        /* The store's name is sent back, inside a line of words. */
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            EXPECT(!parts[i] || !strpbrk(parts[i], " \t\r\n"));
        if (reply.value)
            check_value(reply.value);
    }
    free(line);
    check_as_a_value(data, size);
    return 0;
}
