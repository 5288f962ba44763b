// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"
#include "tf_c_api/monitoring.h"
#include "tf_c_api/plugin_devices.h"
#include "tf_c_api/switches.h"

#endif  // TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
