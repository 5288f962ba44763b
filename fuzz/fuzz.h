// What the fuzzer's targets share.
#pragma once

#include "api/graph/graph.h"
#include "proto/schema.h"

typedef struct Target {
  const char *name;
  void (*run)(Str input);
  const PbType *(*message)(void);  // If inputs are such messages, they are mutated field by field.
} Target;

void fuzz_wire(Str input);
void fuzz_text(Str input);
void fuzz_op_spec(Str input);
void fuzz_checkpoint(Str input);
void fuzz_checkpoint_v1(Str input);
void fuzz_graph(Str input);
void fuzz_kernels(Str input);
void fuzz_stablehlo(Str input);
void fuzz_saved_model(Str input);
const PbType *saved_model_with_objects(void);
void fuzz_cluster(Str input);
const PbType *cluster_conversation(void);
// Feeds the input to the graph NAME.pb that seeds.py wrote, under the target's name.
void fuzz_decoder(Str input);
void fuzz_records(Str input);
extern const Target *target;

// Allocations fail once an input has asked for more than these, so that it stays quick.
enum { LARGEST_REQUEST = 256 << 10, BYTES_FOR_AN_INPUT = 32 << 20 };
void budget_begin(void);
void budget_end(void);

// For what must hold of any input: stops the fuzzer as a crash would.
#define EXPECT(condition) ((condition) ? (void)0 : expectation_failed(#condition, __FILE__, __LINE__))
_Noreturn void expectation_failed(const char *condition, const char *file, int line);
// Whether it succeeded. The only failure allowed is for lack of memory.
bool unless_out_of_memory(Status *status);

void write_whole(const char *path, Str contents);

// Appends a changed copy of the message.
void mutate_message(const PbType *type, Str message, unsigned seed, StrBuilder *out);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
