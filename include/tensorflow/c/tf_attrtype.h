// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_TF_ATTRTYPE_H_
#define TENSORFLOW_C_TF_ATTRTYPE_H_

#include "tf_c_api/datatype.h"

#endif  // TENSORFLOW_C_TF_ATTRTYPE_H_
