// Session options, and device lists.
#include "api/graph/session.h"
#include "proto/schema.h"

enum { FULL_TRACE = 3, JIT_ON = 1, REPORTED_CPU_MEMORY = 256 << 20 };

TF_SessionOptions *TF_NewSessionOptions(void) { return NEW(TF_SessionOptions); }

void TF_DeleteSessionOptions(TF_SessionOptions *options) {
  if (!options) return;
  mem_free(options->target);
  confinement_free(&options->confinement);
  mem_free(options);
}

void TF_SetTarget(TF_SessionOptions *options, const char *target) {
  if (!options) return;
  mem_free(options->target);
  options->target = target && *target ? mem_strdup(target) : NULL;
}

Status *config_from_client(Config *config, const void *proto, size_t length) {
  REQUIRE(config, "options is NULL");
  REQUIRE(proto || !length, "proto is NULL");
  return config_parse((Str){proto ? proto : "", length}, config);
}

void TF_SetConfig(TF_SessionOptions *options, const void *proto, size_t proto_len, TF_Status *status) {
  report(status, config_from_client(options ? &options->config : NULL, proto, proto_len));
}

void TFC_SessionOptionsSetThreads(TF_SessionOptions *options, int threads) {
  if (options) options->config.threads = threads;
}

void TFC_SessionOptionsSetTimeout(TF_SessionOptions *options, int64_t milliseconds) {
  if (options) options->config.timeout_ms = milliseconds;
}

void TFC_SessionOptionsSetCpuDevices(TF_SessionOptions *options, int count) {
  if (options) options->config.cpu_devices = count;
}

Status *precision_from_client(Config *config, const char *precision) {
  REQUIRE(config, "options is NULL");
  REQUIRE_GIVEN(precision);
  return precision_parse(precision, &config->precision);
}

void TFC_SessionOptionsSetPrecision(TF_SessionOptions *options, const char *precision, TF_Status *status) {
  report(status, precision_from_client(options ? &options->config : NULL, precision));
}

const char *TFC_SessionPrecision(TF_Session *session) {
  return session ? precision_name(session_runtime((Session *)session)->config.precision) : NULL;
}

void TFC_SessionOptionsSetLenient(TF_SessionOptions *options) {
  if (!options) return;
  options->config.soft_placement = true;
  options->is_lenient = true;
}

void TFC_SessionOptionsConfine(TF_SessionOptions *options, const char *folder, TF_Status *status) {
  report(status, options ? confinement_set(&options->confinement, folder)
                         : fail(INVALID_ARGUMENT, "options is NULL"));
}

static Status *limit_files(TF_SessionOptions *options, const char *const *folders, int count) {
  REQUIRE_GIVEN(options);
  Confinement *confinement = &options->confinement;
  REQUIRE_OR(FAILED_PRECONDITION, !confinement->is_on || confinement->is_relaxed,
             "These options are in confined mode, which takes no grants");
  confinement->is_on = true;
  confinement->is_relaxed = true;
  REQUIRE(count >= 0 && (folders || !count), "folders cannot hold %d names", count);
  for (int i = 0; i < count; i++) {
    REQUIRE(folders[i], "Folder %d is NULL", i);
    TRY(confinement_grant(confinement, folders[i]));
  }
  return OK;
}

void TFC_SessionOptionsLimitFiles(TF_SessionOptions *options, const char *const *folders, int count,
                                  TF_Status *status) {
  report(status, limit_files(options, folders, count));
}

static TF_Buffer *export_message(const PbType *type, const void *message) {
  SCOPED(builder_free) StrBuilder bytes = {0};
  TF_Buffer *buffer = NULL;
  pb_encode(type, message, &bytes);
  status_free(buffer_export(&bytes, &buffer));
  return buffer;
}

TF_Buffer *TF_CreateConfig(unsigned char enable_xla_compilation, unsigned char gpu_memory_allow_growth,
                           unsigned int num_cpu_devices) {
  PbDeviceCountEntry cpus = {.key = str_of("CPU"), .value = (int32_t)num_cpu_devices, .has_value = true};
  PbOptimizerOptions optimizer = {.global_jit_level = enable_xla_compilation ? JIT_ON : -1};
  PbConfigProto config = {.device_count = {&cpus, 1},
                          .gpu_options = &(PbGPUOptions){.allow_growth = gpu_memory_allow_growth},
                          .graph_options = &(PbGraphOptions){.optimizer_options = &optimizer}};
  return export_message(pb_ConfigProto(), &config);
}

TF_Buffer *TF_CreateRunOptions(unsigned char enable_full_trace) {
  return export_message(pb_RunOptions(), &(PbRunOptions){.trace_level = enable_full_trace ? FULL_TRACE : 0});
}

typedef struct ListedDevice {
  const DeviceName *name;
  uint64_t incarnation;
} ListedDevice;

struct TF_DeviceList {
  int count;
  ListedDevice devices[];
};

Status *device_list_export(const DeviceSet *devices, TF_DeviceList **list) {
  int count = devices->count;
  TRY_ALLOC(*list = mem_alloc(sizeof **list + (size_t)count * sizeof(ListedDevice)));
  (*list)->count = count;
  for (int i = 0; i < count; i++)
    (*list)->devices[i] = (ListedDevice){devices->devices[i]->name, devices->devices[i]->incarnation};
  return OK;
}

void TF_DeleteDeviceList(TF_DeviceList *list) { mem_free(list); }
int TF_DeviceListCount(const TF_DeviceList *list) { return list ? list->count : 0; }

static bool is_listed(const TF_DeviceList *list, int index, TF_Status *status) {
  bool listed = index >= 0 && index < TF_DeviceListCount(list);
  return report(status,
                listed ? OK : fail(INVALID_ARGUMENT, "index out of bounds: there is no device %d", index));
}

const char *TF_DeviceListName(const TF_DeviceList *list, int index, TF_Status *status) {
  return is_listed(list, index, status) ? list->devices[index].name->text : NULL;
}

const char *TF_DeviceListType(const TF_DeviceList *list, int index, TF_Status *status) {
  return is_listed(list, index, status) ? list->devices[index].name->type : NULL;
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList *list, int index, TF_Status *status) {
  return is_listed(list, index, status) ? REPORTED_CPU_MEMORY : -1;
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList *list, int index, TF_Status *status) {
  return is_listed(list, index, status) ? list->devices[index].incarnation : 0;
}
