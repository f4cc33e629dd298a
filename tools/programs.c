/* Finds programs, and asks the dynamic loader what they link. */
#include "programs.h"

#include "mpi/library_name.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* As mpiexec does, it also looks in the working folder. */
bool find_program(const char *name, char path[PATH_MAX])
{
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");
    while (folders && *folders) {
        int length = (int)strcspn(folders, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length, folders, name);
        if (length > 0 && is_program(path))
            return true;
        folders += length + (folders[length] == ':');
    }
    snprintf(path, PATH_MAX, "%s%s", strchr(name, '/') ? "" : "./", name);
    return access(path, F_OK) == 0;
}

/* The start of what a program prints, which is empty if it cannot run. */
void capture(const char *const *arguments, char *output)
{
    int ends[2];
    pid_t child;
    size_t used = 0;
    posix_spawn_file_actions_t actions;
    output[0] = '\0';
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int failure =
        posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (ssize_t got; (got = read(ends[0], output + used, CAPTURE_SIZE - 1 - used)) > 0;)
        used += (size_t)got;
    output[used] = '\0';
    close(ends[0]);
    if (failure == 0)
        waitpid(child, NULL, 0);
}

/* The dynamic loader lists lines of "NAME => PATH (ADDRESS)", and runs none of the file's code. */
bool linked_library(const char *file, bool (*is_wanted)(const char *path), char library[PATH_MAX])
{
    static char output[CAPTURE_SIZE];
    Dl_info loader;
    if (!dladdr((void *)getauxval(AT_BASE), &loader))
        return false;
    capture((const char *[]){loader.dli_fname, "--list", file, NULL}, output);
    char *rest = output;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *arrow = strstr(line, " => ");
        char *address = strrchr(line, '(');
        if (!arrow || !address || address < arrow + 5)
            continue;
        address[-1] = '\0';
        if (is_wanted(arrow + 4)) {
            snprintf(library, PATH_MAX, "%s", arrow + 4);
            return true;
        }
    }
    return false;
}

bool linked_mpi(const char *file, char library[PATH_MAX])
{
    return linked_library(file, is_mpi_library, library);
}
