#include "ops/registry.h"

#include "core/op/kernel.h"

#define FAMILY(name) extern const OpFamily name;
#include "op_families.inc"
#undef FAMILY

Status *install_builtin_kernels(void) {
#define FAMILY(name) &(name),
  static const OpFamily *const families[] = {
#include "op_families.inc"
  };
  return kernels_install(families, COUNT_OF(families));
}
