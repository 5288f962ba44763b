// Eager execution: contexts, tensor handles and ops.
#ifndef TF_C_API_EAGER_H_
#define TF_C_API_EAGER_H_

#include "tf_c_api/eager_context.h"
#include "tf_c_api/eager_handle.h"
#include "tf_c_api/eager_op.h"

#endif  // TF_C_API_EAGER_H_
