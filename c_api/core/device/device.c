#include "core/device/device.h"

#include <limits.h>

#include "base/memory.h"

enum { MAX_DEVICES = 1024 };

static bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Both also accept "*", which leaves the part absent.
static bool take_number(Str *rest, int *number) {
  if (str_consume(rest, "*")) return true;
  int64_t value = 0;
  size_t length = 0;
  for (; length < rest->size && is_digit(rest->data[length]) && value <= INT_MAX; length++)
    value = value * 10 + (rest->data[length] - '0');
  *rest = str_slice(*rest, length, rest->size);
  *number = (int)value;
  return length > 0 && value <= INT_MAX;
}

static bool take_word(Str *rest, Str *word) {
  if (str_consume(rest, "*")) return true;
  size_t length = 0;
  for (; length < rest->size; length++) {
    char c = rest->data[length];
    if (!is_letter(c) && !(length && (is_digit(c) || c == '_'))) break;
  }
  *word = str_slice(*rest, 0, length);
  *rest = str_slice(*rest, length, rest->size);
  return length > 0;
}

static bool take_part(Str *rest, DeviceSpec *spec) {
  if (str_consume(rest, "/job:")) return take_word(rest, &spec->job);
  if (str_consume(rest, "/replica:")) return take_number(rest, &spec->replica);
  if (str_consume(rest, "/task:")) return take_number(rest, &spec->task);
  if (str_consume(rest, "/device:"))
    return take_word(rest, &spec->type) && (!str_consume(rest, ":") || take_number(rest, &spec->index));
  if (str_consume(rest, "/cpu:") || str_consume(rest, "/CPU:"))
    spec->type = str_of("CPU");
  else if (str_consume(rest, "/gpu:") || str_consume(rest, "/GPU:"))
    spec->type = str_of("GPU");
  else
    return false;
  return take_number(rest, &spec->index);
}

bool device_spec_parse(Str name, DeviceSpec *spec) {
  *spec = (DeviceSpec){.replica = -1, .task = -1, .index = -1};
  if (str_is(name, "/")) return true;
  while (name.size)
    if (!take_part(&name, spec)) return false;
  return true;
}

bool device_spec_matches(const DeviceSpec *spec, const DeviceSpec *full) {
  return (!spec->job.size || str_equal(spec->job, full->job)) &&
         (!spec->type.size || str_equal(spec->type, full->type)) &&
         (spec->replica < 0 || spec->replica == full->replica) &&
         (spec->task < 0 || spec->task == full->task) && (spec->index < 0 || spec->index == full->index);
}

void device_spec_format(const DeviceSpec *spec, StrBuilder *text) {
  if (spec->job.size) builder_format(text, "/job:%.*s", STR_ARGS(spec->job));
  if (spec->replica >= 0) builder_format(text, "/replica:%d", spec->replica);
  if (spec->task >= 0) builder_format(text, "/task:%d", spec->task);
  if (!spec->type.size) return;
  builder_format(text, "/device:%.*s:", STR_ARGS(spec->type));
  if (spec->index >= 0)
    builder_format(text, "%d", spec->index);
  else
    builder_add_char(text, '*');
}

Status *device_name_intern(Str name, const DeviceName **interned) {
  static Mutex mutex;
  static Map names;
  LOCK(&mutex);
  *interned = map_get(&names, name);
  if (*interned) return OK;
  SCOPED(mem_free_scoped) DeviceName *made = mem_zeroed(1, sizeof *made + 2 * (name.size + 1));
  TRY_ALLOC(made);
  char *text = (char *)(made + 1), *type = text + name.size + 1;
  if (name.size) memcpy(text, name.data, name.size);
  REQUIRE(device_spec_parse((Str){text, name.size}, &made->spec), "Malformed device specification '%s'",
          text);
  if (made->spec.type.size) memcpy(type, made->spec.type.data, made->spec.type.size);
  made->text = text;
  made->type = type;
  TRY_ALLOC(map_put(&names, (Str){text, name.size}, made));
  *interned = TAKE(made);
  return OK;
}

// A resource's container and name share one allocation, which is also its key.
static Str resource_key(const Resource *resource) {
  return (Str){resource->container, (size_t)(resource->name - resource->container) + strlen(resource->name)};
}

void resource_destroy(Object *object) { mem_free(((Resource *)object)->container); }

