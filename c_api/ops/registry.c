#include "ops/registry.h"

#include "core/op/kernel.h"
#include "ops/state/variant_codecs.h"

#define FAMILY(name) extern const OpFamily name;
#include "op_families.inc"
#undef FAMILY

Status *install_builtin_kernels(void) {
#define FAMILY(name) &(name),
  static const OpFamily *const families[] = {
#include "op_families.inc"
  };
  static const VariantCodec *const codecs[] = {&boxed_tensor_codec, &list_codec,       &optional_codec,
                                               &ragged_codec,       &tensor_map_codec, NULL};
  variant_codecs_install(codecs);
  return kernels_install(families, COUNT_OF(families));
}
