/* The subcommands of `farside`. Each gets its own name as argv[0], and returns the exit status. */
#ifndef FARSIDE_TOOL_COMMANDS_H
#define FARSIDE_TOOL_COMMANDS_H

#include "../common.h"

int command_info(int argc, char **argv);
int command_mpi(int argc, char **argv);

#endif
