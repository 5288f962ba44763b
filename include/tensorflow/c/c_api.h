// TensorFlow's path and guard for these declarations.
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_tstring.h"
#include "tf_c_api/cluster.h"
#include "tf_c_api/env.h"
#include "tf_c_api/function.h"
#include "tf_c_api/graph_attrs.h"
#include "tf_c_api/graph_builder.h"
#include "tf_c_api/graph_import.h"
#include "tf_c_api/plugin_library.h"
#include "tf_c_api/registry.h"
#include "tf_c_api/session.h"

#endif  // TENSORFLOW_C_C_API_H_
