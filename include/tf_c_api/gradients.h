// Gradients of eager ops, and more for graphs. TensorFlow's C API lacks these calls.
#ifndef TF_C_API_GRADIENTS_H_
#define TF_C_API_GRADIENTS_H_

#include "tf_c_api/eager_op.h"

TFC_BEGIN_DECLS

// Between its Begin and End, a tape or an accumulator sees the ops that the calling thread runs on tensors
// that it watches, and on all that comes from them. They nest in any order, and the outer sees what the inner
// computes. One thread at a time may use each. A variable is given by its resource handle, and its gradient
// is dense. A function that a recorded call needs stays in the context, even if it is removed, until the tape
// has no more use for it.
typedef struct TFC_Tape TFC_Tape;

// The caller owns a new tape. Unless it is persistent, it gives one set of gradients. With `watch_variables`,
// it watches each floating-point variable that an op uses.
TF_CAPI_EXPORT TFC_Tape *TFC_NewTape(TFE_Context *ctx, bool persistent, bool watch_variables,
                                     TF_Status *status);
TF_CAPI_EXPORT void TFC_DeleteTape(TFC_Tape *tape);
TF_CAPI_EXPORT void TFC_TapeBegin(TFC_Tape *tape, TF_Status *status);
TF_CAPI_EXPORT void TFC_TapeEnd(TFC_Tape *tape, TF_Status *status);
TF_CAPI_EXPORT void TFC_TapeWatch(TFC_Tape *tape, TFE_TensorHandle *h, TF_Status *status);
// Takes effect from the next gradient on. A tape that is spent stays so.
TF_CAPI_EXPORT void TFC_TapeSetPersistent(TFC_Tape *tape, bool persistent);

// Writes the gradient of the sum of `targets` for each of `sources`. The caller owns them. That of a source
// which no target depends on is NULL, and so are all on failure. `output_gradients`, or any of them, may be
// NULL for ones.
TF_CAPI_EXPORT void TFC_TapeGradient(TFC_Tape *tape, TFE_TensorHandle *const *targets, int num_targets,
                                     TFE_TensorHandle *const *output_gradients,
                                     TFE_TensorHandle *const *sources, int num_sources,
                                     TFE_TensorHandle **gradients, TF_Status *status);

// Forward mode: it computes each result's tangent as the op runs. What has no tangent counts as zeros.
typedef struct TFC_Accumulator TFC_Accumulator;

// The caller owns a new accumulator.
TF_CAPI_EXPORT TFC_Accumulator *TFC_NewAccumulator(TFE_Context *ctx, TF_Status *status);
TF_CAPI_EXPORT void TFC_DeleteAccumulator(TFC_Accumulator *accumulator);
TF_CAPI_EXPORT void TFC_AccumulatorBegin(TFC_Accumulator *accumulator, TF_Status *status);
TF_CAPI_EXPORT void TFC_AccumulatorEnd(TFC_Accumulator *accumulator, TF_Status *status);
// The tangent has the type and shape of the primal.
TF_CAPI_EXPORT void TFC_AccumulatorWatch(TFC_Accumulator *accumulator, TFE_TensorHandle *primal,
                                         TFE_TensorHandle *tangent, TF_Status *status);
// The tangent of `h`, which the caller owns. NULL, with TF_OK, if it depends on no primal.
TF_CAPI_EXPORT TFE_TensorHandle *TFC_AccumulatorTangent(TFC_Accumulator *accumulator, TFE_TensorHandle *h,
                                                        TF_Status *status);

// Between these two, which nest, nothing sees the calling thread's ops.
TF_CAPI_EXPORT void TFC_PauseRecording(void);
TF_CAPI_EXPORT void TFC_ResumeRecording(void);
// Whether an op on `h`, run by the calling thread, would be seen.
TF_CAPI_EXPORT bool TFC_IsRecorded(TFE_TensorHandle *h);

// Borrows a gradient for each output (NULL for one whose type has none), and stores one for each input, or
// leaves it NULL. The library owns what is stored.
typedef void (*TFC_BackwardFunction)(void *arg, TFE_TensorHandle *const *output_gradients, int num_outputs,
                                     TFE_TensorHandle **input_gradients, int num_inputs, TF_Status *status);

// Gives a custom gradient to `outputs`, new handles that were computed from `inputs` while recording was
// paused. `deleter`, which may be NULL, runs once on `arg` when nothing needs `backward`, even if this call
// fails.
TF_CAPI_EXPORT void TFC_RecordOperation(TFE_Context *ctx, TFE_TensorHandle *const *inputs, int num_inputs,
                                        TFE_TensorHandle *const *outputs, int num_outputs,
                                        TFC_BackwardFunction backward, void *arg, void (*deleter)(void *arg),
                                        TF_Status *status);

// Like TF_AddGradients, but an entry of `dx` whose `oper` is NULL stands for ones, and an `x` that no `y`
// depends on gets such an entry in `dy`.
TF_CAPI_EXPORT void TFC_AddGradients(TF_Graph *graph, const TF_Output *y, int ny, const TF_Output *x, int nx,
                                     const TF_Output *dx, TF_Output *dy, TF_Status *status);
// Forward mode in a graph: given a tangent for each `x`, writes one for each `y`, with a NULL `oper` for
// none.
TF_CAPI_EXPORT void TFC_AddTangents(TF_Graph *graph, const TF_Output *y, int ny, const TF_Output *x, int nx,
                                    const TF_Output *x_tangents, TF_Output *y_tangents, TF_Status *status);

// The same two, where the outputs of the operations `stops` count as independent of their inputs.
TF_CAPI_EXPORT void TFC_AddGradientsWithStops(TF_Graph *graph, const TF_Operation *const *stops, int nstops,
                                              const TF_Output *y, int ny, const TF_Output *x, int nx,
                                              const TF_Output *dx, TF_Output *dy, TF_Status *status);
TF_CAPI_EXPORT void TFC_AddTangentsWithStops(TF_Graph *graph, const TF_Operation *const *stops, int nstops,
                                             const TF_Output *y, int ny, const TF_Output *x, int nx,
                                             const TF_Output *x_tangents, TF_Output *y_tangents,
                                             TF_Status *status);

// A custom gradient in a graph is an IdentityN of R results, then S sources, then other tensors. Its attr
// "_custom_gradient_sizes" is the list [R, S]. Its attr "_custom_gradient" names a function from the results'
// gradients and the other tensors to the sources' gradients. The optional list "_custom_gradient_components"
// tells how many of the function's results make each source's gradient: 1 if it is dense, and 2 or 3 for
// rows, their indices and a shape that is ignored. The custom gradients that a SavedModel holds are used too.

// Whether gradients pass the op: 1 if it has a rule, 0 if they stop there, as at Floor, and -1 if it has no
// rule.
TF_CAPI_EXPORT int TFC_OpHasGradient(const char *op_type);

TFC_END_DECLS

#endif  // TF_C_API_GRADIENTS_H_
