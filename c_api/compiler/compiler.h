// From a graph to a plan: import, canonicalise, fuse, choose kernels, schedule. docs/architecture.md
// explains.
#pragma once

#include "compiler/backend/plan.h"
#include "compiler/environment.h"

// `arguments` are those of the request at hand. `accepted` says for each what the plan must serve: its type,
// the sizes that are fixed, and for a resource that the plan may count on, its element.
typedef struct CompileJob {
  const Subject *subject;
  const Tensor *accepted;
  const Tensor *const *arguments;  // NULL for a plan that assumes nothing of the open sizes.
  bool no_folding, no_fusion;
  StrBuilder *listing;  // If set, it gets the IR after the last pass, and the rules that declined, as text.
} CompileJob;

// The graph's mutex is not held. With TFC_VERIFY_IR set, the verifier runs after every pass.
MUST_USE Status *compile(const Environment *environment, const CompileJob *job, Plan **plan);
