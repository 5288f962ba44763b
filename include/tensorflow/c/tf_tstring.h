// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/core/platform/ctstring.h"

#endif  // TENSORFLOW_C_TF_TSTRING_H_
