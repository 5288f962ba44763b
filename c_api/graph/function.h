// Making functions, looking into them, and the rest of what a library does.
#pragma once

#include "graph/graph.h"
#include "proto/schema.h"

// Copies an encoded FunctionDef, and reads only its name.
MUST_USE Status *function_from_encoded(Str function_def, Function **function);
// The same, but if there is an `owner`, which holds the bytes, the function shares it and copies nothing.
MUST_USE Status *function_within(Str function_def, Buffer *owner, Function **function);
// A function that has no encoding but its name, and so cannot be exported. The body is moved, unless this
// fails.
MUST_USE Status *function_from_body(const char *name, FunctionBody *body, Function **function);
void function_body_free(FunctionBody *body);  // Leaves it empty.
Str function_encoded(const Function *function);
// Fails if any message in it is malformed.
MUST_USE Status *function_check_encoding(const Function *function);
// Whether they say the same, though perhaps in another order.
MUST_USE Status *functions_equal(const Function *a, const Function *b, bool *equal);
// A new reference to one of the function's own attrs, or NULL.
MUST_USE Status *function_attr(const Function *function, const char *name, const Attr **attr);
// A new function that differs in one attr.
MUST_USE Status *function_with_attr(const Function *function, const Attr *attr, Function **changed);

// TensorFlow gives a node this attr to replace its gradient with the one that is registered under that name.
#define GRADIENT_TYPE_ATTR "_gradient_op_type"
// Loading a SavedModel gives a function this attr if the model holds such gradients for its nodes. It lists
// their functions, each with these attrs:
//   "type"        the value of the nodes' GRADIENT_TYPE_ATTR;
//   "captures"    the tensors of the body that it takes after the outputs' gradients, as "node:0";
//   "components"  for each input of the node, how many results make its gradient: 0 for none, 1 if it is
//                 dense, and 2 or 3 if it is sparse (rows, their indices, and perhaps the dense shape).
#define SAVED_GRADIENTS_ATTR "_saved_gradients"

// The part of a graph that graph_to_function copies.
typedef struct FunctionSpec {
  const char *name, *description;  // The description may be NULL.
  bool append_hash;                // To the name.
  Node *const *body;
  int num_body;  // With -1, the body is every node but those of the inputs.
  const Port *inputs, *outputs;
  int num_inputs, num_outputs;
  Node *const *effects;
  int num_effects;
  const char *const *output_names, *const *effect_names;  // Or NULL.
} FunctionSpec;

// With the graph's mutex held.
MUST_USE Status *graph_to_function(Graph *graph, const FunctionSpec *spec, Function **function);

// Holds a reference to each.
typedef VEC(Function *) Functions;
void functions_free(Functions *functions);

// Bytes that no other function has, and that last as long as it does.
Str function_identity(const Function *function);
bool function_is_older(const Function *a, const Function *b);

// Visits each name in the function that may be another function's: its nodes' ops, and the functions in
// attrs.
typedef Status *(*NameVisitor)(void *context, Str name);
MUST_USE Status *function_visit_references(const Function *function, NameVisitor visit, void *context);

// A function that is held stays in the library, even if it is removed, until the last hold on it ends.
// This adds it if need be, and appends a reference to the library's own copy.
MUST_USE Status *library_hold(FunctionLibrary *library, Function *function, Functions *held);
// Holds the function of that name, and all that it refers to, directly or not.
MUST_USE Status *library_hold_reachable(FunctionLibrary *library, Str name, Functions *held);
// Ends one hold, and tells whether the function has left the library.
bool library_end_hold(FunctionLibrary *library, const Function *function);
// Like library_find, but the function lasts as long as the library, even if it is removed. This lets
// functions call each other without keeping each other alive.
Function *library_lend(FunctionLibrary *library, Str name);
// Tells it from every other library that the process has had. Never 0.
uint64_t library_id(const FunctionLibrary *library);
size_t library_count(FunctionLibrary *library);
MUST_USE Status *library_list(FunctionLibrary *library, Functions *functions);  // In order of name.

// The same gradient again is fine; another is INVALID_ARGUMENT.
MUST_USE Status *library_set_gradient(FunctionLibrary *library, Str function, Str gradient);
// The name of a function's gradient, which lasts as long as the library, or NULL.
const char *library_gradient(FunctionLibrary *library, Str function);

// Those that were not there before are also appended to `added`, even on failure. `owner` holds the
// message, or is NULL.
MUST_USE Status *library_add_functions(FunctionLibrary *library, const PbFunctionDefLibrary *proto,
                                       Buffer *owner, Functions *added);
MUST_USE Status *library_add_gradients(FunctionLibrary *library, const PbFunctionDefLibrary *proto);
// Appends a FunctionDefLibrary.
MUST_USE Status *library_encode(FunctionLibrary *library, StrBuilder *out);

// For function_instantiate: parses a body, and tells whether it names functions as ops.
MUST_USE Status *function_body_parse(Str function_def, const OpDef *signature, FunctionLibrary *library,
                                     const Attrs *attrs, FunctionBody *body, bool *uses_library);
