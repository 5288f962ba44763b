// Reading the tensors of a checkpoint without a graph.
#include "core/checkpoint/checkpoint.h"

#include "api/graph/graph.h"

struct TF_CheckpointReader {
  Mutex mutex;  // For reading; the index never changes.
  Checkpoint checkpoint;
};

void TF_DeleteCheckpointReader(TF_CheckpointReader *reader) {
  if (reader) checkpoint_close(&reader->checkpoint);
  mem_free(reader);
}

static Status *open_reader(TF_CheckpointReader *reader, const char *filename) {
  TRY_ALLOC(reader);
  REQUIRE_GIVEN(filename);
  return checkpoint_open_any(&reader->checkpoint, filename);
}

TF_CheckpointReader *TF_NewCheckpointReader(const char *filename, TF_Status *status) {
  TF_CheckpointReader *reader = NEW(TF_CheckpointReader);
  if (!report(status, open_reader(reader, filename))) TF_DeleteCheckpointReader(TAKE(reader));
  return reader;
}

int TF_CheckpointReaderSize(TF_CheckpointReader *reader) {
  return reader ? (int)(reader->checkpoint.rows.count - reader->checkpoint.first_tensor) : 0;
}

const char *TF_CheckpointReaderGetVariable(TF_CheckpointReader *reader, int index) {
  if (index < 0 || index >= TF_CheckpointReaderSize(reader)) return NULL;
  return reader->checkpoint.rows.items[reader->checkpoint.first_tensor + (size_t)index].key.data;
}

static Status *describe(TF_CheckpointReader *reader, const char *name, Tensor *described) {
  REQUIRE_GIVEN(reader);
  REQUIRE_GIVEN(name);
  return checkpoint_describe(&reader->checkpoint, str_of(name), described);
}

int TF_CheckpointReaderHasTensor(TF_CheckpointReader *reader, const char *name) {
  return succeeded(describe(reader, name, &(Tensor){0}));
}

TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader *reader, const char *name) {
  Tensor described = {0};
  return (TF_DataType)(succeeded(describe(reader, name, &described)) ? described.dtype : DT_INVALID);
}

int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader *reader, const char *name) {
  Tensor described = {0};
  return succeeded(describe(reader, name, &described)) ? described.shape.rank : -1;
}

static Status *copy_shape(TF_CheckpointReader *reader, const char *name, int64_t *dims, int num_dims) {
  Tensor described = {0};
  TRY(describe(reader, name, &described));
  return shape_export(&described.shape, dims, num_dims);
}

void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader *reader, const char *name, int64_t *dims,
                                         int num_dims, TF_Status *status) {
  report(status, copy_shape(reader, name, dims, num_dims));
}

static Status *read_tensor(TF_CheckpointReader *reader, const char *name, TF_Tensor **result) {
  REQUIRE_GIVEN(reader);
  REQUIRE_GIVEN(name);
  LOCK(&reader->mutex);
  SCOPED(tensor_release) Tensor tensor = {0};
  TRY(checkpoint_read(&reader->checkpoint, &(TensorKey){str_of(name)}, &tensor, 1, 1));
  return tensor_export(&tensor, result);
}

TF_Tensor *TF_CheckpointReaderGetTensor(TF_CheckpointReader *reader, const char *name, TF_Status *status) {
  TF_Tensor *tensor = NULL;
  report(status, read_tensor(reader, name, &tensor));
  return tensor;
}
