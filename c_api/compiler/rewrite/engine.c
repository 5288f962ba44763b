// Matching patterns, by backtracking, and applying rules to a fixed point.
#include <math.h>

#include "compiler/rewrite/pattern.h"
#include "compute/elementwise/mapping.h"

enum { MOST_MATCHED = 32, MOST_ROUNDS = 8 };
enum { TELLING_MATCH = 5 };  // A rule that gets this many instructions far was probably meant.

static const Rule *const rule_lists[] = {activation_rules, norm_rules, layout_rules};

// What is left to match.
typedef struct Goal {
  const Pattern *pattern;
  Value *value;
  const struct Goal *next;
} Goal;

typedef struct Matcher {
  const Module *module;
  Match match;
  const Instr *matched[MOST_MATCHED];
  int count;
  // Where the attempt that got furthest failed.
  int furthest;
  Goal missed;
} Matcher;

static bool solve(Matcher *matcher, const Goal *goal);

static bool miss(Matcher *matcher, const Goal *goal) {
  // Of two equally far, a wrong number says more than a wrong instruction, which may be just another order.
  bool is_number = goal->pattern->kind == PATTERN_NUMBER && ir_is_constant(goal->value);
  int progress = 2 * matcher->count + is_number;
  if (progress > matcher->furthest) matcher->missed = *goal;
  matcher->furthest = MAX(matcher->furthest, progress);
  return false;
}

static bool solve_named(Matcher *matcher, const Goal *goal) {
  Value **bound = &matcher->match.values[goal->pattern->code];
  if (*bound) return *bound == goal->value ? solve(matcher, goal->next) : miss(matcher, goal);
  const Pattern *inner = goal->pattern->parts[0];
  *bound = goal->value;
  if (solve(matcher, inner ? &(Goal){inner, goal->value, goal->next} : goal->next)) return true;
  *bound = NULL;
  return false;
}

static bool solve_operands(Matcher *matcher, const Goal *goal, const Instr *instr, bool is_swapped) {
  Goal goals[COUNT_OF(goal->pattern->parts)];
  const Goal *next = goal->next;
  for (int i = instr->num_operands - 1; i >= 0; i--) {
    goals[i] = (Goal){goal->pattern->parts[i], ir_operand(instr, i ^ is_swapped), next};
    next = &goals[i];
  }
  return solve(matcher, next);
}

static bool is_of_kind(const Instr *instr, const Pattern *pattern, uint32_t axes) {
  if (pattern->kind == PATTERN_INSTR) return (int)instr->opcode == pattern->code && !instr->num_regions;
  if (pattern->kind == PATTERN_MAP) return instr->opcode == IR_MAP && (int)instr->map == pattern->code;
  return instr->opcode == IR_REDUCE && (int)instr->reduce.op == pattern->code &&
         (!axes || axes == instr->reduce.axes);
}

static bool solve_instr(Matcher *matcher, const Goal *goal) {
  const Instr *instr = goal->value->producer;
  uint32_t axes = matcher->match.axes;
  if (!instr || !dtype_in(goal->value->dtype, TYPE(FLOAT) | TYPE(BOOL)) ||
      !is_of_kind(instr, goal->pattern, axes) || matcher->count == MOST_MATCHED)
    return miss(matcher, goal);
  matcher->matched[matcher->count++] = instr;
  if (instr->opcode == IR_REDUCE) matcher->match.axes = instr->reduce.axes;
  if (solve_operands(matcher, goal, instr, false)) return true;
  if (instr->opcode == IR_MAP && map_op_commutes(instr->map) && solve_operands(matcher, goal, instr, true))
    return true;
  matcher->match.axes = axes;
  matcher->count--;
  return false;
}

// Whether the number is `wanted`, as a half type with so many bits would hold it.
static bool is_rounded_from(double number, float wanted, int bits) {
  int exponent;
  double fraction = frexpf(wanted, &exponent);
  return number == ldexp(rint(ldexp(fraction, bits)), exponent - bits);
}

static bool is_near(const Module *module, double number, float wanted) {
  enum { FLOAT16_BITS = 11, BFLOAT16_BITS = 8 };
  if (number == wanted || !isfinite(wanted)) return number == wanted;
  return fabs(number - wanted) <= 2e-7 * fabsf(wanted) ||
         (module->widens_halves &&
          (is_rounded_from(number, wanted, FLOAT16_BITS) || is_rounded_from(number, wanted, BFLOAT16_BITS)));
}

