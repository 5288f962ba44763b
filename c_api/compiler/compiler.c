// The order of the passes.
#include "compiler/compiler.h"

#include <stdlib.h>

#include "base/float_mode.h"
#include "compiler/backend/backend.h"
#include "compiler/import/tensorflow/import.h"
#include "compiler/passes/passes.h"

typedef struct NamedPass {
  const char *name;
  void (*run)(Pass *pass);
} NamedPass;

#define PASS(name) {#name, name}
// Many passes ask whether a value has a single use, so dead code goes before each of those.
static const NamedPass pipeline[] = {
    PASS(remove_dead_code),  // All that a plain module gets.
    PASS(fold_reads),       PASS(resolve_indices),
    PASS(widen_scans),      PASS(simplify),
    PASS(remove_dead_code),  //
    PASS(rewrite),          PASS(hoist),
    PASS(simplify),         PASS(remove_dead_code),  //
    PASS(sink_views),       PASS(simplify),
    PASS(remove_dead_code),  //
    PASS(rewrite),          PASS(raise_slices),
    PASS(simplify),         PASS(remove_dead_code),  //
    PASS(raise_attention),  PASS(remove_dead_code),  //
    PASS(fuse_maps),        PASS(choose_int8),
    PASS(defer_restores),  //
    PASS(join_loops),       PASS(join_products),
    PASS(join_convs),       PASS(place_concats),
};

static Status *verify_after(Module *module, const char *stage) {
  TRY(module_status(module));
  return getenv("TFC_VERIFY_IR") ? status_prefix(ir_verify(module), "After %s: ", stage) : OK;
}

static Status *optimize(const Environment *environment, const CompileJob *job, const Imported *imported) {
  Module *module = imported->module;
  SCOPED(builder_free) StrBuilder declines = {0};
  Pass pass = {
      .module = module, .declines = job->listing ? &declines : NULL, .is_int8 = environment->is_int8};
  TRY(verify_after(module, "import"));
  for (size_t i = 0; i < (imported->is_plain ? 1 : COUNT_OF(pipeline)); i++) {
    pipeline[i].run(&pass);
    TRY(verify_after(module, pipeline[i].name));
  }
  if (!job->listing) return OK;
  ir_print(module, job->listing);
  builder_add(job->listing, builder_str(&declines));
  TRY_ALLOC(!job->listing->failed && !declines.failed);
  return OK;
}

static Status *import(const Environment *environment, const CompileJob *job, Imported *imported) {
  if (!job->subject->graph) return import_subject(environment, job, imported);
  LOCK(&job->subject->graph->mutex);
  return import_subject(environment, job, imported);
}

static void imported_free(Imported *imported) { module_free_scoped(&imported->module); }

Status *compile(const Environment *environment, const CompileJob *job, Plan **plan) {
  KERNEL_FLOAT_MODE;
  SCOPED(imported_free) Imported imported = {0};
  TRY(import(environment, job, &imported));
  TRY(optimize(environment, job, &imported));
  Module *module = imported.module;
  SCOPED(plan_release_scoped) Plan *made = NEW(Plan);
  TRY_ALLOC(made);
  made->refs = 1;
  made->is_provisional = imported.lacks_a_function || module->has_bad_sample;
  TRY(lower_module(environment, module, made));
  TRY(plan_liveness(made));
  SWAP(made->assumptions, module->assumptions);
  size_t devices_size = (size_t)made->main.yield->num_inputs * sizeof(DeviceName *);
  TRY_ALLOC(made->devices = arena_copy(&made->arena, imported.devices, devices_size));
  TRY_ALLOC(made->accepted = ARENA_NEW(&made->arena, Tensor, made->main.num_arguments));
  for (int i = 0; i < made->main.num_arguments; i++) tensor_share(&made->accepted[i], &job->accepted[i]);
  *plan = TAKE(made);
  return OK;
}
