// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_EAGER_C_API_H_
#define TENSORFLOW_C_EAGER_C_API_H_

#include "tensorflow/c/c_api.h"
#include "tf_c_api/eager.h"

#endif  // TENSORFLOW_C_EAGER_C_API_H_
