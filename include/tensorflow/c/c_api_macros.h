// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#include "tf_c_api/macros.h"

#endif  // TENSORFLOW_C_C_API_MACROS_H_
