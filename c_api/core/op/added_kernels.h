// The rows that plugins add while the process runs. They are never removed, so readers take no lock.
#pragma once

#include "core/op/kernel.h"
#include "proto/schema.h"

// In a graph, such a kernel gets the names of its node's inputs in this attr.
#define INPUT_NAMES_ATTR "_input_names"

typedef struct AddedKernel {
  OpKernel row;  // Without `run`, it holds only the shape rule of a plugin's op.
  PbKernelDef def;
  Str encoded;  // The same message.
  const struct AddedKernel *next;
} AddedKernel;

// It must last as long as the process.
void kernel_add(AddedKernel *kernel);
const AddedKernel *added_kernels(void);  // The newest, or NULL.
const OpKernel *added_shape_rule(Str op_name);
// The CPU kernel of the highest priority that serves these attrs, and the newest of equals; or NULL.
const AddedKernel *added_kernel_for(const char *op_name, const Attrs *attrs);
