// What plugins' passes have made of one program's graph and functions. Each is rewritten once, however many
// plans the program needs. A failure is not remembered.
#pragma once

#include "compiler/environment.h"
#include "runtime/runtime.h"

typedef struct Rewriter Rewriter;

// A call's attr "config_proto" overrides the runtime's settings.
MUST_USE Status *rewriter_new(Runtime *runtime, const Subject *subject, Rewriter **rewriter);
void rewriter_free(Rewriter *rewriter);  // Accepts NULL.
const Rewrites *rewriter_settings(const Rewriter *rewriter);

// Replaces a subject that is a graph by its optimized form. For one thread at a time.
MUST_USE Status *rewriter_subject(Rewriter *rewriter, const Subject **subject);

// Names the function that an Xla* node stands for, as stablehlo_function has it. Passes do not see into it.
MUST_USE Status *rewriter_lower(Rewriter *rewriter, const Node *node, const Tensor *known, const char **name);
// A new reference to the function that `ref`, or else the node's op, names; or NULL. An optimizer may have
// brought it, so this also tells in which library the names in its body are found.
Function *rewriter_find_function(Rewriter *rewriter, const Node *node, const FunctionRef *ref,
                                 FunctionLibrary **library);
// The body after all passes. The function must outlive the rewriter's last use. `*is_refused` is set if the
// error is a pass's.
MUST_USE Status *rewriter_instantiate(Rewriter *rewriter, Function *function, FunctionLibrary *library,
                                      const Attrs *attrs, const FunctionBody **body, bool *is_refused);
