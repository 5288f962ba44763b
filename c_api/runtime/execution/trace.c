#include "runtime/execution/trace.h"

#include "core/tensor/tensor_proto.h"

enum { MAX_TRACED_STEPS = 1 << 20, NS_PER_MICROSECOND = 1000 };

static PbDeviceStepStats *device_stats(Trace *trace, const char *device) {
  VEC_EACH (stats, &trace->stats.dev_stats)
    if (stats->device.data == device) return stats;
  PbDeviceStepStats *added = PB_ADD(&trace->stats.dev_stats, &trace->arena);
  if (added) added->device = str_of(device);
  return added;
}

static Status *describe_outputs(Arena *arena, const Step *step, const Tensor *outputs,
                                PbNodeExecStats *stats) {
  for (int i = 0; i < step->num_outputs; i++) {
    if (!outputs[i].data) continue;
    PbNodeOutput *output = PB_ADD(&stats->output, arena);
    PbTensorDescription *description = ARENA_NEW(arena, PbTensorDescription, 1);
    TRY_ALLOC(output && description && (description->shape = shape_to_new_proto(&outputs[i].shape, arena)));
    description->dtype = (int32_t)outputs[i].dtype;
    *output = (PbNodeOutput){.slot = i, .tensor_description = description};
  }
  return OK;
}

// "name = Op(input, ...)", where an input is a step or "_feed_N". Constants, and what a loop carries, are
// left out.
static const char *label_of(Arena *arena, const Plan *plan, const Step *step) {
  SCOPED(builder_free) StrBuilder label = {0};
  builder_format(&label, "%s = %s(", step->name, step->op_name);
  const char *separator = "";
  for (int i = 0; i < step->num_inputs; i++) {
    Slot slot = step->reads[i];
    const Step *maker = slot_is_constant(slot) ? NULL : plan->types[slot].maker;
    if (maker)
      builder_format(&label, "%s%s%s", separator, maker->scope, maker->name);
    else if (!slot_is_constant(slot) && slot < plan->main.num_arguments)
      builder_format(&label, "%s_feed_%d", separator, slot);
    else
      continue;
    separator = ", ";
  }
  builder_add_char(&label, ')');
  return label.failed ? NULL : arena_strdup(arena, builder_text(&label));
}

Status *trace_step(Trace *trace, const Plan *plan, const Step *step, const Tensor *outputs,
                   int64_t start_ns) {
  int64_t duration_ns = monotonic_ns() - start_ns, begin_ns = wall_clock_ns() - duration_ns;
  LOCK(&trace->mutex);
  if (trace->count++ >= MAX_TRACED_STEPS) return OK;
  PbDeviceStepStats *device = device_stats(trace, step->device->name->text);
  PbNodeExecStats *stats = device ? PB_ADD(&device->node_stats, &trace->arena) : NULL;
  const char *name = arena_format(&trace->arena, "%s%s", step->scope, step->name);
  const char *label = label_of(&trace->arena, plan, step);
  TRY_ALLOC(stats && name && label);
  stats->node_name = str_of(name);
  stats->timeline_label = str_of(label);
  stats->scheduled_nanos = begin_ns;
  stats->all_start_nanos = begin_ns;
  stats->scheduled_micros = begin_ns / NS_PER_MICROSECOND;
  stats->all_start_micros = begin_ns / NS_PER_MICROSECOND;
  stats->op_end_rel_nanos = duration_ns;
  stats->all_end_rel_nanos = duration_ns;
  stats->op_end_rel_micros = duration_ns / NS_PER_MICROSECOND;
  stats->all_end_rel_micros = duration_ns / NS_PER_MICROSECOND;
  return describe_outputs(&trace->arena, step, outputs, stats);
}

void trace_free(Trace *trace) { arena_free(&trace->arena); }
