#include "runtime/eager/prepared.h"

#include "runtime/execution/program.h"
#include "runtime/lone_node.h"

enum { MAX_CACHED = 8192, SHORT_KEY_WORDS = 64 };

void prepared_release(Prepared *prepared) {
  if (!ref_release(&prepared->refs)) return;
  program_release(prepared->program);
  kernel_release(prepared->kernel);
  object_release(prepared->derivatives);
  object_release(prepared->cluster_info);
  lone_node_free(&prepared->node);
  attrs_free(&prepared->given);
  mem_free(prepared);
}

static Status *check_inputs(const Node *node, const Inputs *inputs) {
  REQUIRE(inputs->count == node->num_inputs, "%s expected %d inputs, got %d", node->op, node->num_inputs,
          inputs->count);
  for (int i = 0; i < inputs->count; i++)
    REQUIRE(inputs->handles[i]->tensor.dtype == node->input_types[i],
            "cannot compute %s as input #%d(zero-based) was expected to be a %s tensor but is a %s tensor",
            node->op, i, dtype_name(node->input_types[i]), dtype_name(inputs->handles[i]->tensor.dtype));
  for (int i = 0; i < node->num_outputs; i++)
    REQUIRE(!dtype_is_ref(node->output_types[i]), "%s gives a reference, and so cannot run eagerly",
            node->op);
  return OK;
}

// Comes before the attrs are checked, since the absent inputs would have given some of them.
static Status *check_enough_inputs(const OpDef *def, const Inputs *inputs) {
  int least = 0;
  for (int i = 0; i < def->num_inputs; i++)
    least += !def->inputs[i].number_attr && !def->inputs[i].type_list_attr;
  REQUIRE(inputs->count >= least, "%s expected at least %d inputs, got %d", def->name, least, inputs->count);
  return OK;
}

static Status *prepare(Prepared *prepared, const EagerOp *op, const Inputs *inputs) {
  Node *node = &prepared->node;
  const OpDef *def = op->def;
  *node = (Node){.name = def->name,
                 .op = def->name,
                 .device = prepared->device ? prepared->device->name->text : "",
                 .def = def};
  if (op->function) node->function = function_share(op->function);
  TRY(check_enough_inputs(def, inputs));
  TRY(attrs_put_all(&prepared->given, &op->attrs));
  TRY(eager_op_all_attrs(op, inputs, &node->attrs));
  TRY(lone_node_finish(node));
  TRY(check_inputs(node, inputs));
  if (!prepared->device) return OK;

  const OpKernel *row = op->function ? NULL : kernel_find(str_of(def->name));
  if (op->function || (row && (row->flags & OP_BY_RUNTIME)))
    return program_new(&op->context->runtime, &(Subject){.node = node, .device = prepared->device},
                       &prepared->program);
  TRY(kernel_choose(def->name, &node->attrs, &row));
  TRY(runtime_check_op(&op->context->runtime, row));
  return kernel_new(row, def->name, &node->attrs, prepared->device, &prepared->kernel);
}

static uint64_t hash_attr(const Attr *attr) {
  uint64_t hash = str_hash(str_of(attr->name));
  for (int i = 0; i < attr->count; i++) {
    uint64_t part = 0;
    switch (attr->kind) {
      case ATTR_STRING:
        part = str_hash(attr->strings[i]);
        break;
      case ATTR_INT:
        part = (uint64_t)attr->ints[i];
        break;
      case ATTR_FLOAT:
        memcpy(&part, &attr->floats[i], sizeof(float));
        break;
      case ATTR_BOOL:
        part = attr->bools[i];
        break;
      case ATTR_TYPE:
        part = attr->types[i];
        break;
      case ATTR_SHAPE:
        part = (uint64_t)shape_count(&attr->shapes[i]);
        break;
      case ATTR_FUNC:
        part = str_hash(str_of(attr->functions[i].name));
        break;
      default:
        break;
    }
    hash = (hash ^ hash >> 29 ^ part) * 0x9e3779b97f4a7c15u;
  }
  return hash;
}

// The attrs enter it only as a hash, so a match has yet to be confirmed.
static void write_key(const EagerOp *op, const Inputs *inputs, const Device *device, uint64_t *words) {
  words[0] = (uintptr_t)op->def;
  words[1] = (uintptr_t)device;
  words[2] = (uint64_t)inputs->count;
  VEC_EACH (attr, &op->attrs) words[2] += hash_attr(*attr) << 16;
  for (int i = 0; i < MAX(inputs->count, inputs->num_groups); i++)
    words[3 + i] = (i < inputs->count ? (uint64_t)inputs->handles[i]->tensor.dtype : 0) |
                   (uint64_t)(i < inputs->num_groups ? inputs->groups[i] + 2 : 0) << 32;
}

