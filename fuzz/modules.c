// The target that reads a StableHLO module, and runs it in a graph that suits its function "main".
#include "fuzz.h"
#include "graph/build.h"
#include "graph/graph_def.h"
#include "stablehlo/bytecode/vhlo.h"

static Status *find_main(Bytecode *code, const Block **main) {
  REQUIRE(code->top.num_operations && code->top.operations->num_regions, "No module");
  const Block *module = code->top.operations->regions;
  for (const Operation *op = module->operations; op < module->operations + module->num_operations; op++) {
    const HloAttr *name;
    TRY(vhlo_op_attr(code, op, "sym_name", &name));
    if (name && str_is(name->bytes, "main") && op->num_regions && op->regions->num_operations)
      *main = op->regions;
  }
  REQUIRE(*main, "No main");
  return OK;
}

static Status *add_placeholders(Bytecode *code, const Block *main, Graph *graph, Ports *inputs) {
  for (int i = 0; i < main->num_arguments; i++) {
    const HloType *type;
    TRY(vhlo_type(code, main->arguments[i].type, &type));
    if (type->kind != HLO_TENSOR) continue;
    SCOPED(attrs_free) Attrs attrs = {0};
    TRY(attrs_set_type(&attrs, "dtype", type->dtype));
    TRY(attrs_set(&attrs, "shape", ATTR_SHAPE, &type->shape, NOT_A_LIST));
    NodeSpec spec = {.op = "Placeholder", .attrs = &attrs};
    Node *node;
    TRY(graph_unique_name(graph, str_of("input"), &spec.name));
    TRY(graph_add_node(graph, &spec, &node));
    TRY_ALLOC(VEC_PUSH(inputs, (Port){node}));
  }
  return OK;
}

static Status *write_graph(Str module, StrBuilder *graph_def) {
  SCOPED(bytecode_free) Bytecode code = {0};
  SCOPED(graph_release_scoped) Graph *graph = NULL;
  SCOPED(vec_free) Ports inputs = {0};
  SCOPED(vec_free) DTypes types = {0};
  const Block *main = NULL;
  TRY(bytecode_read(module, &code));
  TRY(find_main(&code, &main));
  TRY(graph_new(&graph));
  TRY(add_placeholders(&code, main, graph, &inputs));
  const Operation *last = &main->operations[main->num_operations - 1];
  for (int i = 0; i < last->num_operands; i++) {
    const HloType *type;
    TRY(vhlo_type(&code, last->operands[i]->type, &type));
    if (type->kind == HLO_TENSOR) TRY_ALLOC(VEC_PUSH(&types, type->dtype));
  }
  SCOPED(attrs_free) Attrs attrs = {0};
  TRY(attrs_set_int(&attrs, "version", 5));
  TRY(attrs_set(&attrs, "module", ATTR_STRING, &module, NOT_A_LIST));
  TRY(attrs_set(&attrs, "Tout", ATTR_TYPE, types.items, (int64_t)types.count));
  TRY(attrs_set(&attrs, "Sout", ATTR_SHAPE, NULL, 0));
  NodeSpec spec = {.name = "call",
                   .op = "XlaCallModule",
                   .attrs = &attrs,
                   .inputs = inputs.items,
                   .num_inputs = (int)inputs.count};
  TRY(graph_add_node(graph, &spec, &(Node *){NULL}));
  return graph_encode(graph, graph_def);
}

void fuzz_stablehlo(Str input) {
  SCOPED(builder_free) StrBuilder graph_def = {0};
  if (succeeded(write_graph(input, &graph_def))) fuzz_graph(builder_str(&graph_def));
}
