// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_TF_STATUS_H_
#define TENSORFLOW_C_TF_STATUS_H_

#include "tensorflow/c/c_api_macros.h"
#include "tf_c_api/status.h"

#endif  // TENSORFLOW_C_TF_STATUS_H_
