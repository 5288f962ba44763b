// Writing functions of TensorFlow's ops, node by node. Equal nodes are made once, and small constants are
// folded. After a failure, every call does nothing and gives an empty Port, which reads as a float scalar.
#pragma once

#include "graph/function.h"

// Values of an outer function that the functions of one op use. Each of those takes all, as its last
// arguments.
typedef struct Captures {
  Ports ports;
  Map places;
} Captures;

// A function that is being written.
typedef struct Frame {
  FunctionBody body;
  struct Frame *outer;
  Captures *captures;
  size_t num_captured;
  Map nodes;          // By what they compute.
  Node *last_effect;  // The next one runs after it.
} Frame;

typedef struct Emitter {
  Arena arena;
  Frame *frame;
  Status *error;
  const char *origin;  // New nodes are named after it.
  int num_nodes;
} Emitter;

// An attr of a new node.
typedef struct Setting {
  const char *name;
  AttrKind kind;
  const void *values;
  int64_t count;
} Setting;
#define SETTINGS(...) ((const Setting[]){__VA_ARGS__, {0}})
#define SET_INT(name, value) {name, ATTR_INT, &(int64_t){value}, NOT_A_LIST}
#define SET_BOOL(name, value) {name, ATTR_BOOL, &(bool){value}, NOT_A_LIST}
#define SET_TYPE(name, value) {name, ATTR_TYPE, &(DType){value}, NOT_A_LIST}
#define SET_STRING(name, value) {name, ATTR_STRING, (Str[]){value}, NOT_A_LIST}
#define SET_INTS(name, ints) {name, ATTR_INT, (ints)->at, (ints)->count}

#define NO_PORT ((Port){0})
#define PORTS(...) (Port[]){__VA_ARGS__}, (int)COUNT_OF(((Port[]){__VA_ARGS__}))

void emitter_free(Emitter *e);
// Each keeps the first failure. The first tells whether there has been none.
bool emitter_try(Emitter *e, Status *status);
PRINTF_LIKE(3) Port refuse(Emitter *e, Code code, const char *format, ...);
#define EXPECT(e, condition, ...)                                      \
  do {                                                                 \
    if (!(condition)) return refuse(e, INVALID_ARGUMENT, __VA_ARGS__); \
  } while (0)
// Zeroed memory that lasts as long as the emitter. NULL after a failure.
void *emitter_alloc(Emitter *e, size_t count, size_t size);
#define EMITTER_NEW(e, Type, count) ((Type *)emitter_alloc(e, (size_t)(count), sizeof(Type)))

// Gives the node's first output. An op that lacks the inputs' type runs in a wider one. Settings may be NULL.
Port emit_op(Emitter *e, const char *op, const Setting *settings, const Port *inputs, int count);
// The same for inputs that end in a port of index -1.
Port emit_listed(Emitter *e, const char *op, const Setting *settings, const Port *inputs);
#define EMIT_WITH(e, op, settings, ...) \
  emit_listed(e, op, settings, (const Port[]){__VA_ARGS__, {.index = -1}})
#define EMIT(e, op, ...) EMIT_WITH(e, op, NULL, __VA_ARGS__)
// For the kernels of ops/stablehlo, which have no signature and so cannot be named by a client.
Port emit_own(Emitter *e, const char *op, const Setting *settings, const Port *inputs, int count,
              const DType *types, int num_outputs);
// With this attr such a node is stateful, so it is never folded: only a run can be stopped.
#define MAY_LOOP_ATTR "_may_loop"
Port emit_constant(Emitter *e, const Tensor *tensor);
// Makes the node run even if no result needs it.
void emit_requirement(Emitter *e, Port port);

static inline Port output_of(Port first, int index) { return (Port){first.node, first.node ? index : 0}; }
static inline bool ports_equal(Port a, Port b) { return a.node == b.node && a.index == b.index; }
static inline bool is_made_by(Port port, const char *op) { return port.node && node_is(port.node, op); }
static inline DType dtype_of(Port port) { return port.node ? port_type(port) : DT_FLOAT; }
const Shape *known_shape(Port port);
// NULL unless it is a constant.
const Tensor *value_of(Port port);
// Adds to what is known of the port's shape, and fails if the two conflict.
Port declare_shape(Emitter *e, Port port, const Shape *shape);

// Makes the frame current. Its arguments are added first. `captures` is NULL for the outermost.
void frame_open(Emitter *e, Frame *frame, Captures *captures);
Port frame_argument(Emitter *e, DType dtype, const Shape *shape);
void frame_result(Emitter *e, Port port);
// Returns to the outer frame.
static inline void frame_leave(Emitter *e) { e->frame = e->frame->outer; }
// Once all frames of an op have been left: gives this one every capture, as a result too with `passes_on`.
void frame_complete(Emitter *e, Frame *frame, bool passes_on);
// Moves the body into a function that the nodes of the current frame can name. NULL after a failure.
const char *frame_publish(Emitter *e, Frame *frame);
void frame_free(Frame *frame);
void captures_free(Captures *captures);
