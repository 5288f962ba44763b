// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_OPS_H_
#define TENSORFLOW_C_OPS_H_

#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tf_c_api/plugin_ops.h"

#endif  // TENSORFLOW_C_OPS_H_
