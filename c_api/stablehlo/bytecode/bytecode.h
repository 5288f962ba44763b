// Reading MLIR bytecode, versions 0 to 6, into a tree of operations. Types and attributes stay encoded until
// vhlo.h asks for them, so locations and the annotations of other dialects cost nothing.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "base/str.h"

enum { MAX_MODULE_DEPTH = 64, MAX_MODULE_OPS = 1 << 19 };

typedef struct Entry {
  Str dialect, bytes;
  bool is_text;  // Its dialect has no encoding of its own.
  void *decoded;
} Entry;

typedef struct SsaValue {
  Entry *type;
  const struct HloValue *binding;  // For whoever walks the module.
} SsaValue;

typedef struct Operation Operation;

// A region, which in StableHLO has a single block. Every operand in it is defined before its use.
typedef struct Block {
  SsaValue *arguments;
  Operation *operations;
  int num_arguments, num_operations;
} Block;

struct Operation {
  Str dialect, name;
  Entry *attributes;  // A dictionary, or NULL.
  Str properties;     // From version 5 on, the op's own attributes, without their names.
  SsaValue **operands, *results;
  Block *regions;
  int num_operands, num_results, num_regions;
};

// It borrows the bytes. All zeros is empty.
typedef struct Bytecode {
  Arena arena;
  Str producer;
  Str *strings;
  Entry *attributes, *types;
  size_t num_strings, num_attributes, num_types;
  Block top;
} Bytecode;

MUST_USE Status *bytecode_read(Str bytes, Bytecode *code);
static inline void bytecode_free(Bytecode *code) { arena_free(&code->arena); }
STATUS_MAKER Status *corrupt_module(const char *part);
