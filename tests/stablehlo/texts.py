"""Modules that JAX does not write. Each has a text in the shorthand of modules.py, inputs and results."""

import numpy as np

X = np.array([[1, -2, 3], [4, 5, -6]], np.float32)
V = np.array([0.5, 2, -1], np.float32)
CENTRED = X - X.mean(0)
STANDARD = CENTRED / np.sqrt(X.var(0) + np.float32(0.25))
ADD = "^bb0(%p: [f32], %q: [f32]): %r = s.add %p, %q : [f32]  s.return %r : [f32]"
GROUP = "replica_groups = dense<0> : [1x1xi64]"
TEXTS = {}


def module(name, text, inputs, *results):
    TEXTS[name] = text, inputs, results


module(
    "tuples_and_tokens",
    """func.func @main(%t: !s.token, %x: [2x3xf32], %n: [i32]) -> (!s.token, [2x3xf32]) {
      %pair = s.tuple %x, %n : tuple<[2x3xf32], [i32]>
      %count = s.get_tuple_element %pair[1] : (tuple<[2x3xf32], [i32]>) -> [i32]
      %zero = s.constant dense<0> : [i32]
      %end:3 = s.while(%y = %x, %u = %t, %i = %count) : [2x3xf32], !s.token, [i32]
      cond {
        %more = s.compare GT, %i, %zero : ([i32], [i32]) -> [i1]
        s.return %more : [i1]
      } do {
        %step = s.get_tuple_element %pair[0] : (tuple<[2x3xf32], [i32]>) -> [2x3xf32]
        %one = s.constant dense<1> : [i32]
        %z = s.add %y, %step : [2x3xf32]
        %j = s.subtract %i, %one : [i32]
        %v = s.after_all %u, %t : !s.token
        s.return %z, %v, %j : [2x3xf32], !s.token, [i32]
      }
      return %end#1, %end#0 : !s.token, [2x3xf32]
    }""",
    [X, np.int32(3)],
    4 * X,
)
module(
    "branches",
    """func.func @main(%x: [2x3xf32], %p: [i1], %i: [i32]) -> ([2x3xf32], [2x3xf32]) {
      %a = "s.if"(%p) ({ %r = s.negate %x : [2x3xf32]  s.return %r : [2x3xf32] }, { s.return %x : [2x3xf32] })
        : ([i1]) -> [2x3xf32]
      %b = "s.case"(%i) ({ s.return %a : [2x3xf32] }, { %r = s.abs %a : [2x3xf32]  s.return %r : [2x3xf32] })
        : ([i32]) -> [2x3xf32]
      return %a, %b : [2x3xf32], [2x3xf32]
    }""",
    [X, np.True_, np.int32(-1)],
    -X,
    abs(X),
)
module(
    "bodies_that_capture_and_reshape",
    """func.func @main(%x: [2x3xf32], %v: [3xf32]) -> ([2x3xf32], [2xf32]) {
      %zero = s.constant dense<0.0> : [f32]
      %mapped = "s.map"(%x) ({ ^bb0(%p: [f32]):
        %wide = s.broadcast %p, sizes = [3] : ([f32]) -> [3xf32]
        %r = s.dot %wide, %v : ([3xf32], [3xf32]) -> [f32]
        s.return %r : [f32] }) {dimensions = array<i64: 0, 1>} : ([2x3xf32]) -> [2x3xf32]
      %limit = s.dot %v, %v : ([3xf32], [3xf32]) -> [f32]
      %size = s.abs %x : [2x3xf32]
      %capped = "s.reduce"(%size, %zero) ({ ^bb0(%p: [f32], %q: [f32]):
        %sum = s.add %p, %q : [f32]
        %r = s.minimum %sum, %limit : [f32]
        s.return %r : [f32] }) {dimensions = array<i64: 1>} : ([2x3xf32], [f32]) -> [2xf32]
      return %mapped, %capped : [2x3xf32], [2xf32]
    }""",
    [X, 1.5 * V],
    X * np.float32(2.25),
    np.float32([6, 11.8125]),
)
module(
    "bodies_that_loop_and_branch",
    """func.func @main(%x: [2x3xf32], %limit: [f32]) -> ([2x3xf32], [2xf32]) {
      %half = s.constant dense<0.5> : [f32]
      %mapped = "s.map"(%x) ({ ^bb0(%p: [f32]):
        %r = s.while(%q = %p) : [f32]
        cond { %c = s.compare GT, %q, %limit : ([f32], [f32]) -> [i1]  s.return %c : [i1] }
        do { %h = s.multiply %q, %half : [f32]  s.return %h : [f32] }
        s.return %r : [f32] }) {dimensions = array<i64: 0, 1>} : ([2x3xf32]) -> [2x3xf32]
      %least = "s.reduce"(%x, %limit) ({ ^bb0(%p: [f32], %q: [f32]):
        %c = s.compare LT, %p, %q : ([f32], [f32]) -> [i1]
        %r = "s.if"(%c) ({ s.return %p : [f32] }, { s.return %q : [f32] }) : ([i1]) -> [f32]
        s.return %r : [f32] }) {dimensions = array<i64: 1>} : ([2x3xf32], [f32]) -> [2xf32]
      return %mapped, %least : [2x3xf32], [2xf32]
    }""",
    [X, np.float32(1)],
    np.float32([[1, -2, 0.75], [1, 0.625, -6]]),
    np.float32([-2, -6]),
)
module(
    "reductions_from_any_value",
    f"""func.func @main(%x: [2x3xf32], %first: [f32]) -> ([3xf32], [2x3xf32]) {{
      %a = "s.reduce"(%x, %first) ({{ {ADD} }}) {{dimensions = array<i64: 0>}} : ([2x3xf32], [f32]) -> [3xf32]
      %b = "s.reduce_window"(%x, %first) ({{ {ADD} }})
        {{window_dimensions = array<i64: 1, 3>, padding = dense<[[0, 0], [2, 0]]> : [2x2xi64]}}
        : ([2x3xf32], [f32]) -> [2x3xf32]
      return %a, %b : [3xf32], [2x3xf32]
    }}""",
    [X, np.float32(10)],
    X.sum(0) + 10,
    X.cumsum(1) + np.float32([30, 20, 10]),
)
module(
    "batch_norms",
    """func.func @main(%x: [2x3xf32], %v: [3xf32]) -> ([2x3xf32], [2x3xf32], [2x3xf32], [3xf32], [3xf32]) {
      %y, %mean, %variance = "s.batch_norm_training"(%x, %v, %v)
        {epsilon = 0.25 : f32, feature_index = 1 : i64}
        : ([2x3xf32], [3xf32], [3xf32]) -> ([2x3xf32], [3xf32], [3xf32])
      %z = "s.batch_norm_inference"(%x, %v, %v, %mean, %variance)
        {epsilon = 0.25 : f32, feature_index = 1 : i64}
        : ([2x3xf32], [3xf32], [3xf32], [3xf32], [3xf32]) -> [2x3xf32]
      %g:3 = "s.batch_norm_grad"(%x, %v, %mean, %variance, %x) {epsilon = 0.25 : f32, feature_index = 1 : i64}
        : ([2x3xf32], [3xf32], [3xf32], [3xf32], [2x3xf32]) -> ([2x3xf32], [3xf32], [3xf32])
      return %y, %z, %g#0, %g#1, %g#2 : [2x3xf32], [2x3xf32], [2x3xf32], [3xf32], [3xf32]
    }""",
    [X, V],
    STANDARD * V + V,
    STANDARD * V + V,
    (CENTRED - STANDARD * (X * STANDARD).mean(0)) * V / np.sqrt(X.var(0) + np.float32(0.25)),
    (X * STANDARD).sum(0),
    X.sum(0),
)
module(
    "old_ops",
    """func.func @main(%x: [2x3xf32], %i: [2xi32], %n: [i32]) -> ([2x2xf32], [2x2xf32], [2x?xf32], [2xi32]) {
      %a = s.einsum %x, %x, config = "ab,cb->ac" : ([2x3xf32], [2x3xf32]) -> [2x2xf32]
      %b = "s.torch_index_select"(%x, %i) {dim = 1 : i64, batch_dims = 0 : i64}
        : ([2x3xf32], [2xi32]) -> [2x2xf32]
      %c = s.set_dimension_size %x, %n, dim = 1 : ([2x3xf32], [i32]) -> [2x?xf32]
      %d = s.count_leading_zeros %i : [2xi32]
      return %a, %b, %c, %d : [2x2xf32], [2x2xf32], [2x?xf32], [2xi32]
    }""",
    [X, np.int32([2, 0]), np.int32(1)],
    X @ X.T,
    X[:, [2, 0]],
    X[:, :1],
    np.int32([30, 32]),
)
module(
    "reversed_window",
    """func.func @main(%x: [1x6x1xf32], %w: [3x1x1xf32]) -> [1x4x1xf32] {
      %y = s.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true]}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : ([1x6x1xf32], [3x1x1xf32]) -> [1x4x1xf32]
      return %y : [1x4x1xf32]
    }""",
    [X.reshape(1, 6, 1), V.reshape(3, 1, 1)],
    np.convolve(X.ravel(), V, "valid").reshape(1, 4, 1),
)
module(
    "cholesky",
    """func.func @main(%a: [2x2xf32]) -> ([2x2xf32], [2x2xf32]) {
      %u = s.cholesky %a, lower = false : [2x2xf32]
      %x = "s.triangular_solve"(%u, %a)
        {left_side = false, lower = false, unit_diagonal = false,
        transpose_a = #stablehlo<transpose NO_TRANSPOSE>}
        : ([2x2xf32], [2x2xf32]) -> [2x2xf32]
      return %u, %x : [2x2xf32], [2x2xf32]
    }""",
    [X @ X.T],
    np.linalg.cholesky(X @ X.T).T,
    np.linalg.cholesky(X @ X.T),
)
module(
    "one_device",
    f"""func.func @main(%x: [2x3xf32]) -> ([2x3xf32], [ui32]) {{
      %a = "s.all_reduce"(%x) ({{ {ADD} }}) {{{GROUP}}} : ([2x3xf32]) -> [2x3xf32]
      %b = "s.all_gather"(%a) {{all_gather_dim = 0 : i64, {GROUP}}} : ([2x3xf32]) -> [2x3xf32]
      %c = s.custom_call @Sharding(%b) {{mhlo.sharding = "{{replicated}}"}} : ([2x3xf32]) -> [2x3xf32]
      %d = s.optimization_barrier %c : [2x3xf32]
      %id = s.replica_id : [ui32]
      return %d, %id : [2x3xf32], [ui32]
    }}""",
    [X],
    X,
    np.uint32(0),
)
module(
    "constants",
    """func.func @main() -> ([10xi1], [10xi1], [3xi1], [3xi8], [2x3xf64]) {
      %a = s.constant dense<[true, false, false, true, true, false, true, false, false, true]> : [10xi1]
      %b = s.constant dense<true> : [10xi1]
      %c = s.constant dense<[true, false, false]> : [3xi1]
      %narrow = s.constant dense<[-8, 3, 7]> : [3xi4]
      %wrapped = s.add %narrow, %narrow : [3xi4]
      %d = s.convert %wrapped : ([3xi4]) -> [3xi8]
      %e = s.constant dense<0.1> : [2x3xf64]
      return %a, %b, %c, %d, %e : [10xi1], [10xi1], [3xi1], [3xi8], [2x3xf64]
    }""",
    [],
    np.array([1, 0, 0, 1, 1, 0, 1, 0, 0, 1], bool),
    np.ones(10, bool),
    np.array([1, 0, 0], bool),
    np.int8([0, 6, -2]),
    np.full((2, 3), 0.1),
)
module(
    "quantized",
    """!q = tensor<2x3x!quant.uniform<i8:f32, 0.04:3>>
    !r = tensor<2x3x!quant.uniform<i8:f32, 3.0:-1>>
    func.func @main(%x: [2x3xf32]) -> ([2x3xf32], [2x3xf32]) {
      %q = s.uniform_quantize %x : ([2x3xf32]) -> !q
      %r = s.multiply %q, %q : (!q, !q) -> !r
      %a = s.uniform_dequantize %q : (!q) -> [2x3xf32]
      %b = s.uniform_dequantize %r : (!r) -> [2x3xf32]
      return %a, %b : [2x3xf32], [2x3xf32]
    }""",
    [X],
    np.float32([[1, -2, 3], [4, 4.96, -5.24]]),
    np.float32([[0, 3, 9], [15, 24, 27]]),
)
module(
    "older_custom_calls",
    """func.func @main(%x: [2x3xf32]) -> ([2x2xf32], [2x2xi32], [2x3xf32]) {
      %top:2 = s.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 2 : i64}}
        : ([2x3xf32]) -> ([2x2xf32], [2x2xi32])
      %tan = s.custom_call @mhlo.tan(%x) : ([2x3xf32]) -> [2x3xf32]
      return %top#0, %top#1, %tan : [2x2xf32], [2x2xi32], [2x3xf32]
    }""",
    [X],
    np.float32([[3, 1], [5, 4]]),
    np.int32([[2, 0], [1, 0]]),
    np.tan(X),
)
