// Reads the object graph, and finds objects in it.
#include "saved_model/objects.h"

static Status *copy_name(Arena *arena, Str name, Str *copy) {
  *copy = (Str){arena_text(arena, name.data ? name.data : "", name.size), name.size};
  TRY_ALLOC(copy->data);
  return OK;
}

Status *object_graph_begin(ObjectGraph *objects, const PbMetaGraphDef *meta_graph) {
  Str *assets = ARENA_NEW(&objects->arena, Str, meta_graph->asset_file_def.count);
  TRY_ALLOC(objects->asset_tensors = assets);
  VEC_EACH (asset, &meta_graph->asset_file_def) {
    Str name = asset->tensor_info ? asset->tensor_info->name : str_of("");
    TRY(copy_name(&objects->arena, name, &assets[objects->num_assets++]));
  }
  Str restore = meta_graph->saver_def ? meta_graph->saver_def->restore_op_name : str_of("");
  return copy_name(&objects->arena, tensor_name_split(restore, &(int){0}), &objects->restore_op);
}

static Status *check_reference(size_t count, int32_t object) {
  REQUIRE_OR(DATA_LOSS, object >= 0 && (size_t)object < count, "The object graph has no object %d", object);
  return OK;
}

Status *object_graph_decode(ObjectGraph *objects, Str encoded) {
  TRY(PB_DECODE(SavedObjectGraph, encoded, &objects->arena, &objects->proto));
  size_t count = objects->proto.nodes.count;
  TRY_ALLOC(objects->objects = ARENA_NEW(&objects->arena, PbSavedObject, count));
  for (size_t i = 0; i < count; i++) {
    PbSavedObject *object = &objects->objects[i];
    TRY(PB_DECODE(SavedObject, objects->proto.nodes.items[i], &objects->arena, object));
    VEC_EACH (child, &object->children) TRY(check_reference(count, child->node_id));
    VEC_EACH (slot, &object->slot_variables) TRY(check_reference(count, slot->slot_variable_node_id));
  }
  VEC_EACH (entry, &objects->proto.concrete_functions) {
    if (!entry->value) TRY_ALLOC(entry->value = ARENA_NEW(&objects->arena, PbSavedConcreteFunction, 1));
    VEC_EACH (object, &entry->value->bound_inputs) TRY(check_reference(count, *object));
    TRY_ALLOC(map_put(&objects->functions, entry->key, entry));
  }
  objects->count = (int)count;
  return OK;
}

void object_graph_free(ObjectGraph *objects) {
  map_free(&objects->functions);
  arena_free(&objects->arena);
}

int object_child(const ObjectGraph *objects, int parent, Str name) {
  VEC_EACH (child, &objects->objects[parent].children)
    if (str_equal(child->local_name, name)) return child->node_id;
  return NO_OBJECT;
}

// In a checkpoint's keys, ".." stands for a dot and ".S" for a slash.
static bool is_escaped(Str escaped, Str name) {
  for (size_t i = 0; i < name.size; i++) {
    const char plain[] = {name.data[i], 0};
    if (!str_consume(&escaped, *plain == '.' ? ".." : *plain == '/' ? ".S" : plain)) return false;
  }
  return !escaped.size;
}

static int escaped_child(const ObjectGraph *objects, int parent, Str escaped) {
  VEC_EACH (child, &objects->objects[parent].children)
    if (is_escaped(escaped, child->local_name)) return child->node_id;
  return NO_OBJECT;
}

static int slot_of(const PbSavedObject *optimizer, int variable, Str escaped) {
  VEC_EACH (slot, &optimizer->slot_variables)
    if (slot->original_variable_node_id == variable && is_escaped(escaped, slot->slot_name))
      return slot->slot_variable_node_id;
  return NO_OBJECT;
}

// "PATH/.ATTRIBUTES/NAME", or for a slot "VARIABLE/.OPTIMIZER_SLOT/OPTIMIZER/SLOT/.ATTRIBUTES/NAME".
int object_of_checkpoint_key(const ObjectGraph *objects, Str key) {
  int object = objects->count ? 0 : NO_OBJECT, slotted = NO_OBJECT;
  while (object != NO_OBJECT && key.size) {
    Str part = str_cut(&key, '/');
    if (str_is(part, ".ATTRIBUTES")) return object;
    if (str_is(part, ".OPTIMIZER_SLOT")) {
      slotted = object;
      object = 0;
    } else if (slotted != NO_OBJECT && str_starts_with(key, ".ATTRIBUTES/")) {
      object = slot_of(&objects->objects[object], slotted, part);
    } else if (part.size) {
      object = escaped_child(objects, object, part);
    }
  }
  return NO_OBJECT;
}
