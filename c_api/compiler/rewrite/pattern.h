// Patterns as data. A rule is a tree of instructions, and a function that builds what replaces it:
//
//   static Value *emit_swish(Builder *b, Match *match) { return IR_MAP_OF(b, SWISH, match->values[NAME_X]); }
//   {"swish", MUL(X, MAP(SIGMOID, X)), emit_swish}
//
// The engine tries both orders of operands that commute, and declines if anything within the tree is also
// used outside it. Broadcasts need no mention, since maps never take them. A rule must hold for NaN,
// infinities and empty tensors, and may not cancel digits that the written order keeps.
#pragma once

#include "compiler/passes/passes.h"

enum { MOST_NAMES = 12 };

typedef struct Pattern {
  enum {
    PATTERN_NAMED,
    PATTERN_MAP,
    PATTERN_REDUCE,
    PATTERN_INSTR,
    PATTERN_NUMBER,
    PATTERN_SCALAR,
    PATTERN_ONE_OF
  } kind;
  int code;  // A name, a MapOp, a Reduction or an Opcode.
  const struct Pattern *parts[4];
  float number;
} Pattern;

#define PATTERN(kind, code, ...) (&(const Pattern){PATTERN_##kind, code, {__VA_ARGS__}})
// Any value. Wherever a name appears again, it must be the same one.
#define ANY(name) PATTERN(NAMED, name, NULL)
#define NAMED(name, pattern) PATTERN(NAMED, name, pattern)
#define ONE_OF(...) PATTERN(ONE_OF, 0, __VA_ARGS__)
// A constant of one element: that number, to about seven digits, or any.
#define NUMBER(value) (&(const Pattern){PATTERN_NUMBER, .number = (float)(value)})
#define SCALAR(name) NAMED(name, PATTERN(SCALAR, 0, NULL))
// Of float32 or bool alone.
#define MAP(op, ...) PATTERN(MAP, MAP_##op, __VA_ARGS__)
// All those of one match are over the same axes.
#define REDUCE(op, operand) PATTERN(REDUCE, REDUCE_##op, operand)
#define INSTR(opcode, ...) PATTERN(INSTR, IR_##opcode, __VA_ARGS__)

// Gives a part of a pattern a name in C. That also keeps the braces from nesting deeply, which costs the
// linter four times as long for each level.
#define DEFINE_PATTERN(name, pattern) static const Pattern name[] = {{PATTERN_ONE_OF, .parts = {pattern}}}

#define ADD(a, b) MAP(ADD, a, b)
#define SUB(a, b) MAP(SUB, a, b)
#define MUL(a, b) MAP(MUL, a, b)
#define DIV(a, b) MAP(DIV, a, b)
#define NEG(a) MAP(NEG, a)
#define PRODUCT_OF_THREE(a, b, c) ONE_OF(MUL(MUL(a, b), c), MUL(a, MUL(b, c)), MUL(b, MUL(a, c)))
#define TIMES(a, factor) ONE_OF(MUL(a, NUMBER(factor)), DIV(a, NUMBER(1.0 / (factor))))

typedef struct Match {
  const Instr *root;
  Value *values[MOST_NAMES];  // By name. NULL for one that lies in an alternative that was not taken.
  uint32_t axes;
  const char *refusal;
} Match;

static inline Value *decline(Match *match, const char *reason) {
  match->refusal = reason;
  return NULL;
}

// Gives NULL if it does not apply. If that is worth telling, it does so by way of `decline`.
typedef Value *(*Emit)(Builder *b, Match *match);

typedef struct Rule {
  const char *name;
  const Pattern *pattern;
  Emit emit;
} Rule;

// Each list ends with zeros. Where several rules match, the first applies.
extern const Rule activation_rules[], norm_rules[], layout_rules[];
