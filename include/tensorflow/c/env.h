// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_ENV_H_
#define TENSORFLOW_C_ENV_H_

#include "tensorflow/c/tf_file_statistics.h"
#include "tensorflow/c/tf_status.h"

#endif  // TENSORFLOW_C_ENV_H_
