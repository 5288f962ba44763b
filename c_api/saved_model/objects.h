// The object graph of a TensorFlow 2 model, and the tensors that stand for its objects in the model's graph.
#pragma once

#include "saved_model/model.h"

// It points into the bytes that it was read from. All zeros can be freed.
typedef struct ObjectGraph {
  Arena arena;
  PbSavedObject *objects;  // The first is the root.
  int count;
  PbSavedObjectGraph proto;
  Map functions;  // A PbConcreteFunctionEntry for each name.

  // From the meta graph.
  Str restore_op;
  const Str *asset_tensors;
  size_t num_assets;

  // The nodes that the graph's own calls pass for each object, and those that its saver restores, by name.
  // Set by object_graph_match. A name is NULL where there is none.
  const char **passed, **restored;
} ObjectGraph;

// Copies what it needs of the meta graph, other than the object graph itself.
MUST_USE Status *object_graph_begin(ObjectGraph *objects, const PbMetaGraphDef *meta_graph);
// Checks that each reference leads to an object.
MUST_USE Status *object_graph_decode(ObjectGraph *objects, Str encoded);
void object_graph_free(ObjectGraph *objects);

enum { NO_OBJECT = -1 };
int object_child(const ObjectGraph *objects, int parent, Str name);
// The object that a key of the model's checkpoint belongs to.
int object_of_checkpoint_key(const ObjectGraph *objects, Str key);

// These four need the mutex of the graph, into which the meta graph has been imported.

MUST_USE Status *object_graph_match(ObjectGraph *objects, Graph *graph);
// The handle of a variable or a resource, the path of an asset, or a constant. It may add nodes.
MUST_USE Status *object_tensor(ObjectGraph *objects, Graph *graph, int object, Port *port);
// Adds the node `name`, which calls a saved function on these arguments and on what it closes over.
MUST_USE Status *add_saved_call(ObjectGraph *objects, Graph *graph, const char *name, Str function,
                                const Ports *arguments, Node **call);
// Keras 3 in a tf.Module exports each weight twice: signatures read one variable, and the saver restores the
// other. This makes the two one.
MUST_USE Status *join_twin_variables(const PbMetaGraphDef *meta_graph, Graph *graph);

// The start of the names of all nodes that are added for saved objects.
#define SAVED_OBJECT_SCOPE "saved_objects/"
