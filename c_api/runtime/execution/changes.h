// Which variables a program should stop taking for constants, and when it may again. All zeros is empty.
#pragma once

#include "base/map.h"
#include "compiler/assumption.h"

typedef struct Changes {
  Map variables;  // Those whose writes have undone a plan.
  bool has_changing;
  int64_t runs, patience;  // Since the last look at them, and until the next.
} Changes;

void changes_free(Changes *changes);
// Whether the assumptions hold. Notes the variables for which they do not.
bool changes_check(Changes *changes, const Assumptions *assumptions);
bool changes_include(const Changes *changes, const Variable *variable);
// Counts a run. True if the changing variables have been quiet for long, and so count as changing no more.
bool changes_have_ended(Changes *changes);
