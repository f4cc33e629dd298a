/* Reading ELF's sections without libdw, so that functions and variables have names where that is
 * not installed. The file may have been replaced since it was loaded, so every offset is
 * checked. */
#include "inspect/source/object_file.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

typedef ElfW(Ehdr) file_header;
typedef ElfW(Shdr) section_header;
typedef ElfW(Sym) symbol;
typedef ElfW(Dyn) dynamic_entry;

static const file_header *header_of(struct image image)
{
    return (const void *)image.bytes;
}

static bool is_sound(struct image image)
{
    const file_header *header = header_of(image);
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_shentsize == sizeof(section_header) &&
           header->e_shoff % _Alignof(section_header) == 0 &&
           range_fits(header->e_shoff, header->e_shnum * sizeof(section_header), image.size);
}

struct image image_map(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || (size_t)status.st_size < sizeof(file_header))
        return (struct image){0};
    struct image image = {mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0),
                          (size_t)status.st_size};
    if (image.bytes == MAP_FAILED)
        return (struct image){0};
    if (is_sound(image))
        return image;
    image_unmap(image);
    return (struct image){0};
}

void image_unmap(struct image image)
{
    if (image.bytes)
        munmap((void *)image.bytes, image.size);
}

/* Returns NULL if the index is past the last section. */
static const section_header *section_at(struct image image, size_t index)
{
    if (!image.bytes || index >= header_of(image)->e_shnum)
        return NULL;
    return (const section_header *)(const void *)(image.bytes + header_of(image)->e_shoff) + index;
}

/* Returns the string at an offset in the string table with that index, or "" if there is none. */
static const char *string_at(struct image image, size_t index, size_t offset)
{
    const section_header *strings = section_at(image, index);
    if (!strings || !range_fits(strings->sh_offset, strings->sh_size, image.size) ||
        offset >= strings->sh_size || image.bytes[strings->sh_offset + strings->sh_size - 1])
        return "";
    return image.bytes + strings->sh_offset + offset;
}

bool image_has_debug_information(struct image image)
{
    const section_header *section;
    for (size_t i = 0; (section = section_at(image, i)); i++)
        if (strstr(string_at(image, header_of(image)->e_shstrndx, section->sh_name), "debug_info"))
            return true;
    return false;
}

bool image_needs(struct image image, bool (*test)(const char *name))
{
    const section_header *section;
    for (size_t i = 0; (section = section_at(image, i)); i++) {
        if (section->sh_type != SHT_DYNAMIC || section->sh_offset % _Alignof(dynamic_entry) != 0 ||
            !range_fits(section->sh_offset, section->sh_size, image.size))
            continue;
        const dynamic_entry *entries = (const void *)(image.bytes + section->sh_offset);
        for (size_t at = 0; at < section->sh_size / sizeof *entries; at++)
            if (entries[at].d_tag == DT_NEEDED &&
                test(string_at(image, section->sh_link, entries[at].d_un.d_val)))
                return true;
    }
    return false;
}

static const char *search_table(struct image image, const section_header *table, uint64_t address,
                                uint64_t *past)
{
    if (!range_fits(table->sh_offset, table->sh_size, image.size) ||
        table->sh_offset % _Alignof(symbol) != 0)
        return NULL;
    const symbol *symbols = (const void *)(image.bytes + table->sh_offset);
    for (const symbol *at = symbols; at < symbols + table->sh_size / sizeof *at; at++) {
        unsigned type = ELF64_ST_TYPE(at->st_info);
        if ((type == STT_FUNC || type == STT_OBJECT) && at->st_shndx != SHN_UNDEF &&
            address - at->st_value < at->st_size) {
            *past = address - at->st_value;
            return string_at(image, table->sh_link, at->st_name);
        }
    }
    return NULL;
}

const char *image_find_symbol(struct image image, uint64_t address, uint64_t *past)
{
    const section_header *section;
    for (size_t i = 0; (section = section_at(image, i)); i++) {
        bool is_table = section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM;
        const char *name = is_table ? search_table(image, section, address, past) : NULL;
        if (name && *name)
            return name;
    }
    return NULL;
}
