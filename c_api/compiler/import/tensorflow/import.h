// From TensorFlow's nodes to the IR.
#pragma once

#include "compiler/compiler.h"
#include "compiler/ir/ir.h"

typedef struct Imported {
  Module *module;
  const DeviceName **devices;  // Where each result is.
  bool is_plain;               // It holds only opaque instructions, and is to run as it is written.
  bool lacks_a_function;       // Which may yet be added.
} Imported;

// With the graph's mutex held.
MUST_USE Status *import_subject(const Environment *environment, const CompileJob *job, Imported *imported);
