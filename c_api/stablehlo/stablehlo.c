#include "stablehlo/stablehlo.h"

#include "graph/function.h"
#include "stablehlo/sources.h"

static bool is_call_module(const Node *node) { return node_is(node, "XlaCallModule"); }

bool stablehlo_lowers(const Node *node) {
  return node->op[0] == 'X' && !node->function && (is_call_module(node) || is_xla_op(node));
}

// A module serves all inputs. An Xla* op is lowered for what is known of them, so the name says that too.
static void write_name(const Node *node, const Tensor *known, StrBuilder *name) {
  builder_format(name, LOWERED_PREFIX "%s", node->name);
  for (int i = 0; !is_call_module(node) && i < node->num_inputs; i++) {
    builder_add_text(name, SHAPE_TEXT(&known[i].shape));
    for (size_t at = 0; xla_op_reads_value(&known[i]) && at < tensor_bytes(&known[i]); at++)
      builder_format(name, "%02x", ((const uint8_t *)known[i].data)[at]);
  }
}

static Status *check_results(const Node *node, const FunctionBody *body) {
  REQUIRE(body->results.count == (size_t)node->num_outputs, "%s has %d outputs, and its program gives %zu",
          node->op, node->num_outputs, body->results.count);
  for (int i = 0; i < node->num_outputs; i++)
    REQUIRE(port_type(body->results.items[i]) == node->output_types[i],
            "Output %d of %s is %s, and its program gives %s", i, node->op, dtype_name(node->output_types[i]),
            dtype_name(port_type(body->results.items[i])));
  return OK;
}

Status *stablehlo_function(const Node *node, const Tensor *known, FunctionLibrary *library,
                           FunctionLibrary *cache, Function **function) {
  SCOPED(builder_free) StrBuilder name = {0};
  write_name(node, known, &name);
  TRY_ALLOC(!name.failed);
  *function = library_find(cache, builder_str(&name));
  if (*function) return OK;
  SCOPED(function_body_free) FunctionBody body = {0};
  TRY(is_call_module(node) ? lower_call_module(node, &body) : lower_xla_op(node, known, library, &body));
  TRY(check_results(node, &body));
  SCOPED(function_release_scoped) Function *made = NULL;
  TRY(function_from_body(name.data, &body, &made));
  TRY(library_add(cache, made));
  // Another thread may have come first.
  *function = library_find(cache, builder_str(&name));
  return OK;
}

Status *stablehlo_check(const Node *node) {
  if (node->function || !is_call_module(node)) return OK;
  SCOPED(function_body_free) FunctionBody body = {0};
  TRY(lower_call_module(node, &body));
  return check_results(node, &body);
}
