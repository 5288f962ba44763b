// What carries out the ops that a rule asks for.
#pragma once

#include "autodiff/rule.h"

struct Emitter {
  // Both give new Syms in the arena, the first of them side by side.
  Status *(*run)(Emitter *emitter, const char *op, const Attrs *attrs, Sym *const *inputs, int count,
                 Sym **outputs);
  Status *(*constant)(Emitter *emitter, const Tensor *tensor, Sym **sym);
  Arena arena;
  Status *error;
  Sym dummy;  // What every call gives after a failure.
};

// Keeps the first failure, and tells whether there has been none.
bool emitter_note(Emitter *emitter, Status *status);
// NULL without memory. There is always room for one.
Sym *emitter_new_syms(Emitter *emitter, int count);
// For functions, and for ops whose attrs are at hand. `attrs` may be NULL.
Sym *emit_with(Emitter *emitter, const char *op, const Attrs *attrs, Sym *const *inputs, int count);
// Runs the op's rule, and takes the emitter's failure.
MUST_USE Status *rule_apply(const GradientRule *rule, Grad *g);
MUST_USE Status *no_rule(const char *op);
