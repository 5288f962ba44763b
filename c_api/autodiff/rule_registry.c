// Finding an op's gradient rule.
#include "autodiff/rule.h"

#define FAMILY(name) extern const RuleFamily name;
#include "rule_families.inc"
#undef FAMILY

enum { TABLE_SIZE = 2048 };  // Several times the number of rules, so that searches are short.

static Once once;
static const GradientRule *table[TABLE_SIZE];

void rules_visit(void (*visit)(const GradientRule *rule, void *context), void *context) {
#define FAMILY(name) &(name),
  static const RuleFamily *const families[] = {
#include "rule_families.inc"
  };
  for (size_t f = 0; f < COUNT_OF(families); f++)
    for (size_t i = 0; i < families[f]->count; i++) visit(&families[f]->rows[i], context);
}

static const GradientRule **place_of(const char *op) {
  size_t place = str_hash(str_of(op)) % TABLE_SIZE;
  while (table[place] && !text_equal(table[place]->op, op)) place = (place + 1) % TABLE_SIZE;
  return &table[place];
}

static void add_rule(const GradientRule *rule, void *context) { *place_of(rule->op) = rule; }
static void fill_table(void) { rules_visit(add_rule, NULL); }

const GradientRule *rule_find(const char *op) {
  run_once(&once, fill_table);
  return *place_of(op);
}
