// A client that knows only TensorFlow's own headers. It prints the library's version, and then results that
// must be the same on any implementation. Usage: stock_client DIGITS_MODEL
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/core/platform/ctstring.h"

namespace {

template <typename T>
std::unique_ptr<T, void (*)(T *)> Own(T *object, void (*deleter)(T *)) {
  return {object, deleter};
}

// A status for one call, which must succeed.
class Checked {
 public:
  ~Checked() {
    if (TF_GetCode(status_.get()) == TF_OK) return;
    std::fprintf(stderr, "%s\n", TF_Message(status_.get()));
    std::exit(1);
  }
  operator TF_Status *() const { return status_.get(); }

 private:
  std::unique_ptr<TF_Status, void (*)(TF_Status *)> status_ = Own(TF_NewStatus(), TF_DeleteStatus);
};

auto Floats(const std::vector<int64_t> &dims, const std::vector<float> &values) {
  auto tensor =
      Own(TF_AllocateTensor(TF_FLOAT, dims.data(), dims.size(), values.size() * 4), TF_DeleteTensor);
  std::copy(values.begin(), values.end(), static_cast<float *>(TF_TensorData(tensor.get())));
  return tensor;
}

void PrintAndDelete(const char *label, TF_Tensor *tensor) {
  std::printf("%s:", label);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++)
    std::printf(" %.3f", static_cast<const float *>(TF_TensorData(tensor))[i]);
  std::printf("\n");
  TF_DeleteTensor(tensor);
}

TF_Output AddNode(TF_Graph *graph, const char *type, const std::vector<TF_Output> &inputs) {
  TF_OperationDescription *description = TF_NewOperation(graph, type, type);
  for (TF_Output input : inputs) TF_AddInput(description, input);
  if (inputs.empty()) TF_SetAttrType(description, "dtype", TF_FLOAT);
  return {TF_FinishOperation(description, Checked()), 0};
}

TF_Tensor *Run(TF_Session *session, TF_Output input, TF_Tensor *value, TF_Output output) {
  TF_Tensor *result = nullptr;
  TF_SessionRun(session, nullptr, &input, &value, 1, &output, &result, 1, nullptr, 0, nullptr, Checked());
  return result;
}

TF_Tensor *Execute(TFE_Context *context, const char *name, TF_Tensor *input, TF_Status *status) {
  auto op = Own(TFE_NewOp(context, name, Checked()), TFE_DeleteOp);
  auto handle = Own(TFE_NewTensorHandle(input, Checked()), TFE_DeleteTensorHandle);
  TFE_OpAddInput(op.get(), handle.get(), Checked());
  TFE_TensorHandle *result = nullptr;
  int count = 1;
  TFE_Execute(op.get(), &result, &count, status);
  if (TF_GetCode(status) != TF_OK) return nullptr;
  return TFE_TensorHandleResolve(Own(result, TFE_DeleteTensorHandle).get(), Checked());
}

void UseGraphAndFunction(TF_SessionOptions *options, TFE_Context *context) {
  auto graph = Own(TF_NewGraph(), TF_DeleteGraph);
  TF_Output x = AddNode(graph.get(), "Placeholder", {});
  TF_Output y = AddNode(graph.get(), "Sqrt", {AddNode(graph.get(), "MatMul", {x, x})});
  auto matrix = Floats({2, 2}, {1, 2, 3, 4});
  TF_Session *session = TF_NewSession(graph.get(), options, Checked());
  std::thread([&] { PrintAndDelete("graph", Run(session, x, matrix.get(), y)); }).join();
  TF_DeleteSession(session, Checked());

  auto function = Own(
      TF_GraphToFunction(graph.get(), "Root", 0, -1, nullptr, 1, &x, 1, &y, nullptr, nullptr, "", Checked()),
      TF_DeleteFunction);
  TFE_ContextAddFunction(context, function.get(), Checked());
  PrintAndDelete("function", Execute(context, "Root", matrix.get(), Checked()));
  auto status = Own(TF_NewStatus(), TF_DeleteStatus);
  Execute(context, "Root", Floats({1, 2}, {1, 2}).get(), status.get());
  std::printf("mistake: %d\n", TF_GetCode(status.get()));
}

// Stock's inline string functions are compiled into this program.
void UseStrings(TFE_Context *context) {
  TF_TString cell;
  std::string text = "Longer than the twenty-two bytes that fit in a cell";
  TF_TString_Init(&cell);
  TF_TString_Copy(&cell, text.data(), text.size());
  auto input = Own(TF_NewTensor(
                       TF_STRING, nullptr, 0, &cell, sizeof cell, [](void *, size_t, void *) {}, nullptr),
                   TF_DeleteTensor);
  auto output = Own(Execute(context, "Identity", input.get(), Checked()), TF_DeleteTensor);
  const auto *result = static_cast<const TF_TString *>(TF_TensorData(output.get()));
  std::printf("string: %.*s\n", static_cast<int>(TF_TString_GetSize(result)),
              TF_TString_GetDataPointer(result));
  TF_TString_Dealloc(&cell);
}

void UseModel(TF_SessionOptions *options, const char *path) {
  auto graph = Own(TF_NewGraph(), TF_DeleteGraph);
  const char *tag = "serve";
  TF_Session *session =
      TF_LoadSessionFromSavedModel(options, nullptr, path, &tag, 1, graph.get(), nullptr, Checked());
  TF_Output image = {TF_GraphOperationByName(graph.get(), "serving_default_image"), 0};
  TF_Output scores = {TF_GraphOperationByName(graph.get(), "StatefulPartitionedCall"), 0};
  std::printf("rank: %d\n", TF_GraphGetTensorNumDims(graph.get(), scores, Checked()));
  std::vector<float> stroke(256);
  for (int row = 2; row < 14; row++) stroke[row * 16 + 7] = stroke[row * 16 + 8] = 255;
  PrintAndDelete("model", Run(session, image, Floats({1, 16, 16, 1}, stroke).get(), scores));
  TF_DeleteSession(session, Checked());
}

}  // namespace

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  std::printf("%s\n", TF_Version());
  auto options = Own(TF_NewSessionOptions(), TF_DeleteSessionOptions);
  auto context_options = Own(TFE_NewContextOptions(), TFE_DeleteContextOptions);
  auto context = Own(TFE_NewContext(context_options.get(), Checked()), TFE_DeleteContext);
  UseGraphAndFunction(options.get(), context.get());
  UseStrings(context.get());
  UseModel(options.get(), argv[1]);
}
