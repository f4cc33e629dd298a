/* What string.h lacks. */
#ifndef FARSIDE_BASE_TEXT_H
#define FARSIDE_BASE_TEXT_H

#include <stdbool.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