static bool release_if_pure(void *value, const void *context) {
  Prepared *prepared = value;
  bool keeps_state =
      prepared->program || (prepared->kernel && prepared->node.def->is_stateful && prepared->kernel->state);
  if (!keeps_state) prepared_release(prepared);
  return !keeps_state;
}

void evicted_release(Evicted *evicted) {
  while (evicted->first) {
    Prepared *prepared = evicted->first;
    evicted->first = prepared->next_evicted;
    prepared_release(prepared);
  }
}

static void evict(Prepared *prepared, Evicted *evicted) {
  prepared->next_evicted = evicted->first;
  evicted->first = prepared;
}

static bool calls_by_name(const Prepared *prepared, const char *function) {
  return prepared->node.function && node_is(&prepared->node, function);
}

static bool may_use(const Prepared *prepared, const char *function) {
  for (const Attachment *attachment = prepared->derivatives; attachment; attachment = attachment->next) {
    VEC_EACH (held, &attachment->held)
      if (text_equal(function_name(*held), function)) return true;
  }
  return prepared->program ? program_may_call(prepared->program, function) : !prepared->kernel;
}

typedef struct Eviction {
  bool (*matches)(const Prepared *prepared, const char *function);
  const char *function;
  Evicted *evicted;
} Eviction;

static bool evict_if_it_matches(void *prepared, const void *context) {
  const Eviction *eviction = context;
  bool matches = eviction->matches(prepared, eviction->function);
  if (matches) evict(prepared, eviction->evicted);
  return matches;
}

void prepared_evict_users(Map *cache, const char *function, Evicted *evicted) {
  map_remove_if(cache, evict_if_it_matches, &(Eviction){may_use, function, evicted});
}

void prepared_evict_calls(Map *cache, const char *function, Evicted *evicted) {
  map_remove_if(cache, evict_if_it_matches, &(Eviction){calls_by_name, function, evicted});
}

static Prepared *share_cached(const Context *context, Str key, const Attrs *given) {
  Prepared *found = map_get(&context->prepared, key);
  if (!found || ((given->count || found->given.count) && !attrs_equal(given, &found->given))) return NULL;
  ref_acquire(&found->refs);
  return found;
}

static Status *add_to_cache(Context *context, Prepared *made, Prepared **prepared) {
  SCOPED(evicted_release) Evicted evicted = {0};
  LOCK(&context->mutex);
  // Threads that raced here must end up with one kernel, and so one random stream.
  *prepared = share_cached(context, made->key, &made->given);
  if (*prepared) return OK;
  if (context->prepared.count % MAX_CACHED == MAX_CACHED - 1)
    map_remove_if(&context->prepared, release_if_pure, NULL);
  Prepared *replaced = map_get(&context->prepared, made->key);
  TRY_ALLOC(map_put(&context->prepared, made->key, made));
  if (replaced) evict(replaced, &evicted);
  made->refs += 2;
  *prepared = made;
  return OK;
}

Status *prepared_find(const EagerOp *op, const Inputs *inputs, Device *device, Prepared **prepared) {
  uint64_t short_key[SHORT_KEY_WORDS], *words = short_key;
  size_t count = 3 + (size_t)MAX(inputs->count, inputs->num_groups);
  SCOPED(mem_free_scoped) uint64_t *long_key = NULL;
  if (count > SHORT_KEY_WORDS) {
    TRY_ALLOC(long_key = NEW_ARRAY(uint64_t, count));
    words = long_key;
  }
  write_key(op, inputs, device, words);
  Str key = {(const char *)words, count * sizeof *words};
  mutex_lock(&op->context->mutex);
  *prepared = share_cached(op->context, key, &op->attrs);
  mutex_unlock(&op->context->mutex);
  if (LIKELY(*prepared)) return OK;

  SCOPED(prepared_release_scoped) Prepared *made = mem_zeroed(1, sizeof *made + key.size);
  TRY_ALLOC(made);
  made->refs = 1;
  made->device = device;
  made->key = (Str){memcpy(made + 1, key.data, key.size), key.size};
  TRY(prepare(made, op, inputs));
  return add_to_cache(op->context, made, prepared);
}
