// A program that includes this plays one scenario again and again, while each allocation in turn fails. Every
// round must end in RESOURCE_EXHAUSTED or the right answer, and leave no memory behind.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tf_c_api.h>

static long live_blocks, countdown = -1;
static bool is_lasting, has_failed;

// --- The process's allocator, which passes on to glibc's ---

// NOLINTBEGIN
void *__libc_realloc(void *memory, size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);
// NOLINTEND

static bool may_allocate(void) {
  if (countdown != 0) return countdown -= countdown > 0, true;
  has_failed = true;
  if (!is_lasting) countdown = -1;
  errno = ENOMEM;
  return false;
}

static void *counted(void *memory) { return live_blocks += memory != NULL, memory; }

void *aligned_alloc(size_t alignment, size_t size) {
  return may_allocate() ? counted(__libc_memalign(alignment, size)) : NULL;
}
int posix_memalign(void **memory, size_t alignment, size_t size) {
  return (*memory = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}
void *malloc(size_t size) { return aligned_alloc(16, size); }
void *calloc(size_t count, size_t size) {
  return may_allocate() ? counted(__libc_calloc(count, size)) : NULL;
}
void *realloc(void *memory, size_t size) {
  return !memory ? malloc(size) : may_allocate() ? __libc_realloc(memory, size) : NULL;
}
void free(void *memory) {
  live_blocks -= memory != NULL;
  __libc_free(memory);
}

// --- For scenarios ---

static uint64_t digest;  // Of all that a round has computed.
static TF_Status *status;

#define STEP(call) \
  if ((call), TF_GetCode(status)) return TF_GetCode(status)
#define MADE(object) \
  if (!(object)) return TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "Out of memory"), TF_RESOURCE_EXHAUSTED

static void digest_bytes(const char *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) digest = digest * 31 + (unsigned char)bytes[i];
}

static void digest_tensor(const TF_Tensor *tensor) {
  const TF_TString *strings = TF_TensorType(tensor) == TF_STRING ? TF_TensorData(tensor) : NULL;
  if (!strings) digest_bytes(TF_TensorData(tensor), TF_TensorByteSize(tensor));
  for (int64_t i = 0; strings && i < TF_TensorElementCount(tensor); i++)
    digest_bytes(TF_StringGetDataPointer(&strings[i]), TF_StringGetSize(&strings[i]));
}

// `clean_up` follows each `play`, however that ended. Gives the program's exit code.
static int play_with_faults(TF_Code (*play)(void), void (*clean_up)(void), const char *stride) {
  if (!(status = TF_NewStatus())) return 2;
  setbuf(stdout, NULL);
  // What the library keeps for the life of the process is made in a first round, in which nothing fails.
  if (play()) return puts(TF_Message(status)), 2;
  clean_up();
  uint64_t right_digest = digest;
  long faults = 0, rounds = 0;
  for (has_failed = true; has_failed; rounds++) {
    long before = live_blocks, number = rounds / 2 * strtol(stride, NULL, 10);
    is_lasting = rounds % 2, has_failed = false, countdown = number, digest = 0;
    TF_Code code = play();
    bool is_right = code ? code == TF_RESOURCE_EXHAUSTED : digest == right_digest;
    if (!is_right)
      printf("allocation %ld: code %d, %s\n", number, code, code ? TF_Message(status) : "a wrong answer");
    clean_up();
    TF_SetStatus(status, TF_OK, "");
    countdown = -1;
    if (live_blocks > before) printf("allocation %ld: %ld blocks leaked\n", number, live_blocks - before);
    faults += !is_right || live_blocks > before;
  }
  printf("%ld rounds\n", rounds);
  return faults != 0;
}
