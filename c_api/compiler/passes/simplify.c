// One sweep that simplifies each instruction, or else replaces it by an equal one that has come before.
#include "compiler/passes/passes.h"

typedef struct Simplifier {
  Module *module;
  Map known;  // Instructions, by all that their results depend on but attrs.
  Arena keys;
  StrBuilder key;
} Simplifier;

static bool has_same_results(const Instr *a, const Instr *b) {
  for (int i = 0; a->num_results == b->num_results && i < a->num_results; i++)
    if (a->results[i]->dtype != b->results[i]->dtype ||
        !dims_same(a->results[i]->shape, b->results[i]->shape))
      return false;
  return a->num_results == b->num_results &&
         (a->opcode != IR_OPAQUE || attrs_equal(a->opaque.attrs, b->opaque.attrs));
}

static void write_key(const Instr *instr, StrBuilder *key) {
  bool is_swapped = instr->opcode == IR_MAP && (instr->map == MAP_ADD || instr->map == MAP_MUL) &&
                    ir_operand(instr, 0)->id > ir_operand(instr, 1)->id;
  key->size = 0;
  builder_add_text(key, ir_opcode_name(instr));
  ir_print_parameters(instr, key);
  builder_append(key, &instr->predicate.value, sizeof(Value *));
  for (int i = 0; i < instr->num_operands; i++)
    builder_append(key, &instr->operands[i ^ is_swapped].value, sizeof(Value *));
  const Value *result = ir_result(instr);
  builder_append(key, &result->dtype, sizeof result->dtype);
  for (int axis = 0; axis < ir_rank(result); axis++) {
    Dim dim = dim_resolve(ir_dim(result, axis));
    builder_append(key, &dim, sizeof dim);
  }
}

static void merge_with_earlier(Simplifier *simplifier, Instr *instr) {
  write_key(instr, &simplifier->key);
  Str key = builder_str(&simplifier->key);
  Instr *earlier = simplifier->key.failed ? NULL : map_get(&simplifier->known, key);
  if (earlier && earlier->parent && ir_ancestor_in(instr, earlier->parent) &&
      has_same_results(earlier, instr)) {
    for (int i = 0; i < instr->num_results; i++) ir_replace_uses(instr->results[i], earlier->results[i]);
    earlier->is_kept |= instr->is_kept;
    ir_erase(instr);
    return;
  }
  key.data = simplifier->key.failed ? NULL : arena_copy(&simplifier->keys, key.data, key.size);
  if (!key.data || !map_put(&simplifier->known, key, instr)) module_note(simplifier->module, out_of_memory());
}

// Its operands may have become constants since it was built.
static Value *simplify_opaque(Module *module, Instr *instr) {
  bool is_invariant = instr->opaque.is_static;
  for (int i = 0; i < instr->num_operands; i++) is_invariant &= ir_operand(instr, i)->is_invariant;
  Value *result = ir_result(instr);
  if (!is_invariant || result->is_invariant || instr->num_results > 1 || !dtype_is_plain(result->dtype))
    return NULL;
  result->is_invariant = true;
  return ir_evaluate(module, instr, &result) ? result : NULL;
}

static void simplify_region(Simplifier *simplifier, Region *region) {
  Module *module = simplifier->module;
  EACH_INSTR(instr, region) {
    for (int r = 0; instr->opcode > IR_OPAQUE && r < instr->num_regions; r++)
      simplify_region(simplifier, &instr->regions[r]);
    bool is_pure_op =
        instr->opcode == IR_OPAQUE && instr->opaque.is_pure && instr->num_operands && instr->num_results;
    if (!is_pure_op && (instr->opcode >= IR_READ || instr->num_regions)) continue;
    Value *simpler = is_pure_op ? simplify_opaque(module, instr) : ir_simplify(module, instr);
    if (simpler)
      replace_instr(module, instr, simpler);
    else
      merge_with_earlier(simplifier, instr);
    if (!module_is_sound(module)) return;
  }
}

void simplify(Pass *pass) {
  Simplifier simplifier = {.module = pass->module};
  simplify_region(&simplifier, &pass->module->body);
  map_free(&simplifier.known);
  arena_free(&simplifier.keys);
  builder_free(&simplifier.key);
}
