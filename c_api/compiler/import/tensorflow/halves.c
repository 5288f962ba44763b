// A program that multiplies matrices or convolves in a half type is computed in float32, so that it gets all
// the fusions and kernels. Each op converts its inputs and its outputs, and the conversions between two ops
// cancel. Any other program rounds after every op.
#include "compiler/import/tensorflow/translate.h"

static bool is_half(const Value *value) { return dtype_in(value->dtype, HALF_TYPES); }

static bool is_product(const char *op) {
  return strstr(op, "MatMul") || strstr(op, "Conv2") || strstr(op, "Conv3") || text_equal(op, "Einsum");
}

// A result that jumps needs the rounded operand. So does a comparison, whose result is no half.
static bool is_discontinuous(const Translation *row) {
  bool is_map = row->translate == translate_map;
  return is_map && (row->variant == MAP_ROUND || row->variant == MAP_FLOOR || row->variant == MAP_CEIL ||
                    row->variant == MAP_FLOOR_DIV || row->variant == MAP_FLOOR_MOD);
}

// An op that only moves elements leaves real halves, such as weights, as they are.
static bool is_worth_widening(const Site *site, const Translation *row) {
  bool computes = is_product(row->op) || (is_half(INPUT(0)) && !dtype_in(INPUT(0)->dtype, row->types));
  bool has_wide_input = false;
  for (int i = 0; i < site->node->num_inputs; i++) has_wide_input |= ir_narrowed_from(INPUT(i)) != NULL;
  return (computes || has_wide_input) && !is_discontinuous(row) && !node_is(site->node, "Cast") &&
         dtype_in(is_half(INPUT(0)) ? DT_FLOAT : INPUT(0)->dtype, row->types);
}

bool translate_widened(Site *site, const Translation *row) {
  Importer *importer = site->importer;
  Node node = *site->node;
  if (!node.num_inputs || !node.num_outputs || !dtype_in(node.output_types[0], HALF_TYPES)) return false;
  if (is_product(row->op) && !importer->findings->widens_halves) {
    importer->findings->widens_halves = true;
    importer->findings->must_retry = true;
  }
  if (!importer->module->widens_halves || !is_worth_widening(site, row)) return false;
  Site wide = *site;
  wide.node = &node;
  wide.inputs = MODULE_NEW(importer->module, Value *, node.num_inputs);
  node.output_types = MODULE_NEW(importer->module, DType, node.num_outputs);
  if (!wide.inputs || !node.output_types) return false;
  for (int i = 0; i < node.num_inputs; i++)
    wide.inputs[i] = is_half(INPUT(i)) ? ir_convert(&site->b, INPUT(i), DT_FLOAT) : INPUT(i);
  for (int i = 0; i < node.num_outputs; i++) {
    DType dtype = site->node->output_types[i];
    node.output_types[i] = dtype_in(dtype, HALF_TYPES) ? DT_FLOAT : dtype;
  }
  Value *result = row->translate(&wide, row->variant);
  if (!result) return false;
  give_output(site, 0, result);
  for (int i = 0; i < node.num_outputs; i++)
    if (site->outputs[i].value && node.output_types[i] != site->node->output_types[i])
      give_output(site, i, ir_convert(&site->b, site->outputs[i].value, site->node->output_types[i]));
  return true;
}
