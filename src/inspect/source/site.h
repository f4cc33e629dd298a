/* Naming a site or a variable from the file that holds it. oshrun compiles this in too. */
#ifndef FARSIDE_INSPECT_SOURCE_SITE_H
#define FARSIDE_INSPECT_SOURCE_SITE_H

#include "base/site.h"

enum { SITE_TEXT_SIZE = 400 };

/* Writes "file.c:12", followed by ", inlined at file.c:40" where that applies. With no libdw or no
 * debug information the text is "main+0x2f", and in a stripped file "program+0x11a9". `call`
 * names the library's call that was made there, or is NULL; it chooses among tail calls. */
void site_describe_place(const char *path, uint64_t offset, const char *call,
                         char text[SITE_TEXT_SIZE]);
/* Writes "table+16". Returns false unless the address is in a named static variable. */
bool site_describe_variable(uintptr_t address, char text[SITE_TEXT_SIZE]);

#endif
