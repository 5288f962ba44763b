// A program is something to compute, with the plans made for it so far: one for each of the first few sets of
// argument shapes that it meets, and one for what the later ones have in common. Any number of threads may
// run it at once.
#pragma once

#include "runtime/plugin_passes/rewriter.h"

// What the subject points to must outlive the program, but for its request's arrays, which are copied.
MUST_USE Status *program_new(Runtime *runtime, const Subject *subject, Program **program);
Program *program_share(Program *program);
void program_release(Program *program);  // Accepts NULL.
DEFINE_SCOPED(Program, program_release)

// The arguments have the right types. On failure `results` holds nothing. `devices`, which may be NULL, is
// told where each result is.
MUST_USE Status *program_run(Program *program, Run *run, const Tensor *const *arguments, Tensor *results,
                             const DeviceName **devices);

// Whether it is, or its plans have used, a function of that name.
bool program_may_call(Program *program, const char *function);

// For the planner. These last as long as the program.
Rewriter *program_rewriter(const Program *program);
MUST_USE Status *program_keep_function(Program *program, Function *function);
MUST_USE Status *program_callee(Program *program, const Node *node, Device *device, Program **callee);
