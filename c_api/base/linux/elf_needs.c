// Reading which libraries a shared library asks for, without loading it.
#include <elf.h>

#include "base/system.h"

enum { LONGEST_NAME = 255 };

const char *const stub_libraries[] = {"libtensorflow_framework.so.2", "libtensorflow_cc.so.2", NULL};

static Status *read_segment(File *file, const Elf64_Ehdr *header, int index, Elf64_Phdr *segment) {
  return file_read_at(file, header->e_phoff + (uint64_t)index * sizeof *segment, segment, sizeof *segment);
}

static Status *add_name_at(File *file, const Elf64_Ehdr *header, uint64_t address, PathList *names) {
  for (int i = 0; i < header->e_phnum; i++) {
    Elf64_Phdr segment;
    TRY(read_segment(file, header, i, &segment));
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_filesz) continue;
    char name[LONGEST_NAME + 1] = {0};
    TRY(file->system->read_at(file, segment.p_offset + (address - segment.p_vaddr), name, LONGEST_NAME,
                              &(size_t){0}));
    TRY_ALLOC(path_list_add(names, str_of(name)));
  }
  return OK;
}

static Status *read_dynamic(File *file, const Elf64_Ehdr *header, const Elf64_Phdr *segment,
                            PathList *names) {
  SCOPED(vec_free) VEC(uint64_t) offsets = {0};
  uint64_t strings = 0;
  Elf64_Dyn entry = {.d_tag = DT_NEEDED};
  for (uint64_t at = 0; at < segment->p_filesz && entry.d_tag != DT_NULL; at += sizeof entry) {
    TRY(file_read_at(file, segment->p_offset + at, &entry, sizeof entry));
    if (entry.d_tag == DT_STRTAB) strings = entry.d_un.d_ptr;
    if (entry.d_tag == DT_NEEDED) TRY_ALLOC(VEC_PUSH(&offsets, entry.d_un.d_val));
  }
  VEC_EACH (offset, &offsets) TRY(add_name_at(file, header, strings + *offset, names));
  return OK;
}

Status *shared_library_needs(const char *path, PathList *names) {
  SCOPED(file_drop_scoped) File *file = NULL;
  TRY(local_file_system.open(&local_file_system, path, FILE_READ, &file));
  Elf64_Ehdr header;
  REQUIRE(succeeded(file_read_at(file, 0, &header, sizeof header)) &&
              memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64,
          "%s is not a shared library", path);
  for (int i = 0; i < header.e_phnum; i++) {
    Elf64_Phdr segment;
    char last;
    // The loader maps what the headers promise, and would crash past the end of the file.
    REQUIRE(succeeded(read_segment(file, &header, i, &segment)) &&
                (!segment.p_filesz ||
                 succeeded(file_read_at(file, segment.p_offset + segment.p_filesz - 1, &last, 1))),
            "%s is cut short", path);
    if (segment.p_type == PT_DYNAMIC) TRY(read_dynamic(file, &header, &segment, names));
  }
  return OK;
}
