// The graph optimizers and function passes that plugins have added, for the whole process.
#pragma once

#include "base/str.h"
#include "base/sync.h"
#include "base/vec.h"

typedef VEC(const char *) Names;

// What an optimizer works on. Feeds and fetches are tensors, as in "x:0"; targets are nodes.
typedef struct TF_GrapplerItem {
  Str graph_def;
  Names feeds, fetches, targets;
} GraphItem;

typedef struct TFC_Pass {
  RefCount refs;
  // It has one of these two. Each appends the new message; a function pass may also append nothing.
  Status *(*optimize)(const struct TFC_Pass *pass, const GraphItem *item, StrBuilder *graph_def);
  Status *(*rewrite)(const struct TFC_Pass *pass, const char *name, Str function_def, StrBuilder *rewritten);
  void (*destroy)(struct TFC_Pass *pass);
  bool no_folding, no_fusion;  // What an optimizer asks of the compiler.
} Pass;

// If it succeeds, it takes the caller's reference.
MUST_USE Status *pass_add(Pass *pass);
void pass_remove(Pass *pass);

// Holds a reference to each.
typedef VEC(Pass *) Passes;
MUST_USE Status *passes_list(Passes *passes);  // In the order in which they were added.
void passes_free(Passes *passes);
