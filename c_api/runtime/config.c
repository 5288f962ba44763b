#include "runtime/config.h"

#include "proto/schema.h"

enum { TOGGLE_OFF = 2 };

Status *config_parse(Str bytes, Config *config) {
  SCOPED(arena_free) Arena arena = {0};
  PbConfigProto proto = {0};
  TRY(status_prefix(PB_DECODE(ConfigProto, bytes, &arena, &proto), "Unparseable ConfigProto: "));
  *config = (Config){.threads = proto.intra_op_parallelism_threads,
                     .timeout_ms = proto.operation_timeout_in_ms,
                     .soft_placement = proto.allow_soft_placement};
  VEC_EACH (entry, &proto.device_count)
    if (str_is(entry->key, "CPU")) config->cpu_devices = entry->value;
  const PbRewriterConfig *rewrites = proto.graph_options ? proto.graph_options->rewrite_options : NULL;
  if (rewrites) {
    config->no_folding = rewrites->disable_meta_optimizer || rewrites->constant_folding == TOGGLE_OFF;
    config->no_fusion = rewrites->disable_meta_optimizer || rewrites->remapping == TOGGLE_OFF;
  }
  return OK;
}
