/* Looks for shmem_ calls in other objects' symbol tables. dlsym cannot tell: in a program that is
 * not position-independent it finds the program's own stub for a call, whoever defines it. */
#include "shmem/interposer.h"
#include "base/text.h"
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

static const void *dynamic_table(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these addresses only where the section is writable. */
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const void *)(address < object->l_addr ? object->l_addr + address : address);
    }
    return NULL;
}

/* Only a hash table says how many symbols there are. */
static uint32_t count_symbols(const struct link_map *object)
{
    const uint32_t *header = dynamic_table(object, DT_GNU_HASH);
    if (!header) {
        header = dynamic_table(object, DT_HASH);
        return header ? header[1] : 0;
    }
    uint32_t bucket_count = header[0];
    uint32_t first_hashed = header[1];
    const uint32_t *buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof *header);
    const uint32_t *chains = buckets + bucket_count;
    uint32_t last = 0;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    if (last == 0)
        return 0;
    while (!(chains[last - first_hashed] & 1))
        last++;
    return last + 1;
}

struct symbols {
    const ElfW(Sym) * table;
    const char *names;
    uint32_t next, count;
};

static struct symbols symbols_of(const struct link_map *object)
{
    struct symbols symbols = {.table = dynamic_table(object, DT_SYMTAB),
                              .names = dynamic_table(object, DT_STRTAB)};
    symbols.count = symbols.table && symbols.names ? count_symbols(object) : 0;
    return symbols;
}

static const char *next_shmem_name(struct symbols *symbols)
{
    while (symbols->next < symbols->count) {
        const ElfW(Sym) *symbol = &symbols->table[symbols->next++];
        const char *name = symbols->names + symbol->st_name;
        if (symbol->st_shndx != SHN_UNDEF && starts_with(name, "shmem_"))
            return name;
    }
    return NULL;
}

static bool defines(const struct link_map *object, const char *wanted)
{
    struct symbols symbols = symbols_of(object);
    const char *name = next_shmem_name(&symbols);
    while (name && strcmp(name, wanted) != 0)
        name = next_shmem_name(&symbols);
    return name != NULL;
}

/* A program may also have shmem_ functions that are none of the standard's. */
static bool replaces_a_call(const struct link_map *object, const struct link_map *library)
{
    struct symbols symbols = symbols_of(object);
    const char *name = next_shmem_name(&symbols);
    while (name && !defines(library, name))
        name = next_shmem_name(&symbols);
    return name != NULL;
}

/* dl_iterate_phdr calls this with the loader's lock held, which keeps the list of objects still. */
static int search_earlier_objects(struct dl_phdr_info *info, size_t size, void *library)
{
    (void)info;
    (void)size;
    const struct link_map *object = ((const struct link_map *)library)->l_prev;
    while (object && !replaces_a_call(object, library))
        object = object->l_prev;
    return object ? 1 : -1;
}

bool interposer_is_present(void)
{
    static const char within_library = 0;
    Dl_info info;
    void *library;
    return dladdr1(&within_library, &info, &library, RTLD_DL_LINKMAP) &&
           dl_iterate_phdr(search_earlier_objects, library) > 0;
}
