// Interning weights, and the recipes of those that are computed.
#include "compiler/ir/weight_store.h"

enum { MOST_RECIPE_OPS = 64 };

typedef struct Entry {
  Weight *weight;
  char key[];
} Entry;

typedef struct OpRecipe {
  Recipe recipe;
  const OpKernel *op;
  Attrs attrs;
  int cost, count;
  struct {
    Tensor tensor;
    Weight *weight;
  } parts[];
} OpRecipe;

static void destroy_recipe(Recipe *base) {
  OpRecipe *recipe = (OpRecipe *)base;
  for (int i = 0; i < recipe->count; i++) {
    tensor_release(&recipe->parts[i].tensor);
    object_release(recipe->parts[i].weight);
  }
  attrs_free(&recipe->attrs);
  mem_free(recipe);
}

static Status *follow_recipe(const Recipe *base, int threads, Tensor *result) {
  const OpRecipe *recipe = (const OpRecipe *)base;
  SCOPED(mem_free_scoped) Tensor *read = NEW_ARRAY(Tensor, recipe->count);
  SCOPED(mem_free_scoped) const Tensor **inputs = NEW_ARRAY(const Tensor *, recipe->count);
  TRY_ALLOC(read && inputs);
  Status *status = OK;
  for (int i = 0; !status && i < recipe->count; i++) {
    Weight *weight = recipe->parts[i].weight;
    inputs[i] = weight ? &read[i] : &recipe->parts[i].tensor;
    if (weight) status = weight_read(weight, threads, &read[i]);
  }
  RunState run = {.threads = threads};
  if (!status) status = op_evaluate(recipe->op, &recipe->attrs, inputs, recipe->count, result, 1, &run);
  for (int i = 0; i < recipe->count; i++) tensor_release(&read[i]);
  return status;
}

static Weight *find(const WeightStore *store, Str key) {
  const Entry *entry = map_get(&store->weights, key);
  return entry ? object_share(entry->weight) : NULL;
}

static Status *add(WeightStore *store, Str key, Weight *weight) {
  SCOPED(mem_free_scoped) Entry *entry = mem_alloc(sizeof *entry + key.size);
  TRY_ALLOC(entry);
  memcpy(entry->key, key.data, key.size);
  TRY_ALLOC(map_put(&store->weights, (Str){entry->key, key.size}, entry));
  TAKE(entry)->weight = object_share(weight);
  return OK;
}

static void add_type(StrBuilder *key, const Tensor *tensor) {
  builder_append(key, &tensor->dtype, sizeof tensor->dtype);
  builder_append(key, &tensor->shape.rank, sizeof tensor->shape.rank);
  builder_append(key, tensor->shape.dims, (size_t)tensor_rank(tensor) * sizeof(int64_t));
}

// The weight is pinned, so no other tensor can come to have its address.
Status *weight_store_wrap(WeightStore *store, const Tensor *tensor, Weight **weight) {
  SCOPED(builder_free) StrBuilder key = {0};
  builder_append(&key, &tensor->data, sizeof tensor->data);
  add_type(&key, tensor);
  TRY_ALLOC(!key.failed);
  LOCK(&store->mutex);
  *weight = find(store, builder_str(&key));
  if (*weight) return OK;
  TRY(weight_new(tensor, weight));
  (*weight)->is_pinned = true;
  return add(store, builder_str(&key), *weight);
}

static int cost_of(const Ingredient *ingredients, int count) {
  int cost = 1;
  for (int i = 0; i < count && cost <= MOST_RECIPE_OPS; i++)
    if (ingredients[i].weight && ingredients[i].weight->recipe &&
        ingredients[i].weight->recipe->follow == follow_recipe)
      cost += ((const OpRecipe *)ingredients[i].weight->recipe)->cost;
  return cost;
}

// False if an attr is not one whose bytes say what it is.
static bool add_recipe(StrBuilder *key, const OpKernel *op, const Attrs *attrs, const Ingredient *ingredients,
                       int count) {
  static const size_t sizes[ATTR_FUNC + 1] = {[ATTR_INT] = sizeof(int64_t),
                                              [ATTR_FLOAT] = sizeof(float),
                                              [ATTR_BOOL] = sizeof(bool),
                                              [ATTR_TYPE] = sizeof(DType)};
  builder_append(key, &op, sizeof(void *));
  VEC_EACH (item, attrs) {
    const Attr *attr = *item;
    if (attr->name[0] == '_') continue;
    if (attr->count && attr->kind != ATTR_STRING && !sizes[attr->kind]) return false;
    builder_format(key, "%s:%d:", attr->name, attr->count);
    builder_append(key, attr->values, (size_t)attr->count * sizes[attr->kind]);
    for (int i = 0; attr->kind == ATTR_STRING && i < attr->count; i++) {
      builder_append(key, &attr->strings[i].size, sizeof(size_t));
      builder_add(key, attr->strings[i]);
    }
  }
  for (const Ingredient *part = ingredients; part < ingredients + count; part++) {
    builder_append(key, &part->weight, sizeof(void *));
    if (part->weight) continue;
    add_type(key, part->tensor);
    builder_append(key, part->tensor->data, tensor_bytes(part->tensor));
  }
  return true;
}

Status *weight_store_derive(WeightStore *store, const OpKernel *op, const Attrs *attrs,
                            const Ingredient *ingredients, int count, const Tensor *like, Weight **weight) {
  SCOPED(builder_free) StrBuilder key = {0};
  int cost = cost_of(ingredients, count);
  *weight = NULL;
  if (cost > MOST_RECIPE_OPS || !add_recipe(&key, op, attrs, ingredients, count)) return OK;
  add_type(&key, like);
  TRY_ALLOC(!key.failed);
  LOCK(&store->mutex);
  *weight = find(store, builder_str(&key));
  if (*weight) return OK;
  TRY(weight_new(&(Tensor){like->dtype, .shape = like->shape}, weight));
  OpRecipe *recipe = mem_zeroed(1, sizeof *recipe + (size_t)count * sizeof recipe->parts[0]);
  TRY_ALLOC(recipe);
  *recipe = (OpRecipe){.recipe = {follow_recipe, destroy_recipe}, .op = op, .cost = cost, .count = count};
  (*weight)->recipe = &recipe->recipe;
  for (int i = 0; i < count; i++) {
    recipe->parts[i].weight = object_share(ingredients[i].weight);
    if (ingredients[i].tensor) tensor_share(&recipe->parts[i].tensor, ingredients[i].tensor);
  }
  TRY(attrs_put_all(&recipe->attrs, attrs));
  return add(store, builder_str(&key), *weight);
}

static bool drop_entry(void *value, const void *drops_all) {
  Entry *entry = value;
  if (!drops_all && !ref_is_unique(&entry->weight->object.refs)) return false;
  object_release(entry->weight);
  mem_free(entry);
  return true;
}

// A recipe holds its ingredients, so dropping one weight may free others.
void weight_store_sweep(WeightStore *store) {
  LOCK(&store->mutex);
  for (size_t before = 0; before != store->weights.count;) {
    before = store->weights.count;
    map_remove_if(&store->weights, drop_entry, NULL);
  }
}

void weight_store_free(WeightStore *store) {
  map_remove_if(&store->weights, drop_entry, store);
  map_free(&store->weights);
}
