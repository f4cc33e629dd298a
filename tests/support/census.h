/* What this process holds, by the kernel's account. */
#ifndef FARSIDE_TESTS_CENSUS_H
#define FARSIDE_TESTS_CENSUS_H

#include "support/check.h"
#include <dirent.h>
#include <string.h>

static inline long census_entries(const char *path)
{
    DIR *folder = opendir(path);
    long count = 0;
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static inline long census_descriptors(void)
{
    return census_entries("/proc/self/fd");
}

/* Those whose line in the kernel's list holds `word`. */
static inline long census_mappings(const char *word)
{
    char line[4096];
    long count = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        count += strstr(line, word) != NULL;
    fclose(file);
    return count;
}

/* A figure of /proc/self/status, such as "RssAnon:". */
static inline long census_status(const char *key)
{
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            value = strtol(line + strlen(key), NULL, 10);
    fclose(file);
    CHECK(value >= 0);
    return value;
}

#endif
