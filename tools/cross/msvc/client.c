// A program for Microsoft's ABI that needs no C runtime. It exits with 0 if its calls reach the DLL.
#include <tensorflow/c/c_api.h>
#include <tensorflow/c/eager/c_api.h>
#include <tf_c_api.h>

TFC_BEGIN_DECLS
int start(void);
TFC_END_DECLS

int start(void) {
  TF_Buffer *buffer = TF_NewBufferFromString("abc", 3);
  TF_Buffer copy = TF_GetBuffer(buffer);  // Compilers must agree on how a struct is returned.
  int differs = copy.length != 3 || ((const char *)copy.data)[2] != 'c';
  TF_DeleteBuffer(buffer);
  return differs;
}
