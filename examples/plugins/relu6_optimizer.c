// A graph optimizer that turns each Relu into a Relu6. Load it with TF_LoadPluggableDeviceLibrary.
//
// It edits the GraphDef's bytes, to do without a protobuf library.
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/grappler/grappler.h"

enum { NODE_TAG = 0x0a, OP_TAG = 0x12, SIZED = 2 };

typedef struct Bytes {
  const unsigned char *at, *end;
} Bytes;

static size_t read_varint(Bytes *bytes) {
  size_t value = 0;
  for (int shift = 0; bytes->at < bytes->end && shift < 64; shift += 7) {
    value |= (size_t)(*bytes->at & 127) << shift;
    if (*bytes->at++ < 128) break;
  }
  return value;
}

static unsigned char *write_varint(unsigned char *out, size_t value) {
  for (; value > 127; value >>= 7) *out++ = (unsigned char)(value | 128);
  *out++ = (unsigned char)value;
  return out;
}

// Graphs and nodes have only varints and sized fields.
static size_t read_field(Bytes *message, Bytes *contents) {
  size_t tag = read_varint(message), size = read_varint(message);
  contents->at = message->at;
  if ((tag & 7) == SIZED) message->at += size;
  contents->end = message->at;
  return tag;
}

static int is_relu(Bytes node) {
  for (Bytes op; node.at < node.end;)
    if (read_field(&node, &op) == OP_TAG) return op.end - op.at == 4 && memcmp(op.at, "Relu", 4) == 0;
  return 0;
}

static unsigned char *copy(unsigned char *out, const void *from, size_t size) {
  return (unsigned char *)memcpy(out, from, size) + size;
}

static void release(void *data, size_t length) { free(data); }

static void optimize(void *optimizer, const TF_Buffer *graph_def, const TF_GrapplerItem *item,
                     TF_Buffer *optimized, TF_Status *status) {
  static const char new_op[] = "\x12\x05Relu6";
  unsigned char *result = (unsigned char *)malloc(2 * graph_def->length), *out = result;
  if (!result) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "Out of memory");
    return;
  }
  Bytes graph = {(const unsigned char *)graph_def->data,
                 (const unsigned char *)graph_def->data + graph_def->length};
  while (graph.at < graph.end) {
    const unsigned char *start = graph.at;
    Bytes node;
    if (read_field(&graph, &node) == NODE_TAG && is_relu(node)) {
      // Of two values for one field, the later counts.
      size_t size = (size_t)(node.end - node.at);
      out = write_varint(write_varint(out, NODE_TAG), size + strlen(new_op));
      out = copy(copy(out, node.at, size), new_op, strlen(new_op));
    } else {
      out = copy(out, start, (size_t)(graph.at - start));
    }
  }
  optimized->data = result;
  optimized->length = (size_t)(out - result);
  optimized->data_deallocator = release;
}

void TF_InitGraph(TP_OptimizerRegistrationParams *params, TF_Status *status) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = "CPU";
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->optimizer->optimize_func = optimize;
}
