/* The input is an environment, one variable to a line. Numbers are compared with libc's reading. */
#include "base/settings.h"
#include "base/error.h"
#include "base/number.h"
#include "fuzz.h"
#include <unistd.h>

enum { MOST_VARIABLES = 16 };

static void check_numbers(const char *text)
{
    int whole;
    size_t size;
    char *rest;
    if (number_read_whole(text, &whole))
        EXPECT(whole == strtol(text, NULL, 10));
    if (!number_read_size(text, &size))
        return;
    static const char suffixes[] = "kKmMgGtT";
    long double exact = strtold(text, &rest);
    const char *suffix = *rest ? strchr(suffixes, *rest) : NULL;
    if (suffix)
        exact *= (long double)(UINT64_C(1) << 10 * ((suffix - suffixes) / 2 + 1));
    long double error = (long double)size - exact;
    EXPECT(error > -1 - exact * 1e-15L && error <= 1 + exact * 1e-15L);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *variables[MOST_VARIABLES + 1] = {0};
    char *text = text_of(data, size);
    char *rest = text;
    for (int i = 0; i < MOST_VARIABLES && rest; i++) {
        variables[i] = strdup(strsep(&rest, "\n"));
        EXPECT(variables[i]);
        const char *value = strchr(variables[i], '=');
        if (value)
            check_numbers(value + 1);
    }
    char **usual = environ;
    environ = variables;
    struct settings settings;
    int status = settings_read(&settings);
    settings_warn_of_unknown();
    settings_print(stderr);
    if (status != FAR_OK) {
        char *name = strndup(far_error_message(), strcspn(far_error_message(), " "));
        EXPECT(status == FAR_ERR_SETTING && name && getenv(name));
        free(name);
    }
    environ = usual;
    EXPECT(settings.way <= WAY_AGENT && settings.node_size >= 0 && settings.timeout >= 0);
    for (int i = 0; i < MOST_VARIABLES; i++)
        free(variables[i]);
    free(text);
    return 0;
}
