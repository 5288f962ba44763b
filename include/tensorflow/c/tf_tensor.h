// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tf_c_api/tensor.h"

#endif  // TENSORFLOW_C_TF_TENSOR_H_
