// Quantized numbers, float8 and narrow integers, as the wider types that hold them.
#include "stablehlo/lowering/site.h"

// The scales or the zero points, ready to broadcast.
static Port parameters(Emitter *e, const HloType *type, const double *numbers) {
  const Quantization *q = type->quantization;
  if (q->axis == UNKNOWN) return number_of(e, type->dtype, numbers[0]);
  SCOPED(tensor_release) Tensor tensor = {0};
  if (!emitter_try(e, tensor_from(&tensor, DT_DOUBLE, &SHAPE(q->count), numbers))) return NO_PORT;
  return along_axis(e, cast_to(e, emit_constant(e, &tensor), type->dtype), q->axis, type->shape.rank);
}

// From and to the stored integers, held as floats. NaN is stored as 0.
static Port from_levels(Emitter *e, Port levels, const HloType *type) {
  const Quantization *q = type->quantization;
  return EMIT(e, "Mul", EMIT(e, "Sub", levels, parameters(e, type, q->zero_points)),
              parameters(e, type, q->scales));
}

static Port to_levels(Emitter *e, Port x, const HloType *type) {
  const Quantization *q = type->quantization;
  x = EMIT(e, "AddV2", EMIT(e, "RealDiv", x, parameters(e, type, q->scales)),
           parameters(e, type, q->zero_points));
  x = EMIT(e, "Minimum", EMIT(e, "Maximum", x, number_like(e, x, (double)q->lowest)),
           number_like(e, x, (double)q->highest));
  return EMIT(e, "Rint", EMIT(e, "SelectV2", EMIT(e, "Equal", x, x), x, number_like(e, x, 0)));
}

Port from_stored(Emitter *e, Port stored, const HloType *type) {
  return from_levels(e, cast_to(e, stored, type->dtype), type);
}

Port to_stored(Emitter *e, Port x, const HloType *type) {
  return emit_own(e, "_HloEachSaturate", NULL, PORTS(to_levels(e, x, type)), &type->quantization->storage, 1);
}

Port fit_to_type(Emitter *e, Port x, const HloType *type) {
  if (type->quantization) return from_levels(e, to_levels(e, x, type), type);
  if (is_float8(type)) return cast_to(e, cast_to(e, x, type->narrow_dtype), type->dtype);
  if (!type->narrow_bits) return x;
  Port unused = number_like(e, x, 8 - type->narrow_bits);
  return EMIT(e, "RightShift", EMIT(e, "LeftShift", x, unused), unused);
}
