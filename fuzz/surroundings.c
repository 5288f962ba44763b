// Functions that the linker puts in place of those that the library calls.
#include <errno.h>

#include "fuzz.h"

// NOLINTBEGIN
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
int __real_posix_memalign(void **memory, size_t alignment, size_t size);
Status *__real_confinement_check_read(const char *path, const char *local_path);

static atomic_bool is_counting;
static atomic_size_t spent;

void budget_begin(void) { spent = 0, is_counting = true; }
void budget_end(void) { is_counting = false; }

static bool affords(size_t size) {
  return !is_counting || (size <= LARGEST_REQUEST && atomic_fetch_add(&spent, size) <= BYTES_FOR_AN_INPUT);
}

void *__wrap_malloc(size_t size) { return affords(size) ? __real_malloc(size) : NULL; }
void *__wrap_calloc(size_t count, size_t size) {
  return affords(count * size) ? __real_calloc(count, size) : NULL;
}
void *__wrap_realloc(void *memory, size_t size) {
  return affords(size) ? __real_realloc(memory, size) : NULL;
}
int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
  return affords(size) ? __real_posix_memalign(memory, alignment, size) : ENOMEM;
}

// No mutation would get past a checksum, while whoever forges a file can.
bool __wrap_crc32c_matches(uint32_t crc, uint64_t stored) { return true; }

// Every thread is confined to the working folder, whatever its session or context says.
static Confinement working_folder;
static void find_working_folder(void) { status_free(confinement_set(&working_folder, ".")); }

Status *__wrap_confinement_check_read(const char *path, const char *local_path) {
  static Once once;
  run_once(&once, find_working_folder);
  CONFINE(&working_folder);
  return __real_confinement_check_read(path, local_path);
}

Status *__wrap_confinement_check_write(const char *path) {
  return fail(PERMISSION_DENIED, "The fuzzer writes nothing");
}
// NOLINTEND
