#include "ops/nn/bridge.h"

static void *lend_scratch(const Host *host, int64_t count, size_t size) {
  return op_scratch(((const OpHost *)host)->ctx, count, size);
}

static void set_form_key(FormKey *form, const WeightsKey *key, int64_t first) {
  _Static_assert(sizeof form->parameters == sizeof key->parameters, "the keys are alike");
  form->kind = key->kind;
  memcpy(form->parameters, key->parameters, sizeof form->parameters);
  form->first = first;
}

static const float *read_tensor(const Host *host) { return ((const OpHost *)host)->tensor->data; }

// Threads that meet a constant at once each make the form, and all but one then drop theirs.
static const void *keep_with_tensor(const Host *host, const WeightsKey *key, size_t size, FillFunction fill,
                                    void *context) {
  const Tensor *tensor = ((const OpHost *)host)->tensor;
  FormKey wanted;
  set_form_key(&wanted, key, (char *)tensor->data - tensor->buffer->data);
  const TensorForm *found = forms_find(&tensor->buffer->forms, &wanted);
  if (found) return found->data;
  if (key->is_optional && !forms_allow_optional(size)) return NULL;
  TensorForm *made = form_new(&wanted, size, key->is_optional);
  if (!made) return NULL;
  fill(context, tensor->data, made->data);
  return forms_add(&tensor->buffer->forms, made)->data;
}

OpHost op_host(OpContext *ctx, const Tensor *weights) {
  bool keeps = weights && buffer_has(weights->buffer, BUFFER_CONSTANT);
  return (OpHost){.host = {.threads = ctx->run->threads,
                           .scratch = lend_scratch,
                           .read = read_tensor,
                           .keep = keeps ? keep_with_tensor : NULL},
                  .ctx = ctx,
                  .tensor = weights};
}

static bool note_failure(WeightHost *owner, Status *status) {
  if (!status) return false;
  status_free(owner->failure);
  owner->failure = status;
  return true;
}

static const float *read_weight(const Host *host) {
  WeightHost *owner = (WeightHost *)host;
  if (!owner->plain.data && note_failure(owner, weight_read(owner->weight, host->threads, &owner->plain)))
    return NULL;
  return tensor_at(&owner->plain, owner->first);
}

static const void *keep_with_weight(const Host *host, const WeightsKey *key, size_t size, FillFunction fill,
                                    void *context) {
  WeightHost *owner = (WeightHost *)host;
  FormKey wanted;
  set_form_key(&wanted, key, owner->first);
  bool is_whole = !owner->first && key->count == shape_count(&owner->weight->shape);
  FormMaker maker = {.size = size,
                     .fill = fill,
                     .context = context,
                     .unpack = is_whole ? key->unpack : NULL,
                     .consume = key->consume,
                     .is_optional = key->is_optional};
  if (key->is_optional && !forms_find(&owner->weight->forms, &wanted) && !forms_allow_optional(size))
    return NULL;
  const void *form;
  return note_failure(owner, weight_form(owner->weight, &wanted, &maker, host->threads, &form)) ? NULL : form;
}

WeightHost weight_host(OpContext *ctx, Weight *weight, int64_t first) {
  WeightHost host = {.op = op_host(ctx, NULL), .weight = weight, .first = first};
  host.op.host.read = read_weight;
  host.op.host.keep = keep_with_weight;
  return host;
}

Scalar scalar_of(DType dtype) {
  if (dtype == DT_FLOAT || dtype == DT_COMPLEX64) return SCALAR_FLOAT;
  if (dtype == DT_DOUBLE || dtype == DT_COMPLEX128) return SCALAR_DOUBLE;
  return SCALAR_INT8 + __builtin_ctz((unsigned)dtype_size(dtype));
}
