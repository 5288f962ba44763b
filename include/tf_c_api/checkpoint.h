// Reading the tensors of a checkpoint without a graph.
#ifndef TF_C_API_CHECKPOINT_H_
#define TF_C_API_CHECKPOINT_H_

#include "tf_c_api/tensor.h"

TFC_BEGIN_DECLS

typedef struct TF_CheckpointReader TF_CheckpointReader;

// `filename` is the prefix, without ".index". The caller owns the reader.
TF_CAPI_EXPORT TF_CheckpointReader *TF_NewCheckpointReader(const char *filename, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteCheckpointReader(TF_CheckpointReader *reader);

// Lists the tensors in order of name. The names are borrowed from the reader.
TF_CAPI_EXPORT int TF_CheckpointReaderSize(TF_CheckpointReader *reader);
TF_CAPI_EXPORT const char *TF_CheckpointReaderGetVariable(TF_CheckpointReader *reader, int index);

TF_CAPI_EXPORT int TF_CheckpointReaderHasTensor(TF_CheckpointReader *reader, const char *name);
TF_CAPI_EXPORT TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader *reader,
                                                                  const char *name);
TF_CAPI_EXPORT int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader *reader, const char *name);
TF_CAPI_EXPORT void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader *reader, const char *name,
                                                        int64_t *dims, int num_dims, TF_Status *status);

// Reads a tensor and verifies its checksum. The caller owns it.
TF_CAPI_EXPORT TF_Tensor *TF_CheckpointReaderGetTensor(TF_CheckpointReader *reader, const char *name,
                                                       TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_CHECKPOINT_H_
