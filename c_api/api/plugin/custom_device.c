// A client's custom device and its handles, and the calls of the parallel device.
#include "api/eager/eager.h"
#include "api/graph/graph.h"
#include "plugin/parallel_device.h"

typedef struct ClientDevice {
  CustomDevice device;
  TFE_CustomDevice functions;
  void *info;
} ClientDevice;

static ClientDevice *client_of(CustomDevice *device) { return (ClientDevice *)device; }

// The op as a client sees it. It borrows everything.
static TFE_Op client_op(const EagerOp *op, const Inputs *inputs) {
  return (TFE_Op){*op, .handles = (Handle **)inputs->handles, .groups = (int *)inputs->groups,
                  .count = inputs->count, .num_groups = inputs->num_groups};
}

static Status *execute(CustomDevice *device, const EagerOp *op, const Inputs *inputs, Handle **results,
                       int *count) {
  TFE_Op seen = client_op(op, inputs);
  TF_Status status = {0};
  int given = *count;
  for (int i = 0; i < *count; i++) results[i] = NULL;
  client_of(device)->functions.execute(&seen, &given, results, &status, client_of(device)->info);
  TRY(status_take(&status));
  bool is_whole = given >= 0 && given <= MAX(*count, 0);
  for (int i = 0; is_whole && i < given; i++) is_whole = results[i];
  if (is_whole) return *count = given, OK;
  for (int i = 0; i < MIN(*count, given); i++) handle_release(TAKE(results[i]));
  return fail(INTERNAL, "The custom device %s did not give the %d outputs that it claims for %s",
              device->name->text, given, op->def->name);
}

static Status *take_handle(const CustomDevice *device, Handle *given, TF_Status *status, Handle **handle) {
  TRY(status_take(status));
  REQUIRE_OR(INTERNAL, given, "The custom device %s gave neither a handle nor an error", device->name->text);
  *handle = given;
  return OK;
}

static Status *copy_in(CustomDevice *device, Handle *handle, Handle **copy) {
  const ClientDevice *client = client_of(device);
  TF_Status status = {0};
  return take_handle(device,
                     client->functions.copy_tensor_to_device(device->context, handle, &status, client->info),
                     &status, copy);
}

static Status *copy_out(CustomDevice *device, Handle *handle, const char *target, Handle **copy) {
  const ClientDevice *client = client_of(device);
  TF_Status status = {0};
  return take_handle(
      device,
      client->functions.copy_tensor_from_device(device->context, handle, target, &status, client->info),
      &status, copy);
}

static Status *pack(CustomDevice *device, Handle *const *handles, int count, Handle **packed) {
  const ClientDevice *client = client_of(device);
  REQUIRE_OR(UNIMPLEMENTED, client->functions.pack, "The custom device %s does not support packing",
             device->name->text);
  TF_Status status = {0};
  return take_handle(
      device, client->functions.pack(device->context, (Handle **)handles, count, &status, client->info),
      &status, packed);
}

static Status *choose(CustomDevice *device, const EagerOp *op, const Inputs *inputs, bool *pins) {
  if (!client_of(device)->functions.shall_pin_to_this_device) return OK;
  TFE_Op seen = client_op(op, inputs);
  SCOPED(status_clear) TF_Status status = {0};
  bool answer = client_of(device)->functions.shall_pin_to_this_device(&seen, &status);
  if (TF_GetCode(&status) == TF_UNIMPLEMENTED) return OK;
  *pins = answer;
  return status_take(&status);
}

static void close_device(CustomDevice *device) {
  const ClientDevice *client = client_of(device);
  if (client->functions.delete_device) client->functions.delete_device(client->info);
}

static const CustomDeviceType client_type = {.execute = execute,
                                             .copy_in = copy_in,
                                             .copy_out = copy_out,
                                             .pack = pack,
                                             .choose = choose,
                                             .close = close_device};

static Status *check_version(int version, const char *type) {
  REQUIRE(version == TFE_CUSTOM_DEVICE_VERSION, "The %s has version %d, but this library needs version %d",
          type, version, TFE_CUSTOM_DEVICE_VERSION);
  return OK;
}

static Status *copy_device(const Context *ctx, const char *device_name, const ClientDevice *given,
                           CustomDevice **copy) {
  const TFE_CustomDevice *functions = &given->functions;
  REQUIRE_GIVEN(ctx);
  REQUIRE_GIVEN(device_name);
  TRY(check_version(functions->version, "TFE_CustomDevice"));
  REQUIRE(functions->execute && functions->copy_tensor_to_device && functions->copy_tensor_from_device &&
              functions->delete_device,
          "A custom device needs execute, copy_tensor_to_device, copy_tensor_from_device and delete_device");
  TRY_ALLOC(*copy = mem_copy(given, sizeof *given));
  return OK;
}

void TFE_RegisterCustomDevice(TFE_Context *ctx, TFE_CustomDevice device, const char *device_name,
                              void *device_info, TF_Status *status) {
  ClientDevice given = {{&client_type}, device, device_info};
  CustomDevice *copy = NULL;
  if (report(status, copy_device(ctx, device_name, &given, &copy)))
    report(status, custom_device_add(ctx, device_name, copy));
  else
    close_device(&given.device);
}

