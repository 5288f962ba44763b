// Applying the table of build_checks.inc to a node.
#include "graph/build_checks.h"

#include <stdlib.h>

#include "base/number.h"
#include "core/op/run_time_checks.h"

// What a failed rule is shown of an input when it is asked again.
typedef enum Disclosure {
  VIEW_VALUE = 'v',
  VIEW_CONSTANT = 'c',
  VIEW_SHAPE = 's',
  VIEW_RANK = 'r',
  VIEW_NOTHING = '-'
} Disclosure;

typedef struct BuildChecks {
  const char *op;
  const char *views, *ranks;  // As build_checks.inc describes them. Either may be NULL.
  int ranks_since;
  bool ignores_rule;
} BuildChecks;

static const BuildChecks table[] = {
#include "graph/build_checks.inc"
};

static int compare_with_row(const void *op, const void *row) {
  return strcmp(op, ((const BuildChecks *)row)->op);
}

static const BuildChecks *checks_of(const Node *node) {
  return bsearch(node->op, table, COUNT_OF(table), sizeof *table, compare_with_row);
}

// How many of the node's inputs one argument of its signature stands for.
static int input_count(const Node *node, int arg) {
  return (int)arg_length(&node->def->inputs[arg], &node->attrs);
}

static Status *check_rank(const OpContext *ctx, int input, Str word) {
  if (!word.size || !is_digit(word.data[0])) return OK;
  int rank = digit_value(word.data[0]);
  if (word.size == 1) return require_rank(ctx, input, rank);
  return require_rank_between(ctx, input, rank,
                              str_ends_with(word, "+") ? MAX_RANK : digit_value(word.data[2]));
}

static Status *check_input_ranks(const Node *node, const OpContext *ctx, Str ranks) {
  int input = 0;
  for (int arg = 0; arg < node->def->num_inputs; arg++) {
    Str word = str_cut(&ranks, ' ');
    for (int end = input + input_count(node, arg); input < end; input++) TRY(check_rank(ctx, input, word));
  }
  return OK;
}

static Tensor seen_as(const Tensor *tensor, Disclosure view) {
  if (view == VIEW_VALUE) return *tensor;
  Tensor seen = {.dtype = tensor->dtype, .shape = view == VIEW_NOTHING ? UNKNOWN_SHAPE : tensor->shape};
  for (int axis = 0; view == VIEW_RANK && axis < seen.shape.rank; axis++) seen.shape.dims[axis] = UNKNOWN;
  return seen;
}

static Status *restrict_inputs(const Node *node, OpContext *ctx, const char *views, Arena *scratch) {
  Tensor *seen = ARENA_NEW(scratch, Tensor, ctx->num_inputs);
  const Tensor **inputs = ARENA_NEW(scratch, const Tensor *, ctx->num_inputs);
  const Hints **hints = ARENA_NEW(scratch, const Hints *, ctx->num_inputs);
  TRY_ALLOC(seen && inputs && hints);
  int input = 0;
  for (int arg = 0; arg < node->def->num_inputs; arg++) {
    for (int end = input + input_count(node, arg); input < end; input++) {
      Disclosure view = (Disclosure)views[arg];
      if (view == VIEW_CONSTANT) view = IN(input)->data ? VIEW_VALUE : VIEW_NOTHING;
      seen[input] = seen_as(IN(input), view);
      inputs[input] = &seen[input];
      hints[input] = view == VIEW_VALUE ? input_hints(ctx, input) : NULL;
    }
  }
  ctx->inputs = inputs;
  ctx->input_hints = hints;
  return OK;
}

static void forget_outputs(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) {
    *OUT_SHAPE(i) = UNKNOWN_SHAPE;
    ctx->output_hints[i] = (Hints){0};
  }
}

static Status *call_rule(OpContext *ctx) {
  is_building_graph = true;
  Status *status = op_infer(ctx);
  is_building_graph = false;
  return status;
}

Status *infer_for_graph(const Node *node, OpContext *ctx, Arena *scratch, bool *is_valid) {
  const BuildChecks *checks = checks_of(node);
  if (checks && checks->ranks && node->graph->producer >= checks->ranks_since)
    TRY(check_input_ranks(node, ctx, str_of(checks->ranks)));
  SCOPED(status_free_scoped) Status *mistake = call_rule(ctx);
  *is_valid = !mistake;
  if (!mistake || mistake->code == RESOURCE_EXHAUSTED) return TAKE(mistake);
  forget_outputs(ctx);
  if (checks && checks->ignores_rule) return OK;
  if (checks && checks->views) {
    OpContext restricted = *ctx;
    TRY(restrict_inputs(node, &restricted, checks->views, scratch));
    status_free(mistake);
    mistake = call_rule(&restricted);
    if (!mistake) return OK;
    forget_outputs(ctx);
  }
  // This code marks both what we cannot run and what fails only at run time.
  return mistake->code == UNIMPLEMENTED ? OK : TAKE(mistake);
}
