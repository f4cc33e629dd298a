/* The text of PMI-1: lines of KEY=VALUE words, and bytes spelt so that they can be a value. */
#ifndef FARSIDE_BOOT_PMI_WIRE_H
#define FARSIDE_BOOT_PMI_WIRE_H

#include "base/compiler.h"

/* Parts of the line. Those that it lacks are NULL, or zero. */
struct pmi_reply {
    const char *command, *store, *value, *message;
    int longest_value;
    bool failed;
};

/* Cuts up `line` in place. False if it is no reply. Launchers differ in their fields and in the
 * order of them, so unknown ones are passed over. */
bool pmi_reply_parse(char *line, struct pmi_reply *reply);

/* The characters that spell `size` bytes, at six bits each. */
#define PMI_SPELT_LENGTH(size) (((size)*4 + 2) / 3)

/* Ends the text with a zero. */
void pmi_spell(const void *bytes, size_t size, char *text);
/* False unless `text` spells exactly `size` bytes. */
bool pmi_unspell(const char *text, void *bytes, size_t size);

#endif
