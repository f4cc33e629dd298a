/* A program's or a library's file, opened to look up its symbols. */
#ifndef FARSIDE_INSPECT_SOURCE_OBJECT_FILE_H
#define FARSIDE_INSPECT_SOURCE_OBJECT_FILE_H

#include "base/compiler.h"

/* A zeroed image is empty, and valid. */
struct image {
    const char *bytes;
    size_t size;
};

/* The image is empty if the file cannot be mapped, or is no ELF file of this machine's class. */
struct image image_map(int descriptor);
void image_unmap(struct image image);

bool image_has_debug_information(struct image image);
/* Whether the file names a library, as one that it needs, for which `test` holds. */
bool image_needs(struct image image, bool (*test)(const char *name));
/* Returns the name of the function or variable that holds the address, or NULL. `past` gets the
 * address's offset in it. */
const char *image_find_symbol(struct image image, uint64_t address, uint64_t *past);

#endif
