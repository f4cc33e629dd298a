/* What libFuzzer calls, and a check that it takes for a finding. */
#ifndef FARSIDE_TESTS_FUZZ_H
#define FARSIDE_TESTS_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define EXPECT(condition)                                                  \
    do {                                                                   \
        if (!(condition)) {                                                \
            printf("%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            fflush(stdout);                                                \
            abort();                                                       \
        }                                                                  \
    } while (0)

/* Of the exact size, so that AddressSanitizer sees a read past its end. */
static inline char *text_of(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    EXPECT(text);
    return text;
}

#endif
