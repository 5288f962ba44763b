// Hands out memory from blocks that double in size.
#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { GRAIN = 16, FIRST_BLOCK = 512, LARGEST_BLOCK = 64 << 10 };

typedef struct ArenaBlock {
  struct ArenaBlock *next;
  _Alignas(GRAIN) char data[];
} ArenaBlock;

static char *add_block(Arena *arena, size_t size) {
  ArenaBlock *block = mem_alloc(sizeof *block + size);
  if (!block) return NULL;
  block->next = arena->blocks;
  arena->blocks = block;
  return block->data;
}

static char *reserve(Arena *arena, size_t size) {
  if (size > SIZE_MAX / 2) return NULL;
  // With a block for each allocation, the sanitizer sees every stray access.
  if (ADDRESS_SANITIZED) return add_block(arena, size);
  size = (MAX(size, 1) + GRAIN - 1) & ~(size_t)(GRAIN - 1);
  if ((uintptr_t)arena->end - (uintptr_t)arena->next < size) {
    size_t block_size = MIN(MAX(arena->block_size * 2, FIRST_BLOCK), LARGEST_BLOCK);
    if (size > block_size / 2) return add_block(arena, size);
    char *data = add_block(arena, block_size);
    if (!data) return NULL;
    *arena =
        (Arena){.blocks = arena->blocks, .next = data, .end = data + block_size, .block_size = block_size};
  }
  arena->next += size;
  return arena->next - size;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
  size_t total;
  char *memory = CHECKED_MUL(count, size, &total) ? reserve(arena, total) : NULL;
  return memory ? memset(memory, 0, total) : NULL;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
  char *copy = reserve(arena, size);
  return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_text(Arena *arena, const char *data, size_t size) {
  char *text = size < SIZE_MAX ? reserve(arena, size + 1) : NULL;
  if (!text) return NULL;
  if (size) memcpy(text, data, size);
  text[size] = '\0';
  return text;
}

char *arena_strdup(Arena *arena, const char *text) { return arena_text(arena, text, strlen(text)); }

char *arena_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *text = length < 0 ? NULL : reserve(arena, (size_t)length + 1);
  if (!text) return NULL;
  va_start(arguments, format);
  vsnprintf(text, (size_t)length + 1, format, arguments);
  va_end(arguments);
  return text;
}

void arena_free(Arena *arena) {
  for (ArenaBlock *block = arena->blocks, *next; block; block = next) {
    next = block->next;
    mem_free(block);
  }
  *arena = (Arena){0};
}
