// A device keeps its current step among its resources.
#include "core/device/step.h"

static const ObjectType step_type = {.name = "step", .size = sizeof(DeviceStep), .destroy = resource_destroy};

Status *device_step(Device *device, DeviceStep **step) {
  return device_resource(device, str_of("__per_step"), str_of("current"), &step_type, NULL, NULL, step);
}
