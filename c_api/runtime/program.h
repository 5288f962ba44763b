// A program is something to compute, with the plans made for it so far: one for each of the first few sets of
// argument shapes that it meets, and one for any shapes. Any number of threads may run it at once.
#pragma once

#include "runtime/runtime.h"

typedef struct Program Program;

// One op or function call. The node has no edges, and must outlive the program.
MUST_USE Status *program_for_node(Runtime *runtime, const Node *node, Program **program);
void program_free(Program *program);  // Accepts NULL.

// The arguments have the right types. On failure `results` holds nothing. `devices`, which may be NULL, is
// told where each result is.
MUST_USE Status *program_run(Program *program, Run *run, const Tensor *const *arguments, Tensor *results,
                             const DeviceName **devices);

// Whether it is, or its plans have used, a function of that name.
bool program_may_call(Program *program, const char *function);
