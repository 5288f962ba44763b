// Puts a new checkpoint in the place of an old one, so that at every moment one of them is whole.
//
// A shard's name holds the number of shards, and the index says what that number is. So new shards can lie
// beside the old ones under another number, until the index is replaced. If the old checkpoint has the names
// that the new one needs, this is done twice: to a spare number, padded with empty shards, and then back.
// Every state on the way is a checkpoint that TensorFlow reads too.
#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/entries.h"

// All zeros can be ended.
typedef struct Commit {
  const char *prefix;
  PathLock lock;
  Arena arena;
  int num_shards;
  int old_count;       // The number in the names of the old shards, or 0.
  int staging_count;   // The number in the names that the new shards get first.
  int num_staged;      // How many of those to remove if the commit is given up.
  bool is_big_endian;  // Its shards are copies of such a checkpoint's.
} Commit;

// Waits for any other writer of this prefix.
MUST_USE Status *commit_begin(Commit *commit, const char *prefix, int num_shards);
// Each adds the next shard: one to be written and closed by the caller, or one with the contents of a file.
MUST_USE Status *commit_create_shard(Commit *commit, File **file);
MUST_USE Status *commit_copy_shard(Commit *commit, const char *from);
MUST_USE Status *commit_finish(Commit *commit, const Entries *entries);
void commit_end(Commit *commit);
