// Reading the attributes of the op that is being lowered.
#include "stablehlo/lowering/site.h"

const HloAttr *find_attr(Site *site, const char *name) {
  const HloAttr *attr = NULL;
  return emitter_try(site->e, vhlo_op_attr(&site->lowering->code, site->op, name, &attr)) ? attr : NULL;
}

const HloAttr *find_entry(Site *site, const HloAttr *dictionary, const char *name) {
  const HloAttr *attr = NULL;
  return emitter_try(site->e, vhlo_lookup(&site->lowering->code, dictionary, name, &attr)) ? attr : NULL;
}

const HloAttr *attr_of_kind(Site *site, const HloAttr *attr, const char *name, int kind) {
  static const HloAttr nothing = {.bytes = {""}};
  if (attr && (int)attr->kind == kind) return attr;
  refuse(site->e, INVALID_ARGUMENT, "Attribute '%s' is missing or of the wrong kind", name);
  return &nothing;
}

int64_t int_attr(Site *site, const char *name) {
  return attr_of_kind(site, find_attr(site, name), name, HLO_INTEGER)->integer;
}

int64_t int_entry(Site *site, const HloAttr *dictionary, const char *name) {
  return attr_of_kind(site, find_entry(site, dictionary, name), name, HLO_INTEGER)->integer;
}

Str string_attr(Site *site, const char *name) {
  return attr_of_kind(site, find_attr(site, name), name, HLO_STRING)->bytes;
}

static Status *read_ints(const HloAttr *attr, const char *name, Ints *ints) {
  int64_t count = shape_count(&attr->type->shape);
  REQUIRE(dtype_in(attr->type->dtype, INTEGER_TYPES | TYPE(BOOL)) && count <= 2 * (int64_t)MAX_RANK,
          "Attribute '%s' must list at most %d integers", name, 2 * MAX_RANK);
  SCOPED(tensor_release) Tensor tensor = {0};
  TRY(vhlo_elements(attr, &tensor));
  for (int64_t i = 0; i < count; i++) ints_add(ints, tensor_int(&tensor, tensor_rank(&tensor) ? i : 0));
  return OK;
}

Ints ints_attr(Site *site, const char *name) {
  const HloAttr *attr = attr_of_kind(site, find_attr(site, name), name, HLO_ELEMENTS);
  Ints ints = {0};
  if (attr->type) emitter_try(site->e, read_ints(attr, name, &ints));
  return ints;
}

int axis_attr(Site *site, const char *name, int rank) {
  int64_t axis = int_attr(site, name);
  if (axis >= 0 && axis < rank) return (int)axis;
  refuse(site->e, INVALID_ARGUMENT, "Attribute '%s' is %jd, for a tensor of rank %d", name, axis, rank);
  return 0;
}

const HloAttr *backend_config(Site *site) {
  const HloAttr *config = find_attr(site, "mhlo.backend_config");
  return config ? config : find_attr(site, "backend_config");
}

HloFunction *called_computation(Site *site) {
  const char *list = "called_computations";
  const HloAttr *called = attr_of_kind(site, find_attr(site, list), list, HLO_ARRAY), *name = NULL;
  if (called->count) emitter_try(site->e, vhlo_attr(&site->lowering->code, called->items[0], &name));
  return find_function(site->lowering, attr_of_kind(site, name, list, HLO_STRING)->bytes);
}
