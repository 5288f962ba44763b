// TensorFlow's C API, as pytfc implements it. Valid as C11 and as C++.
//
// Unless a comment says otherwise, a call only borrows its arguments, deleting NULL does nothing, and objects
// may be deleted in any order. A mistake gives an error status, NULL or -1, and changes nothing.
#ifndef TF_C_API_H_
#define TF_C_API_H_

#include "tf_c_api/buffer.h"
#include "tf_c_api/checkpoint.h"
#include "tf_c_api/cluster.h"
#include "tf_c_api/datatype.h"
#include "tf_c_api/eager.h"
#include "tf_c_api/env.h"
#include "tf_c_api/extensions.h"
#include "tf_c_api/function.h"
#include "tf_c_api/gradients.h"
#include "tf_c_api/graph.h"
#include "tf_c_api/graph_attrs.h"
#include "tf_c_api/graph_builder.h"
#include "tf_c_api/graph_import.h"
#include "tf_c_api/monitoring.h"
#include "tf_c_api/plugin_devices.h"
#include "tf_c_api/plugin_entry_inline.h"
#include "tf_c_api/plugin_files.h"
#include "tf_c_api/plugin_kernels.h"
#include "tf_c_api/plugin_library.h"
#include "tf_c_api/plugin_ops.h"
#include "tf_c_api/plugin_passes.h"
#include "tf_c_api/registry.h"
#include "tf_c_api/session.h"
#include "tf_c_api/status.h"
#include "tf_c_api/switches.h"
#include "tf_c_api/tensor.h"
#include "tf_c_api/tstring.h"
#include "tf_c_api/tstring_inline.h"
#include "tf_c_api/unified.h"

#endif  // TF_C_API_H_
