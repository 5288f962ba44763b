// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_TF_DATATYPE_H_
#define TENSORFLOW_C_TF_DATATYPE_H_

#include "tensorflow/c/c_api_macros.h"
#include "tf_c_api/datatype.h"

#endif  // TENSORFLOW_C_TF_DATATYPE_H_