bool TFE_IsCustomDevice(TFE_Context *ctx, const char *device_name) {
  return ctx && device_name && custom_device_find(ctx, device_name);
}

typedef struct ClientTensor {
  CustomTensor custom;
  TFE_CustomDeviceTensorHandle methods;
} ClientTensor;

static void destroy_tensor(Object *object) {
  const ClientTensor *tensor = (ClientTensor *)object;
  tensor->methods.deallocator(tensor->custom.data);
  custom_tensor_destroy(object);
}

static const ObjectType tensor_type = {"custom tensor", sizeof(ClientTensor), destroy_tensor};

static Status *await_shape(Elsewhere *elsewhere, Shape *shape) {
  const ClientTensor *tensor = (ClientTensor *)elsewhere;
  TF_Status status = {0};
  int rank = tensor->methods.num_dims(tensor->custom.data, &status);
  TRY(status_take(&status));
  if (rank < 0) return *shape = UNKNOWN_SHAPE, OK;
  TRY(shape_of_rank(shape, rank));
  for (int i = 0; i < rank; i++) {
    int64_t dim = tensor->methods.dim(tensor->custom.data, i, &status);
    TRY(status_take(&status));
    shape->dims[i] = MAX(dim, UNKNOWN);
  }
  return OK;
}

static Status *summarize(CustomTensor *custom, StrBuilder *text) {
  TF_Status status = {0};
  TF_Buffer *summary = ((ClientTensor *)custom)->methods.summarize(custom->data, &status);
  builder_add(text, buffer_str(summary));
  TF_DeleteBuffer(summary);
  return status_take(&status);
}

static Status *new_tensor(const Context *ctx, const char *device_name, DType dtype,
                          const TFE_CustomDeviceTensorHandle *methods, CustomDevice **device,
                          ClientTensor **tensor) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_GIVEN(device_name);
  TRY(check_version(methods->version, "TFE_CustomDeviceTensorHandle"));
  REQUIRE(methods->num_dims && methods->dim && methods->deallocator,
          "A custom device's handle needs num_dims, dim and deallocator");
  REQUIRE(dtype_is_valid(dtype), "%d is not a data type", (int)dtype);
  *device = custom_device_find(ctx, device_name);
  REQUIRE(*device && (*device)->type == &client_type, "%s unknown device.", device_name);
  TRY_ALLOC(*tensor = object_new(&tensor_type));
  return OK;
}

TFE_TensorHandle *TFE_NewCustomDeviceTensorHandle(TFE_Context *ctx, const char *device_name,
                                                  TF_DataType dtype, void *data,
                                                  TFE_CustomDeviceTensorHandle methods, TF_Status *status) {
  SCOPED(object_release_scoped) ClientTensor *tensor = NULL;
  CustomDevice *device = NULL;
  Handle *handle = NULL;
  if (!report(status, new_tensor(ctx, device_name, (DType)dtype, &methods, &device, &tensor))) {
    if (methods.deallocator) methods.deallocator(data);
    return NULL;
  }
  tensor->methods = methods;
  tensor->custom.data = data;
  tensor->custom.elsewhere.await_shape = await_shape;
  tensor->custom.summarize = methods.summarize ? summarize : NULL;
  report(status, custom_handle_new(device, (DType)dtype, &tensor->custom, &handle));
  return handle;
}

static Status *export_summary(Handle *handle, TF_Buffer **buffer) {
  REQUIRE(handle, "Invalid handle");
  SCOPED(builder_free) StrBuilder text = {0};
  TRY(handle_summarize(handle, &text));
  return buffer_export(&text, buffer);
}

TF_Buffer *TFC_TensorHandleSummary(TFE_TensorHandle *h, TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, export_summary(h, &buffer));
  return buffer;
}

void TFC_RegisterParallelDevice(TFE_Context *ctx, const char *device_name, const char *const *components,
                                int num_components, TF_Status *status) {
  if (context_is_given(ctx, status))
    report(status, parallel_device_add(ctx, device_name ? device_name : "", components, num_components));
}

static Status *pack_parallel(Context *ctx, const char *device_name, Handle *const *handles, int count,
                             Handle **packed) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_GIVEN(device_name);
  REQUIRE_ARRAY(handles, count);
  for (int i = 0; i < count; i++) REQUIRE(handles[i], "Invalid handle");
  return parallel_pack(ctx, device_name, handles, count, packed);
}

TFE_TensorHandle *TFC_ParallelPack(TFE_Context *ctx, const char *device_name,
                                   TFE_TensorHandle *const *handles, int num_handles, TF_Status *status) {
  Handle *packed = NULL;
  report(status, pack_parallel(ctx, device_name, handles, num_handles, &packed));
  return packed;
}

void TFC_ParallelUnpack(TFE_TensorHandle *h, TFE_TensorHandle **handles, int num_handles, TF_Status *status) {
  report(status,
         h && handles ? parallel_unpack(h, handles, num_handles) : fail(INVALID_ARGUMENT, "Invalid handle"));
}
