// TensorFlow's checkpoints (version 2, "tensor bundles"): PREFIX.index, which gives each tensor's type,
// shape, place and checksum, and the shards PREFIX.data-00000-of-00001, ..., which hold the elements.
// Those of version 1 can be read.
#pragma once

#include "base/replace.h"
#include "core/checkpoint/slice.h"
#include "core/checkpoint/table.h"

enum { CHECKPOINT_VERSION = 1 };

// An open checkpoint, for one thread at a time. All zeros can be closed.
typedef struct Checkpoint {
  const char *prefix;
  int num_shards;
  bool has_torn_index;  // A save was cut short while it wrote the index, so its pending copy was read.
  bool is_big_endian;
  TableRows rows;  // The header, then the parts of sliced tensors, then the tensors by name.
  size_t first_tensor;
  StrBuilder index;
  VEC(struct Shard) shards;    // Those that are open.
  TableFile *version1_shards;  // NULL for version 2.
  Arena arena;
} Checkpoint;

// Each reads the index. Close it even after a failure.
MUST_USE Status *checkpoint_open(Checkpoint *checkpoint, const char *prefix);
// Takes the one file, a pattern for the shards, or the prefix of the shards PREFIX-00000-of-00002, ...
MUST_USE Status *checkpoint_open_version1(Checkpoint *checkpoint, const char *pattern);
// Version 2 if there is one, and else version 1.
MUST_USE Status *checkpoint_open_any(Checkpoint *checkpoint, const char *prefix);
void checkpoint_close(Checkpoint *checkpoint);
// Gives the type and shape, and no elements. NOT_FOUND if there is no such tensor.
MUST_USE Status *checkpoint_describe(const Checkpoint *checkpoint, Str name, Tensor *described);

// A tensor, or with the text that slice_parse takes, a part of one.
typedef struct TensorKey {
  Str name, slice;
} TensorKey;

// Reads straight into new tensors, and verifies their checksums. One that comes with a dtype must be stored
// as that. The caller releases them, after a failure too.
MUST_USE Status *checkpoint_read(Checkpoint *checkpoint, const TensorKey *keys, Tensor *tensors, int count,
                                 int threads);
// Fails where reading the tensor would, but takes little memory. Its shards stay open.
MUST_USE Status *checkpoint_verify(Checkpoint *checkpoint, Str name, int threads);

// Each of these replaces an earlier checkpoint in one step: after a failure or a crash, the old or the new
// one opens.
MUST_USE Status *checkpoint_write(const char *prefix, const TensorKey *keys, const Tensor *const *tensors,
                                  int count);
// Moves the shards of several checkpoints into one.
MUST_USE Status *checkpoint_merge(const PathList *sources, const char *prefix);
// The copy may share its storage with the source.
MUST_USE Status *checkpoint_copy(const char *source, const char *prefix);
// Removes the index, and then the shards. There may be none.
MUST_USE Status *checkpoint_remove(const char *prefix);

// --- Between the readers and the writer. The paths are in the arena, or NULL without memory. ---

void checkpoint_find_first_tensor(Checkpoint *checkpoint);
// Reads the slice under that key into the tensor, which comes with its type and shape.
MUST_USE Status *checkpoint_read_version1(const Checkpoint *checkpoint, int shard, Str key, Tensor *tensor);

static inline const char *index_path(Arena *arena, const char *prefix) {
  return arena_format(arena, "%s.index", prefix);
}
static inline const char *shard_path(Arena *arena, const char *prefix, int shard, int num_shards) {
  return arena_format(arena, "%s.data-%05d-of-%05d", prefix, shard, num_shards);
}

// Strings are stored as their lengths in varints, the checksum of those, and their bytes. Checksums take each
// length as four bytes if it fits, and else as eight.
static inline size_t checksummed_length_size(uint64_t length) { return length <= UINT32_MAX ? 4 : 8; }
