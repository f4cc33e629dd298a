/* The signs are in the executable's tables of names: of its sections, and of what it imports. */
#include "memory/device_program.h"

#include "base/compiler.h"
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct image {
    const char *bytes;
    size_t size;
};

static bool read_section(struct image image, size_t index, ElfW(Shdr) * section)
{
    const ElfW(Ehdr) *header = (const void *)image.bytes;
    size_t at = header->e_shoff + index * sizeof *section;
    if (index >= header->e_shnum || !range_fits(at, sizeof *section, image.size))
        return false;
    memcpy(section, image.bytes + at, sizeof *section);
    return true;
}

static bool names(struct image image, size_t table, const char *text)
{
    ElfW(Shdr) section;
    return read_section(image, table, &section) &&
           range_fits(section.sh_offset, section.sh_size, image.size) &&
           memmem(image.bytes + section.sh_offset, section.sh_size, text, strlen(text));
}

static bool has_signs(struct image image)
{
    const ElfW(Ehdr) *header = (const void *)image.bytes;
    if (image.size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    ElfW(Shdr) section;
    for (size_t i = 0; read_section(image, i, &section); i++)
        if (section.sh_type == SHT_DYNSYM && (names(image, section.sh_link, "cudaMalloc") ||
                                              names(image, section.sh_link, "cuMemAlloc")))
            return true;
    return names(image, header->e_shstrndx, ".nv_fatbin");
}

bool program_uses_cuda(void)
{
    int descriptor = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct stat file;
    size_t size = fstat(descriptor, &file) == 0 ? (size_t)file.st_size : 0;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return false;
    bool uses_cuda = has_signs((struct image){bytes, size});
    munmap(bytes, size);
    return uses_cuda;
}
