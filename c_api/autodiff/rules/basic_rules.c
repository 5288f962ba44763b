// The rules of identities, and the ops at which gradients stop.
#include "autodiff/formulas.h"

static void prevent_rule(Grad *g) {
  rule_fail(g, NOT_FOUND, "Gradient explicitly disabled. Reason: %.*s",
            STR_ARGS(attr_str(g->attrs, "message")));
}

static void check_numerics_rule(Grad *g) {
  const char *message = "Not a number (NaN) or infinity (Inf) values detected in gradient";
  DX(0) = OP_WITH(g->op, WITH(TEXT_ATTR("message", message)), DY(0));
}

// clang-format off
RULE_FAMILY(basic_rules,
    {"Identity", pass_through}, {"IdentityN", pass_through}, {"RefIdentity", pass_through},
    {"ReadVariableOp", pass_through}, {"PlaceholderWithDefault", pass_through}, {"EnsureShape", pass_through},
    {"Snapshot", pass_through}, {"DeepCopy", pass_through}, {"GuaranteeConst", pass_through},
    {"Print", pass_through}, {"PreventGradient", prevent_rule}, {"CheckNumerics", check_numerics_rule},
    {"CheckNumericsV2", check_numerics_rule},
    {"ApproximateEqual"}, {"ArgMax"}, {"ArgMin"}, {"AsString"}, {"Assert"}, {"Assign"}, {"AssignAdd"},
    {"AssignSub"}, {"BitwiseAnd"}, {"BitwiseOr"}, {"BitwiseXor"}, {"BroadcastGradientArgs"},
    {"CTCBeamSearchDecoder"}, {"CTCGreedyDecoder"}, {"Ceil"}, {"ConcatOffset"}, {"Const"}, {"DecodeBase64"},
    {"DecodePaddedRaw"}, {"DecodeRaw"}, {"EditDistance"}, {"EncodeBase64"}, {"Equal"}, {"Floor"},
    {"FloorDiv"}, {"Greater"}, {"GreaterEqual"}, {"HSVToRGB"}, {"HashTableV2"}, {"HistogramSummary"},
    {"InitializeTableFromTextFileV2"}, {"InitializeTableV2"}, {"Invert"}, {"InvertPermutation"},
    {"LeftShift"}, {"Less"}, {"LessEqual"}, {"LinSpace"}, {"LogicalAnd"}, {"LogicalNot"}, {"LogicalOr"},
    {"LookupTableFindV2"}, {"LookupTableInsertV2"}, {"LookupTableSizeV2"}, {"LoopCond"}, {"MergeSummary"},
    {"Multinomial"}, {"MutableHashTableOfTensorsV2"}, {"MutableHashTableV2"}, {"NonMaxSuppression"},
    {"NonMaxSuppressionV2"}, {"NonMaxSuppressionWithOverlaps"}, {"NotEqual"}, {"OneHot"}, {"OnesLike"},
    {"ParseTensor"}, {"PopulationCount"}, {"RaggedRange"}, {"RandomShuffle"}, {"RandomStandardNormal"},
    {"RandomUniform"}, {"Range"}, {"Rank"}, {"ReduceJoin"}, {"RegexReplace"}, {"RightShift"}, {"Rint"},
    {"Round"}, {"ScalarSummary"}, {"ScatterAdd"}, {"ScatterSub"}, {"SerializeTensor"}, {"Shape"},
    {"ShapeN"}, {"Size"}, {"SparseAddGrad"}, {"SparseConcat"}, {"StatelessMultinomial"},
    {"StatelessRandomNormal"}, {"StatelessRandomNormalV2"}, {"StatelessRandomUniform"},
    {"StatelessRandomUniformFullInt"}, {"StatelessRandomUniformFullIntV2"}, {"StatelessRandomUniformInt"},
    {"StatelessRandomUniformIntV2"}, {"StatelessRandomUniformV2"}, {"StatelessTruncatedNormal"},
    {"StatelessTruncatedNormalV2"}, {"StopGradient"}, {"StringJoin"}, {"StringSplit"},
    {"StringToHashBucket"}, {"StringToHashBucketFast"}, {"StringToHashBucketStrong"}, {"StringToNumber"},
    {"TensorArrayCloseV3"}, {"TensorArrayGradV3"}, {"TensorArraySizeV3"}, {"TensorArrayV3"},
    {"TensorListConcatLists"}, {"TensorListElementShape"}, {"TensorListLength"},
    {"TensorListPushBackBatch"}, {"Timestamp"}, {"TruncateDiv"}, {"TruncatedNormal"},
    {"VarIsInitializedOp"}, {"VariableShape"}, {"ZerosLike"});
// clang-format on
