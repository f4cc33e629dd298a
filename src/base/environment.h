/* Changing the environment while other threads may read it. setenv may free the list under such a
 * reader, and unsetenv moves its entries. These calls replace the list, and leave the old one as it
 * was. Each returns false or NULL, and changes nothing, if there is no memory. */
#ifndef FARSIDE_BASE_ENVIRONMENT_H
#define FARSIDE_BASE_ENVIRONMENT_H

#include <stdbool.h>

/* `entry` is NAME=VALUE. It is not copied, so it must last as long as the process. */
bool environment_set(const char *entry);
/* The same, but a variable that is set keeps its value. */
bool environment_set_default(const char *entry);
bool environment_unset(const char *name);

/* Restoring undoes all changes since the save, a library's setenv too. It consumes `saved`. */
struct environment *environment_save(void);
void environment_restore(struct environment *saved);

#endif
