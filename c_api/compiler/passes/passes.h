// The passes, in the order in which they first run. Each notes its failures in the module.
#pragma once

#include "compiler/ir/build.h"

typedef struct Pass {
  Module *module;
  StrBuilder *declines;  // If set, it gets a line for each pattern that nearly applied.
  bool is_int8;
} Pass;

// Calls the function for the module's own region and for those of its control flow, inner ones first.
void visit_regions(Pass *pass, void (*visit)(Pass *pass, Region *region));
// Replaces the instruction's one result by an equal value, and erases what is then unused.
void replace_instr(Module *module, Instr *instr, Value *replacement);
PRINTF_LIKE(4) void note_decline(Pass *pass, const char *rule, const Instr *instr, const char *format, ...);

// The importer calls this one, so that what follows a loop already sees tensors in place of its lists. If the
// while loop only counts to a known number, it becomes a scan, and `results` are replaced.
void raise_scan(Module *module, Instr *loop, Value **results);

void remove_dead_code(Pass *pass);
// Turns reads of variables into constants, but for those that a loop may be polling, and all after such a
// loop.
void fold_reads(Pass *pass);
// Where halves are widened, lets scans carry and stack them in float32.
void widen_scans(Pass *pass);
// Simplifies every instruction again, and merges common subexpressions.
void simplify(Pass *pass);
// Turns evenly spaced gathers, and the dynamic slices at a scan's counter, into views and stacked results.
void resolve_indices(Pass *pass);
// Applies the rules of compiler/rewrite/ until none matches.
void rewrite(Pass *pass);
// Moves out of loops what is the same in every iteration, and out of scans the products of their inputs.
void hoist(Pass *pass);
// Slices operands in place of results, so that work that no result needs is not done.
void raise_slices(Pass *pass);
// Puts maps before the reshapes and permutes that part them from their producers.
void sink_views(Pass *pass);
void raise_attention(Pass *pass);
// Groups maps into epilogues and fused instructions.
void fuse_maps(Pass *pass);
// In int8, these two mark the layers that gain from it, and leave restored weights in their checkpoint.
void choose_int8(Pass *pass);
void defer_restores(Pass *pass);
void join_loops(Pass *pass);
void join_products(Pass *pass);
void join_convs(Pass *pass);
// Gives the parts of concatenations their destinations. It must come last.
void place_concats(Pass *pass);
