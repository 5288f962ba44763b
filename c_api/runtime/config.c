#include "runtime/config.h"

#include "proto/schema.h"

enum { TOGGLE_OFF = 2 };

const char *precision_name(Precision precision) { return precision == PRECISION_INT8 ? "int8" : "float32"; }

Status *precision_parse(const char *name, Precision *precision) {
  for (Precision known = PRECISION_FLOAT32; known <= PRECISION_INT8; known++) {
    if (!text_equal(name, precision_name(known))) continue;
    *precision = known;
    return OK;
  }
  return fail(INVALID_ARGUMENT, "There is no precision '%s'. The precisions are float32 and int8", name);
}

static void read_rewrites(const PbConfigProto *config, Rewrites *rewrites) {
  const PbRewriterConfig *proto = config->graph_options ? config->graph_options->rewrite_options : NULL;
  if (!proto) return;
  bool all_off = proto->disable_meta_optimizer;
  *rewrites = (Rewrites){.no_folding = all_off || proto->constant_folding == TOGGLE_OFF,
                         .no_fusion = all_off || proto->remapping == TOGGLE_OFF,
                         .no_optimizers = all_off || proto->use_plugin_optimizers == TOGGLE_OFF,
                         .optimizers_must_succeed = proto->fail_on_optimizer_errors,
                         .min_graph_nodes = proto->min_graph_nodes};
}

Status *rewrites_parse(Str bytes, Rewrites *rewrites) {
  SCOPED(arena_free) Arena arena = {0};
  PbConfigProto proto = {0};
  TRY(status_prefix(PB_DECODE(ConfigProto, bytes, &arena, &proto), "Unparseable ConfigProto: "));
  read_rewrites(&proto, rewrites);
  return OK;
}

Status *config_parse(Str bytes, Config *config) {
  SCOPED(arena_free) Arena arena = {0};
  PbConfigProto proto = {0};
  TRY(status_prefix(PB_DECODE(ConfigProto, bytes, &arena, &proto), "Unparseable ConfigProto: "));
  *config = (Config){.threads = proto.intra_op_parallelism_threads,
                     .timeout_ms = proto.operation_timeout_in_ms,
                     .soft_placement = proto.allow_soft_placement,
                     .forbids_spinning = proto.experimental && proto.experimental->disable_thread_spinning};
  VEC_EACH (entry, &proto.device_count)
    if (str_is(entry->key, "CPU")) config->cpu_devices = entry->value;
  read_rewrites(&proto, &config->rewrites);
  return OK;
}
