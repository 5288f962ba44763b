// The step of an eager context (TFE_ContextStartStep), to which tensor arrays and stacks belong.
#pragma once

#include "core/device/device.h"

typedef struct DeviceStep {
  Resource resource;
  atomic_bool has_ended;
} DeviceStep;

// Gives a new reference to the device's current step, which begins when it is first asked for.
MUST_USE Status *device_step(Device *device, DeviceStep **step);
