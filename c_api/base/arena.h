// Many allocations that are freed together. All zeros is an empty arena.
#pragma once

#include "base/macros.h"

typedef struct Arena {
  struct ArenaBlock *blocks;
  char *next, *end;
  size_t block_size;
} Arena;

// Zeroed and aligned to 16 bytes. NULL on failure or overflow.
MUST_USE void *arena_alloc(Arena *arena, size_t count, size_t size);
MUST_USE void *arena_copy(Arena *arena, const void *data, size_t size);
MUST_USE char *arena_text(Arena *arena, const char *data, size_t size);  // A copy with a NUL added.
MUST_USE char *arena_strdup(Arena *arena, const char *text);
MUST_USE PRINTF_LIKE(2) char *arena_format(Arena *arena, const char *format, ...);
void arena_free(Arena *arena);  // Leaves it empty.

#define ARENA_NEW(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))
