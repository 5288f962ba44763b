// The entry points of libFuzzer. Run the program through run.py, which gives it a folder of its own.
//
//   fuzzer --target=NAME [libFuzzer's options] CORPUS
//   fuzzer --target=NAME --from-text | --to-text      Converts standard input, for a target of messages.
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "ops/registry.h"

static const Target targets[] = {
    {"wire", fuzz_wire},
    {"text", fuzz_text},
    {"op_spec", fuzz_op_spec},
    {"checkpoint", fuzz_checkpoint},
    {"checkpoint_v1", fuzz_checkpoint_v1},
    {"example", fuzz_decoder},
    {"wav", fuzz_decoder},
    {"bmp", fuzz_decoder},
    {"image", fuzz_decoder},
    {"variant", fuzz_decoder},
    {"records", fuzz_records},
    {"graph", fuzz_graph, pb_GraphDef},
    {"kernels", fuzz_kernels, pb_GraphDef},
    {"stablehlo", fuzz_stablehlo},
    {"saved_model", fuzz_saved_model, saved_model_with_objects},
    {"cluster", fuzz_cluster, cluster_conversation},
};

const Target *target;

void expectation_failed(const char *condition, const char *file, int line) {
  fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
  abort();
}

bool unless_out_of_memory(Status *status) {
  if (status && status->code != RESOURCE_EXHAUSTED) expectation_failed(status->message, __FILE__, __LINE__);
  return succeeded(status);
}

static Status *convert(bool to_text) {
  SCOPED(builder_free) StrBuilder input = {0};
  SCOPED(builder_free) StrBuilder output = {0};
  REQUIRE(target->message, "This target's inputs are not messages");
  for (int c; (c = getchar()) != EOF;) builder_add_char(&input, (char)c);
  TRY(to_text ? pb_to_text(target->message(), builder_str(&input), false, &output)
              : pb_from_text(target->message(), builder_str(&input), &output));
  fwrite(builder_text(&output), 1, output.size, stdout);
  return OK;
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  for (int i = 1; i < *count; i++) {
    Str argument = str_of((*arguments)[i]);
    if (str_consume(&argument, "--target="))
      for (size_t t = 0; t < COUNT_OF(targets); t++)
        if (str_is(argument, targets[t].name)) target = &targets[t];
    if (target && (str_is(argument, "--to-text") || str_is(argument, "--from-text")))
      exit(!unless_out_of_memory(convert(str_is(argument, "--to-text"))));
  }
  EXPECT(target && succeeded(install_builtin_kernels()));
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  budget_begin();
  target->run((Str){(const char *)data, size});
  budget_end();
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  enum { ONE_BLIND_IN = 16 };
  SCOPED(builder_free) StrBuilder changed = {0};
  if (target->message && seed % ONE_BLIND_IN)
    mutate_message(target->message(), (Str){(const char *)data, size}, seed, &changed);
  if (!changed.size || changed.size > max_size) return LLVMFuzzerMutate(data, size, max_size);
  memcpy(data, changed.data, changed.size);
  return changed.size;
}
