// Parses and checks a ServerDef.
#include "cluster/spec.h"

#include <stdlib.h>

#include "base/number.h"
#include "base/system.h"

enum { MAX_PORT = 65535, REPORTED_MEMORY = 256 << 20 };

static void destroy_spec(Object *object) { arena_free(&((Spec *)object)->arena); }

static const ObjectType spec_type = {"cluster", sizeof(Spec), destroy_spec};

// gRPC would read anything else, such as "unix:1", as a scheme.
static bool is_host_and_port(Str address) {
  const char *colon = address.size ? memrchr(address.data, ':', address.size) : NULL;
  uint64_t port;
  if (!colon || colon == address.data ||
      !parse_digits(str_slice(address, (size_t)(colon - address.data) + 1, address.size), 10, &port))
    return false;
  Str host = str_slice(address, 0, (size_t)(colon - address.data));
  bool is_bracketed = str_starts_with(host, "[") && str_ends_with(host, "]");
  for (size_t i = 0; i < host.size; i++)
    if (!is_letter(host.data[i]) && !is_digit(host.data[i]) &&
        !memchr(".-_[]:", host.data[i], is_bracketed ? 6 : 3))
      return false;
  return port <= MAX_PORT && !str_starts_with(host, "unix");
}

static Status *add_task(Spec *spec, const PbJobDef *job, const PbTaskEntry *entry) {
  ClusterTask task = {
      arena_format(&spec->arena, "/job:%.*s/replica:0/task:%d", STR_ARGS(job->name), entry->key),
      arena_text(&spec->arena, entry->value.data, entry->value.size), job->name, entry->key};
  TRY_ALLOC(task.name && task.address);
  DeviceSpec parsed;
  REQUIRE(device_spec_parse(str_of(task.name), &parsed) && str_equal(parsed.job, job->name),
          "'%s' is not a valid task name", task.name);
  REQUIRE(is_host_and_port(entry->value), "Could not interpret \"%s\" as a host-port pair, for %s",
          task.address, task.name);
  REQUIRE(!spec_task(spec, job->name, entry->key), "The cluster names %s twice", task.name);
  spec->tasks[spec->count++] = task;
  return OK;
}

static Status *read_tasks(Spec *spec) {
  const PbClusterDef *cluster = spec->def.cluster ? spec->def.cluster : &(PbClusterDef){0};
  size_t total = 0;
  VEC_EACH (job, &cluster->job) total += job->tasks.count;
  TRY_ALLOC(spec->tasks = ARENA_NEW(&spec->arena, ClusterTask, total));
  VEC_EACH (job, &cluster->job)
    VEC_EACH (entry, &job->tasks) TRY(add_task(spec, job, entry));
  spec->self = spec_task(spec, spec->def.job_name, spec->def.task_index);
  REQUIRE_OR(INTERNAL, spec->self, "Task %d of job \"%.*s\" was not defined in the cluster",
             spec->def.task_index, STR_ARGS(spec->def.job_name));
  return OK;
}

Status *spec_parse(Str server_def, Spec **spec) {
  SCOPED(object_release_scoped) Spec *made = object_new(&spec_type);
  TRY_ALLOC(made);
  made->encoded = (Str){arena_copy(&made->arena, server_def.data, server_def.size), server_def.size};
  TRY_ALLOC(made->encoded.data);
  PbConfigProto config = {0};
  TRY(status_prefix(PB_DECODE(ServerDef, made->encoded, &made->arena, &made->def),
                    "Invalid tensorflow.ServerDef protocol buffer: "));
  REQUIRE_OR(NOT_FOUND, str_is(made->def.protocol, "grpc"),
             "No server factory registered for the protocol \"%.*s\": it must be \"grpc\"",
             STR_ARGS(made->def.protocol));
  TRY(config_parse(made->def.default_session_config, &made->config));
  TRY(PB_DECODE(ConfigProto, made->def.default_session_config, &made->arena, &config));
  if (config.experimental) made->experimental = *config.experimental;
  TRY(read_tasks(made));
  *spec = TAKE(made);
  return OK;
}

Status *spec_check_plain_text(const Spec *spec) {
  const char *insecure = getenv("TFC_INSECURE");
  if (insecure && text_equal(insecure, "1")) return OK;
  for (const ClusterTask *task = spec->tasks; task < spec->tasks + spec->count; task++) {
    Str host = {task->address, (size_t)(strrchr(task->address, ':') - task->address)};
    REQUIRE_OR(
        FAILED_PRECONDITION, host_is_loopback(host),
        "Whoever can reach %s could run any op there, and read and write files. Use TLS or, on a network "
        "that you trust, allow plain text with insecure=True, --insecure or TFC_INSECURE=1",
        task->address);
  }
  return OK;
}

const ClusterTask *spec_task(const Spec *spec, Str job, int index) {
  for (const ClusterTask *task = spec->tasks; task < spec->tasks + spec->count; task++)
    if (task->index == index && str_equal(task->job, job)) return task;
  return NULL;
}

const ClusterTask *spec_find(const Spec *spec, Str name) {
  DeviceSpec parsed;
  return device_spec_parse(name, &parsed) ? spec_task(spec, parsed.job, MAX(parsed.task, 0)) : NULL;
}

Status *spec_require(const Spec *spec, Str name, const ClusterTask **task) {
  *task = spec_find(spec, name);
  REQUIRE(*task, "Unable to find worker interface corresponding to task %.*s: it is not in the cluster",
          STR_ARGS(name));
  return OK;
}

Status *spec_relabel(const Spec *spec, const ClusterTask *task, Arena *arena, Str *server_def) {
  PbServerDef def = spec->def;
  def.job_name = task->job;
  def.task_index = task->index;
  def.port = 0;
  return PB_ENCODE_IN(ServerDef, &def, arena, server_def);
}

PbDeviceAttributes device_attributes(const Device *device) {
  return (PbDeviceAttributes){.name = str_of(device->name->text),
                              .device_type = str_of(device->name->type),
                              .memory_limit = REPORTED_MEMORY,
                              .incarnation = device->incarnation};
}

Status *list_devices(const DeviceSet *devices, Arena *arena, void *list) {
  int count = devices->count;
  PbDeviceAttributes *added = pb_list_extend(list, (size_t)count, sizeof *added, arena);
  TRY_ALLOC(added);
  for (int i = 0; i < count; i++) added[i] = device_attributes(devices->devices[i]);
  return OK;
}
