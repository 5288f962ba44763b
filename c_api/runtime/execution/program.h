// A program is something to compute, with the plans made for it so far. One usually serves all requests. Any
// number of threads may run it at once, and one that has to compile holds up no other that has a plan.
#pragma once

#include "compiler/compiler.h"
#include "runtime/plugin_passes/rewriter.h"

typedef struct Program Program;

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

// A plan that the program does not keep, and which it must outlive. It fills in the job's subject and
// settings.
MUST_USE Status *program_compile(Program *program, CompileJob *job, Plan **plan);
// The IR of the plan that a first request with these arguments would get. They need no elements.
MUST_USE Status *program_list(Program *program, const Tensor *const *arguments, StrBuilder *listing);
