// An Einsum equation, applied to its operands' shapes.
#pragma once

#include "core/op/kernel.h"

// Each axis that an ellipsis stands for gets a label too, so all can be treated alike.
enum { MAX_LABELS = 3 * MAX_RANK };

typedef struct Labels {
  int count;
  uint8_t items[MAX_RANK];
} Labels;

typedef struct Equation {
  bool is_known;  // False if an ellipsis stands for an unknown number of axes. The rest is then unset.
  Labels inputs[2], output;
  int label_count;
  int num_broadcast;          // The labels below this are the ellipsis's.
  int64_t sizes[MAX_LABELS];  // An input may have 1 instead, where it is broadcast.
} Equation;

MUST_USE Status *equation_read(const OpContext *ctx, Equation *equation);
