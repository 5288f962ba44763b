// Emitting into a graph, whose mutex is held throughout.
#pragma once

#include "autodiff/emitter.h"
#include "graph/function.h"

// One request for gradients, with all the functions that it makes on the way.
typedef struct Derivation {
  FunctionLibrary *library;
  Functions held;       // In the library: see library_hold.
  bool takes_integers;  // Gradients flow through integer tensors too.
  int depth;            // Of functions within functions.
} Derivation;

// Ends its holds. Unless it is kept, the functions that it made leave the library again.
void derivation_end(Derivation *derivation, bool keep);

typedef struct GraphEmitter {
  Emitter emitter;
  Derivation *derivation;
  Graph *graph;
  const char *prefix, *device;
  size_t first_new;
  Node *const *stops;  // Nodes that gradients do not pass.
  int num_stops;
  VEC(Node) before;              // The nodes that were extended, as they were.
  FunctionLibrary *own_library;  // Set for a draft.
  Ports arguments;               // A draft's.
} GraphEmitter;

static inline GraphEmitter *graph_emitter_of(const Grad *g) { return (GraphEmitter *)g->emitter; }

void graph_emitter_init(GraphEmitter *emitter, Derivation *derivation, Graph *graph, const char *prefix);
// Leaves the graph as it was, unless graph_emitter_keep was called. Accepts all zeros.
void graph_emitter_free(GraphEmitter *emitter);
void graph_emitter_keep(GraphEmitter *emitter);

// These two note their failure in the emitter.
Sym *port_sym(GraphEmitter *emitter, Port port);
// Gives a node other attrs and more outputs, and perhaps more inputs or another op. Takes the attrs.
void extend_node(GraphEmitter *emitter, Node *node, const char *op, Attrs *attrs, Sym *const *more,
                 int count);

// Makes a node of one input and one output pass on `source` instead.
MUST_USE Status *turn_into_identity(GraphEmitter *emitter, Node *node, Port source);

// A draft is a graph of the emitter's own, from which functions are made. It takes `graph`, or starts empty.
MUST_USE Status *draft_init(GraphEmitter *emitter, Derivation *derivation, Graph *graph);
Sym *draft_argument(GraphEmitter *emitter, DType dtype);
// Adds a function to the derivation's library. Its name lasts as long as the derivation.
MUST_USE Status *add_function(GraphEmitter *emitter, const FunctionSpec *spec, const char **name);
// The function of all the draft's nodes, from its arguments to these results. Takes the emitter's failure.
MUST_USE Status *draft_finish(GraphEmitter *emitter, const char *kind, Sym *const *results, int count,
                              const char **name);
