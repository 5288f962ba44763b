// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_TF_FILE_STATISTICS_H_
#define TENSORFLOW_C_TF_FILE_STATISTICS_H_

#include "tf_c_api/env.h"

#endif  // TENSORFLOW_C_TF_FILE_STATISTICS_H_
