// Differentiating a function. Its forward half does all that it does, and also returns whatever the backward
// half needs. Nothing is computed twice, so a random draw or a variable's value is the same in both.
#pragma once

#include "autodiff/graph/graph_gradients.h"

// An argument or an output of the forward half that the backward half needs.
typedef struct SavedTensor {
  bool is_argument;
  int index;
  DType dtype;
} SavedTensor;

typedef struct Split {
  const char *forward, *backward;  // Both NULL if no argument has a gradient.
  int num_arguments, num_results;  // Of the function itself.
  int num_outputs;
  DType *output_types;
  // The backward half takes these, and then a gradient for each result that is seeded.
  SavedTensor *saved;
  int num_saved;
  bool *is_seeded;
  // For each argument: the type of its gradient, or DT_INVALID if the backward half returns none.
  DType *gradient_types;
} Split;

// `wants` has an entry for each argument. `seed_types` has the type of each result's gradient, or DT_INVALID
// for none. The split is in the arena.
MUST_USE Status *function_split(Derivation *derivation, const FunctionRef *ref, const bool *wants,
                                int num_arguments, const DType *seed_types, int num_results, Arena *arena,
                                Split *split);
// Emits a call of the backward half, and fills in the gradients that it gives. `seeds` is by result.
void emit_backward(Emitter *emitter, const Split *split, Sym *const *saved, Sym *const *seeds,
                   Sym **gradients);
// The same for a rule, whose op's outputs are those of the forward half.
void emit_backward_of(Grad *g, const Split *split, Sym *outputs);

// The function that a SymbolicGradient node stands for.
MUST_USE Status *symbolic_gradient(FunctionLibrary *library, const Node *node, const char **name);