Status *device_resource(Device *device, Str container, Str name, const ObjectType *type, ResourceInit init,
                        void *context, void *resource_pointer) {
  bool named = name.size && !str_is(name, ANONYMOUS_RESOURCE);
  SCOPED(builder_free) StrBuilder key = {0};
  builder_format(&key, "%.*s", STR_ARGS(container.size ? container : str_of("localhost")));
  builder_add_char(&key, '\0');
  size_t name_offset = key.size;
  builder_format(&key, "%.*s", STR_ARGS(named ? name : str_of("_AnonymousResource")));
  TRY_ALLOC(!key.failed);

  LOCK(&device->mutex);
  SCOPED(object_release_scoped)
  Resource *resource = named ? object_share(map_get(&device->resources, builder_str(&key))) : NULL;
  if (!resource) {
    TRY_ALLOC(resource = object_new(type));
    resource->device = device->name;
    resource->container = TAKE(key.data);
    resource->name = resource->container + name_offset;
    if (init) TRY(init(resource, context));
    if (named) {
      TRY_ALLOC(map_put(&device->resources, resource_key(resource), resource));
      object_share(resource);
    }
  }
  REQUIRE(resource->object.type == type, "The resource '%s' is a %s, not a %s", resource->name,
          resource->object.type->name, type->name);
  *(Resource **)resource_pointer = TAKE(resource);
  return OK;
}

static bool release_if_in(void *value, const void *container) {
  bool is_in = !container || text_equal(((Resource *)value)->container, container);
  if (is_in) object_release(value);
  return is_in;
}

void device_drop_resources(Device *device, const char *container) {
  LOCK(&device->mutex);
  map_remove_if(&device->resources, release_if_in, container);
}

void device_forget(Device *device, const Resource *resource) {
  LOCK(&device->mutex);
  if (map_get(&device->resources, resource_key(resource)) == resource)
    object_release(map_remove(&device->resources, resource_key(resource)));
}

Status *device_set_add(DeviceSet *set, Str name, uint64_t incarnation) {
  REQUIRE(set->count < MAX_DEVICES, "A task has more devices than the limit of %d", MAX_DEVICES);
  // The array never moves, so a device can be added while others are in use.
  if (!set->devices) TRY_ALLOC(set->devices = NEW_ARRAY(Device *, MAX_DEVICES));
  SCOPED(mem_free_scoped) Device *device = NEW(Device);
  TRY_ALLOC(device);
  TRY(device_name_intern(name, &device->name));
  device->incarnation = incarnation;
  set->devices[set->count] = TAKE(device);
  set->count++;
  return OK;
}

static Status *cpu_name(const char *task, int index, const DeviceName **name) {
  SCOPED(builder_free) StrBuilder text = {0};
  builder_format(&text, "%s/device:CPU:%d", task, index);
  TRY_ALLOC(!text.failed);
  return device_name_intern(builder_str(&text), name);
}

Status *device_set_grow(DeviceSet *set, const char *task, int count) {
  REQUIRE(count <= MAX_DEVICES, "%d devices are past the limit of %d", count, MAX_DEVICES);
  while (set->count < count) {
    const DeviceName *name = NULL;
    TRY(cpu_name(task, set->count, &name));
    TRY(device_set_add(set, str_of(name->text), random_seed() | 1));
  }
  return OK;
}

Status *device_set_rename(DeviceSet *set, const char *task) {
  for (int i = 0; i < set->count; i++) TRY(cpu_name(task, i, &set->devices[i]->name));
  return OK;
}

void device_set_borrow(DeviceSet *set, const DeviceSet *other) {
  device_set_free(set);
  *set = (DeviceSet){other->devices, other->count, .is_borrowed = true};
}

Device *device_set_find(const DeviceSet *set, const DeviceSpec *spec) {
  DeviceSpec wanted = *spec;
  if (str_is(spec->job, "localhost") && spec->task <= 0)
    wanted = (DeviceSpec){
        .job = {0}, .type = spec->type, .replica = spec->replica, .task = -1, .index = spec->index};
  for (int i = 0; i < set->count; i++)
    if (device_spec_matches(&wanted, &set->devices[i]->name->spec)) return set->devices[i];
  return NULL;
}

void device_set_free(DeviceSet *set) {
  if (set->is_borrowed) *set = (DeviceSet){0};
  for (int i = 0; i < set->count; i++) {
    device_drop_resources(set->devices[i], NULL);
    map_free(&set->devices[i]->resources);
    mem_free(set->devices[i]);
  }
  mem_free(set->devices);
  *set = (DeviceSet){0};
}
