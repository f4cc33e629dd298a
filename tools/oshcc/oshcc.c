/* oshcc, oshc++ and oshfort: run the compiler with what it needs to find Farside.
 * The build defines COMPILER_SETTING, a field of the settings, and COMPILER_VARIABLE, its name in
 * the environment. It may define SANITIZE_FLAG. */
#include "../common.h"
#include "base/error.h"
#include "base/number.h"
#include "base/settings.h"
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_OWN_WORDS = 16 };
enum action { RUN, SHOW_COMMAND, SHOW_COMPILE_FLAGS, SHOW_LINK_FLAGS };

static const char **words;
static size_t word_count;
static char include_flag[PATH_MAX + 16], library_flag[PATH_MAX + 16];

static void add(const char *word)
{
    words[word_count++] = word;
}

static int find_install(void)
{
    char prefix[PATH_MAX];
    TRY(find_prefix(prefix));
    snprintf(include_flag, sizeof include_flag, "-I%s/include", prefix);
    snprintf(library_flag, sizeof library_flag, "-L%s/lib", prefix);
    return FAR_OK;
}

/* Either one path, blanks and all, or several words such as "ccache gcc". */
static void add_compiler(char *compiler)
{
    if (strchr(compiler, '/') && access(compiler, X_OK) == 0) {
        add(compiler);
        return;
    }
    for (const char *word; (word = strsep(&compiler, BLANKS));) {
        if (*word)
            add(word);
    }
}

static void add_sanitizer(void)
{
#ifdef SANITIZE_FLAG
    add(SANITIZE_FLAG);
#endif
}

static void add_link_flags(bool is_static)
{
    add(library_flag);
    /* A static program needs no run-time path, and glibc crashes on one under -static-pie. Before
     * version 2.34, glibc has threads and dlopen in libraries of their own. */
    if (is_static) {
        add("-lfarside");
        add("-pthread");
        add("-ldl");
        return;
    }
    /* Not -Wl, which would split the path at commas. */
    add("-Xlinker");
    add("-rpath");
    add("-Xlinker");
    add(library_flag + strlen("-L"));
    add("-lfarside");
}

static bool is_among(const char *word, const char *const *list)
{
    while (*list && strcmp(word, *list) != 0)
        list++;
    return *list;
}

static bool links_statically(char **arguments)
{
    static const char *const options[] = {"-static", "--static", "-static-pie", "--static-pie",
                                          NULL};
    while (*arguments && !is_among(*arguments, options))
        arguments++;
    return *arguments;
}

/* Other libraries' names mean Farside, even after an -L that leads to one of those libraries. */
static void add_argument(const char *word, const char *previous)
{
    static const char *const names[] = {"oshmem", "sma", NULL};
    if (strncmp(word, "-l", 2) == 0 && is_among(word + 2, names))
        add("-lfarside");
    else
        add(strcmp(previous, "-l") == 0 && is_among(word, names) ? "farside" : word);
}

static enum action action_of(const char *word)
{
    if (strncmp(word, "--", 2) == 0)
        word++;
    if (strcmp(word, "-showme") == 0 || strcmp(word, "-show") == 0)
        return SHOW_COMMAND;
    if (strcmp(word, "-showme:compile") == 0)
        return SHOW_COMPILE_FLAGS;
    return strcmp(word, "-showme:link") == 0 ? SHOW_LINK_FLAGS : RUN;
}

/* With no input, as in `oshcc -v`, a library would make the compiler try to link. */
static bool will_link(char **arguments, bool assume_input)
{
    static const char *const stops[] = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", NULL};
    static const char *const hand_on_next[] = {"-Xlinker", "-Xassembler", "-Xpreprocessor", NULL};
    bool has_input = assume_input;
    for (; *arguments; arguments++) {
        const char *word = *arguments;
        if (is_among(word, stops))
            return false;
        if (is_among(word, hand_on_next) && arguments[1])
            arguments++;
        has_input |= word[0] != '-' || word[1] == '\0' || word[1] == 'l';
    }
    return has_input;
}

static void print_quoted(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    if (*word && !word[strspn(word, plain)]) {
        fputs(word, stdout);
        return;
    }
    putchar('\'');
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*word);
    }
    putchar('\'');
}

static int show(void)
{
    for (size_t i = 0; i < word_count; i++) {
        print_quoted(words[i]);
        putchar(i + 1 < word_count ? ' ' : '\n');
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(void)
{
    execvp(words[0], (char *const *)words);
    int cause = errno;
    say("cannot run the compiler %s: %s (" COMPILER_VARIABLE " chooses it)", words[0],
        strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int wrap(int argc, char **argv)
{
    static char *compiler;
    struct settings settings;
    settings_read(&settings); /* a mistake in another setting is the job's to report */
    TRY(find_install());
    compiler = strdup(settings.COMPILER_SETTING);
    words =
        compiler ? calloc(strlen(compiler) + (size_t)argc + MOST_OWN_WORDS, sizeof *words) : NULL;
    if (!words)
        return fail_memory("the command");

    enum action action = RUN;
    for (int i = 1; i < argc && action == RUN; i++)
        action = action_of(argv[i]);
    if (action == SHOW_COMPILE_FLAGS || action == SHOW_LINK_FLAGS) {
        add_sanitizer();
        if (action == SHOW_COMPILE_FLAGS)
            add(include_flag);
        else
            add_link_flags(links_statically(argv + 1));
        return show();
    }

    add_compiler(compiler);
    if (word_count == 0)
        return fail(FAR_ERR_SETTING, COMPILER_VARIABLE " is blank, but must name a compiler");
    add_sanitizer();
    add(include_flag); /* first, because an MPI's folder may have a shmem.h too */
    for (int i = 1; i < argc; i++) {
        if (action_of(argv[i]) == RUN)
            add_argument(argv[i], argv[i - 1]);
    }
    if (will_link(argv + 1, action == SHOW_COMMAND))
        add_link_flags(links_statically(argv + 1));
    return action == RUN ? run() : show();
}

int main(int argc, char **argv)
{
    int status = wrap(argc, argv);
    if (status >= 0)
        return status;
    say("%s", far_error_message());
    return EXIT_FAILURE;
}