static bool solve(Matcher *matcher, const Goal *goal) {
  if (!goal) return true;
  const Pattern *pattern = goal->pattern;
  double number;
  switch (pattern->kind) {
    case PATTERN_NAMED:
      return solve_named(matcher, goal);
    case PATTERN_ONE_OF:
      for (size_t i = 0; i < COUNT_OF(pattern->parts) && pattern->parts[i]; i++)
        if (solve(matcher, &(Goal){pattern->parts[i], goal->value, goal->next})) return true;
      return false;
    case PATTERN_NUMBER:
    case PATTERN_SCALAR:
      if (!ir_is_number(goal->value, &number)) return miss(matcher, goal);
      if (pattern->kind == PATTERN_NUMBER && !is_near(matcher->module, number, pattern->number))
        return miss(matcher, goal);
      return solve(matcher, goal->next);
    default:
      return solve_instr(matcher, goal);
  }
}

static bool is_matched(const Matcher *matcher, const Instr *instr) {
  for (int i = 0; i < matcher->count; i++)
    if (matcher->matched[i] == instr) return true;
  return false;
}

// An instruction outside the match that uses one within it, which would then be computed twice. Or NULL.
static const Instr *find_other_user(const Matcher *matcher) {
  for (int i = 1; i < matcher->count; i++) EACH_USE(use, ir_result(matcher->matched[i]))
  if (!is_matched(matcher, use->user)) return use->user;
  return NULL;
}

static void tell_miss(Pass *pass, const Rule *rule, const Matcher *matcher) {
  const Pattern *wanted = matcher->missed.pattern;
  const Instr *root = matcher->match.root, *found = matcher->missed.value->producer;
  const char *what = found ? ir_opcode_name(found) : "value", *where = (found ? found : root)->origin->name;
  double number;
  if (wanted->kind == PATTERN_NUMBER && ir_is_number(matcher->missed.value, &number))
    note_decline(pass, rule->name, root, "it has %.7g in place of %.7g", number, wanted->number);
  else if (wanted->kind == PATTERN_MAP)
    note_decline(pass, rule->name, root, "the %s at %s is no %s", what, where,
                 map_op_table[wanted->code].name);
  else
    note_decline(pass, rule->name, root, "the %s at %s does not fit", what, where);
}

static bool apply(Pass *pass, const Rule *rule, Instr *root) {
  Matcher matcher = {.module = pass->module, .match = {.root = root}};
  if (!solve(&matcher, &(Goal){rule->pattern, ir_result(root)})) {
    if (matcher.furthest >= 2 * TELLING_MATCH) tell_miss(pass, rule, &matcher);
    return false;
  }
  const Instr *other = find_other_user(&matcher);
  if (other) {
    if (matcher.count > 2)
      note_decline(pass, rule->name, root, "%s also uses a part of it", other->origin->name);
    return false;
  }
  Builder b = builder_at(pass->module, root);
  Value *replacement = rule->emit(&b, &matcher.match);
  if (replacement) replace_instr(pass->module, root, replacement);
  if (matcher.match.refusal) note_decline(pass, rule->name, root, "%s", matcher.match.refusal);
  return replacement;
}

static bool apply_any(Pass *pass, Instr *instr) {
  if (!ir_is_total(instr) || ir_result(instr)->dtype != DT_FLOAT || ir_result(instr)->is_invariant ||
      ir_rank(ir_result(instr)) > MAPPING_AXES)
    return false;
  for (size_t list = 0; list < COUNT_OF(rule_lists); list++)
    for (const Rule *rule = rule_lists[list]; rule->name; rule++)
      if (apply(pass, rule, instr)) return true;
  return false;
}

// Only the last round's declines stand.
static void rewrite_in(Pass *pass, Region *region) {
  size_t told = pass->declines ? pass->declines->size : 0;
  bool has_changed = true;
  for (int round = 0; has_changed && round < MOST_ROUNDS; round++) {
    if (pass->declines) pass->declines->size = told;
    has_changed = false;
    EACH_INSTR(instr, region)
    if (module_is_sound(pass->module)) has_changed |= apply_any(pass, instr);
  }
}

void rewrite(Pass *pass) {
  if (pass->declines) pass->declines->size = 0;
  visit_regions(pass, rewrite_in);
}
