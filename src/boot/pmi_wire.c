/* Reads and writes the text of PMI-1, and touches no descriptor. */
#include "boot/pmi_wire.h"

#include "base/number.h"
#include <string.h>

enum { DIGIT_BITS = 6, BYTE_BITS = 8, DIGIT_MASK = (1 << DIGIT_BITS) - 1 };
static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static bool read_field(const char *key, const char *value, struct pmi_reply *reply)
{
    if (strcmp(key, "cmd") == 0)
        reply->command = value;
    else if (strcmp(key, "kvsname") == 0)
        reply->store = value;
    else if (strcmp(key, "value") == 0)
        reply->value = value;
    else if (strcmp(key, "msg") == 0)
        reply->message = value;
    else if (strcmp(key, "rc") == 0)
        reply->failed |= strcmp(value, "0") != 0;
    else if (strcmp(key, "vallen_max") == 0)
        return number_read_whole(value, &reply->longest_value);
    return true;
}

bool pmi_reply_parse(char *line, struct pmi_reply *reply)
{
    *reply = (struct pmi_reply){0};
    for (char *word; (word = strsep(&line, BLANKS));) {
        const char *key = strsep(&word, "=");
        if (word && !read_field(key, word, reply))
            return false;
    }
    return reply->command != NULL;
}

void pmi_spell(const void *bytes, size_t size, char *text)
{
    const unsigned char *in = bytes;
    uint32_t bits = 0;
    int count = 0;
    for (size_t i = 0; i < size; i++) {
        bits |= (uint32_t)in[i] << count;
        for (count += BYTE_BITS; count >= DIGIT_BITS; count -= DIGIT_BITS) {
            *text++ = digits[bits & DIGIT_MASK];
            bits >>= DIGIT_BITS;
        }
    }
    if (count > 0)
        *text++ = digits[bits];
    *text = '\0';
}

bool pmi_unspell(const char *text, void *bytes, size_t size)
{
    if (strlen(text) != PMI_SPELT_LENGTH(size))
        return false;
    unsigned char *out = bytes;
    uint32_t bits = 0;
    int count = 0;
    for (; *text; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit)
            return false;
        bits |= (uint32_t)(digit - digits) << count;
        count += DIGIT_BITS;
        if (count >= BYTE_BITS) {
            *out++ = (unsigned char)bits;
            bits >>= BYTE_BITS;
            count -= BYTE_BITS;
        }
    }
    return bits == 0;
}
