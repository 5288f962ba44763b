// The release, and the version of TensorFlow whose API it implements.
#include "tf_c_api.h"

const char *TF_Version(void) { return "2.21.0+pytfc." TFC_VERSION; }
const char *TFC_Version(void) { return TFC_VERSION; }
