/* farside: picks a subcommand and runs it. */
#include "commands.h"

#include "base/error.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int command_help(int argc, char **argv);

static int command_version(int argc, char **argv)
{
    (void)argc, (void)argv;
    printf("Farside %s\n", far_version());
    return EXIT_SUCCESS;
}

static const struct command {
    const char *name, *short_option, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"info", "", "print what this machine offers, and every setting", command_info},
    {"mpi", "", "run an MPI program with its one-sided calls served by Farside", command_mpi},
    {"version", "-V", "print the version", command_version},
    {"help", "-h", "print this", command_help},
};

static int command_help(int argc, char **argv)
{
    (void)argc, (void)argv;
    printf("Usage: farside COMMAND\n\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-10s%s\n", commands[i].name, commands[i].summary);
    printf("\nPrograms are built with oshcc or oshc++, and started with oshrun.\n");
    return EXIT_SUCCESS;
}

static const struct command *find_command(const char *word)
{
    const char *name = strncmp(word, "--", 2) == 0 ? word + 2 : word;
    for (size_t i = 0; i < COUNT_OF(commands) && *word; i++) {
        if (strcmp(name, commands[i].name) == 0 || strcmp(word, commands[i].short_option) == 0)
            return &commands[i];
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        say("no command was given; see farside --help");
        return EXIT_USAGE;
    }
    const struct command *command = find_command(argv[1]);
    if (!command) {
        say("there is no command \"%s\"; see farside --help", argv[1]);
        return EXIT_USAGE;
    }
    int status = command->run(argc - 1, argv + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    say("cannot write the output: %s", strerror(errno));
    return EXIT_FAILURE;
}
