// Nodes, to and from NodeDef messages.
#pragma once

#include "core/op/attr_proto.h"
#include "graph/graph.h"

// Reads the attrs of many nodes. Those that are encoded alike, as most are, become one shared Attr. It
// borrows the messages' bytes. All zeros is ready.
typedef struct AttrReader {
  Map seen;
} AttrReader;

// "_output_shapes" is not read, but left encoded in `recorded_shapes`.
MUST_USE Status *attr_reader_read(AttrReader *reader, const PbNodeDef *proto, Attrs *attrs,
                                  Str *recorded_shapes);
void attr_reader_free(AttrReader *reader);

// Fills all but the inputs. The message is in the arena, and points into the node.
MUST_USE Status *node_to_proto(const Node *node, bool is_in_function, Arena *arena, PbNodeDef *proto);
MUST_USE Status *node_encode(const Node *node, StrBuilder *out);
