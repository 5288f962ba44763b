"""Programs that stock traces from its Python API, and stock's gradients and our own, give stock's results."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import pytfc
from support import libraries
from support.twins import Twins, added_gradients, assert_alike, normal, v1

pytestmark = [libraries.needs_module(name) for name in ("codecs", "linalg", "text")]

la, image, signal, strings = tf.linalg, tf.image, tf.signal, tf.strings
MATRICES, IMAGES, SEQUENCES, WAVES = (2, 4, 4), (2, 12, 10, 3), (2, 6, 8), (2, 256)
LABELS = [[1, 0, 3, 2, 2, 5], [7, 0, 0, 4, 1, 6]]
TEXTS = ["The quick, brown fox", "", "jumps  over 12 Dögs", "the END"]


def positive_definite(x):
    return tf.matmul(x, x, transpose_b=True) + 2 * tf.eye(4)


def ragged(x):
    return tf.RaggedTensor.from_tensor(x, lengths=[4, 1])


def sparse(x):
    return tf.SparseTensor([[0, 1], [0, 5], [2, 0], [3, 3]], x[0, 0, :4], [4, 6])


def table():
    return tf.lookup.StaticVocabularyTable(
        tf.lookup.KeyValueTensorInitializer(["the", "fox"], np.int64([0, 1])), 5
    )


# The input's shape, and a program. Its gradient for the input is checked too.
DIFFERENTIABLE = {
    "statistics": (
        SEQUENCES,
        lambda x: [
            tf.math.reduce_std(x, 1),
            tf.reduce_logsumexp(x, [0, 2]),
            tf.reduce_prod(x, 1),
            tf.reduce_max(x),
        ],
    ),
    "special": (
        SEQUENCES,
        lambda x: [
            tf.math.lbeta(abs(x) + 1),
            tf.math.log_sigmoid(x),
            tf.math.erfinv(tf.tanh(x) / 2),
            tf.math.xlogy(x, x * x + 1),
        ],
    ),
    "scans": (
        SEQUENCES,
        lambda x: [
            tf.cumsum(x, 1, exclusive=True),
            tf.math.cumprod(x, 2, reverse=True),
            tf.math.cumulative_logsumexp(x, 1),
        ],
    ),
    "clipping": (
        SEQUENCES,
        lambda x: [
            tf.clip_by_norm(x, 1.0, [2]),
            tf.clip_by_value(x, -1, 1),
            tf.clip_by_global_norm([x, x * 2], 1.0)[0],
        ],
    ),
    "sorting": (
        SEQUENCES,
        lambda x: [tf.sort(x, 1), tf.math.top_k(x, 3).values, tf.gather(x, tf.argsort(x), batch_dims=2)],
    ),
    "indexing": (
        SEQUENCES,
        lambda x: [
            x[::-1, 1:, None, ::3],
            tf.boolean_mask(x, x > 0),
            tf.roll(x, 2, 1),
            tf.repeat(x, [2, 1], 0),
            tf.where(x > 0, x, 0.5),
        ],
    ),
    "scattering": (
        SEQUENCES,
        lambda x: [
            tf.tensor_scatter_nd_update(x, [[0, 1]], x[1, :1]),
            tf.math.unsorted_segment_mean(x, LABELS, 9),
            tf.dynamic_partition(x, [1, 0], 2),
        ],
    ),
    "contractions": (
        SEQUENCES,
        lambda x: [
            tf.einsum("bij,bkj->bik", x, x),
            tf.einsum("...ii->...", x[..., :6]),
            tf.tensordot(x, x, [[0, 2], [0, 2]]),
        ],
    ),
    "losses": (
        SEQUENCES,
        lambda x: [
            tf.nn.sparse_softmax_cross_entropy_with_logits(LABELS, x),
            tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(LABELS, 8), x),
            tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(x), x),
            tf.nn.l2_loss(x),
        ],
    ),
    "embeddings": (
        SEQUENCES,
        lambda x: [
            tf.nn.embedding_lookup(x[0], [[5, 0], [0, 2]], max_norm=1.0),
            tf.nn.embedding_lookup_sparse(
                x[1], tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [1, 4, 4], [2, 2]), None, "sqrtn"
            ),
        ],
    ),
    "windows": (
        IMAGES,
        lambda x: [
            tf.nn.avg_pool2d(x, 3, 2, "SAME"),
            tf.nn.max_pool_with_argmax(x, 2, 2, "VALID")[0],
            tf.nn.lrn(x, 1),
            tf.nn.space_to_depth(x, 2),
            tf.nn.erosion2d(x, normal(2, 2, 3), [1] * 4, "SAME", "NHWC", [1] * 4),
            image.extract_patches(x, [1, 3, 3, 1], [1, 2, 2, 1], [1] * 4, "SAME"),
        ],
    ),
    "resizing": (
        IMAGES,
        lambda x: [
            image.resize(x, [7, 15], method)
            for method in ("bilinear", "nearest", "bicubic", "lanczos3", "gaussian")
        ],
    ),
    "cropping": (
        IMAGES,
        lambda x: [
            image.crop_and_resize(x, [[0.1, 0.2, 0.9, 0.7]], [1], [4, 5]),
            image.resize_with_pad(x, 8, 8),
            image.rot90(x),
            image.central_crop(x, 0.5),
        ],
    ),
    "image_measures": (
        IMAGES,
        lambda x: [
            image.sobel_edges(x),
            image.total_variation(x),
            image.per_image_standardization(x),
            image.rgb_to_yuv(x),
            image.ssim(tf.sigmoid(x), tf.sigmoid(x * 2), 1.0, filter_size=5),
            image.psnr(x, x * 0.9, 1.0),
        ],
    ),
    "spectra": (
        WAVES,
        lambda x: [
            abs(signal.stft(x, 64, 16)),
            signal.inverse_stft(signal.stft(x, 64, 32), 64, 32),
            signal.dct(x),
            signal.mdct(x, 32),
        ],
    ),
    "mel": (
        WAVES,
        lambda x: signal.mfccs_from_log_mel_spectrograms(
            tf.math.log(abs(signal.stft(x, 128, 64)) @ signal.linear_to_mel_weight_matrix(10, 65) + 1.0)
        ),
    ),
    "solvers": (
        MATRICES,
        lambda x: [
            la.solve(positive_definite(x), x),
            la.inv(positive_definite(x)),
            la.cholesky_solve(la.cholesky(positive_definite(x)), x),
            la.lstsq(x, x[..., :1], 1.0),
        ],
    ),
    "decompositions": (
        MATRICES,
        lambda x: [
            la.det(x),
            la.logdet(positive_definite(x)),
            la.eigvalsh(positive_definite(x)),
            la.svd(x, compute_uv=False),
            abs(la.qr(x).r),
        ],
    ),
    "matrix_parts": (
        MATRICES,
        lambda x: [
            la.band_part(x, 1, 0),
            la.diag(la.diag_part(x, k=1)),
            la.trace(x),
            la.set_diag(x, x[:, 0]),
            tf.norm(x, axis=(1, 2)),
            la.cross(x[..., :3], x[..., 1:]),
        ],
    ),
    "ragged": (
        SEQUENCES,
        lambda x: [
            tf.reduce_mean(ragged(x), 1),
            (ragged(x) * 2).to_tensor(),
            tf.concat([ragged(x), ragged(-x)], 1).flat_values,
            tf.gather(ragged(x), [1, 1, 0])[:, :2].flat_values,
        ],
    ),
    "sparse": (
        SEQUENCES,
        lambda x: [
            tf.sparse.sparse_dense_matmul(sparse(x), x[1]),
            tf.sparse.reduce_sum(sparse(x), 1),
            tf.sparse.softmax(sparse(x)).values,
            tf.sparse.to_dense(tf.sparse.add(sparse(x), sparse(x * x))),
        ],
    ),
    "loops": (
        SEQUENCES,
        lambda x: [
            tf.scan(lambda a, b: tf.tanh(a) + b, x[0]),
            tf.foldr(lambda a, b: a * b, x[1]),
            tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * row, lambda: -row), x[0]),
            tf.vectorized_map(lambda m: m @ tf.transpose(m), x),
        ],
    ),
}

LAYERS = {
    "convolutions": (
        IMAGES,
        lambda: [
            layers.SeparableConv2D(4, 3, dilation_rate=2, padding="same"),
            layers.GroupNormalization(2),
            layers.Conv2DTranspose(3, 3, 2),
            layers.PReLU(),
            layers.AveragePooling2D(2),
            layers.Cropping2D(1),
            layers.GlobalMaxPooling2D(),
        ],
    ),
    "volumes": (
        (1, 5, 6, 4, 2),
        lambda: [
            layers.Conv3D(3, 2),
            layers.MaxPooling3D(),
            layers.UpSampling3D(),
            layers.Conv3DTranspose(2, 2),
        ],
    ),
    "recurrent": (
        SEQUENCES,
        lambda: [
            layers.Masking(),
            layers.Bidirectional(layers.GRU(5, return_sequences=True)),
            layers.LSTM(4, return_sequences=True, go_backwards=True),
            layers.SimpleRNN(3),
        ],
    ),
    "sequences": (
        SEQUENCES,
        lambda: [
            layers.Conv1D(6, 3, padding="causal", dilation_rate=2, activation="mish"),
            layers.BatchNormalization(),
            layers.TimeDistributed(layers.Dense(4, "selu")),
            layers.UnitNormalization(),
            layers.LayerNormalization(),
        ],
    ),
}

PLAIN = {
    "boxes": (
        IMAGES,
        lambda x: [
            image.non_max_suppression(tf.reshape(x, [-1, 4]), tf.reshape(x, [-1])[:180], 9),
            image.adjust_hue(tf.sigmoid(x), 0.2),
            image.adjust_contrast(x, 1.5),
            image.resize(x, [5, 4], "area"),
        ],
    ),
    "counting": (
        SEQUENCES,
        lambda x: [
            tf.math.bincount(tf.cast(abs(x) * 2, tf.int32)),
            tf.unique_with_counts(tf.reshape(tf.round(x) + 0.0, [-1])),
            tf.searchsorted(tf.sort(x), x),
            tf.math.confusion_matrix(tf.argmax(x[0], 1), LABELS[0]),
            tf.histogram_fixed_width(x, [-2.0, 2.0], 5),
        ],
    ),
    "seeded": (
        SEQUENCES,
        lambda x: [
            tf.nn.experimental.stateless_dropout(x, 0.3, [1, 2]),
            tf.random.stateless_normal([5], [3, 4]),
            tf.random.stateless_categorical(x[0], 3, [5, 6]),
            tf.random.uniform([4], seed=7),
        ],
    ),
    "png": (
        IMAGES,
        lambda x: tf.io.decode_image(tf.io.encode_png(image.convert_image_dtype(tf.sigmoid(x[0]), tf.uint8))),
    ),
    "text": (
        None,
        lambda x: [
            strings.split(strings.lower(strings.regex_replace(x, "[,.]", ""))).to_tensor(),
            strings.ngrams(strings.split(x), 2).flat_values,
            strings.unicode_split(x, "UTF-8").row_splits,
            strings.reduce_join(strings.substr(x, 0, 3), separator="|"),
            strings.format("{} texts", tf.size(x)),
        ],
    ),
    "lookup": (
        None,
        lambda x: [
            table().lookup(strings.split(x)).to_tensor(-1),
            strings.to_hash_bucket_fast(x, 100),
            tf.sparse.to_dense(tf.sparse.cross_hashed([strings.split(x).to_sparse(), x[:, None]], 50)),
        ],
    ),
}


def check(shape, program, with_gradient, variables=()):
    x = v1.placeholder(tf.float32, [None, *shape[1:]]) if shape else v1.placeholder(tf.string, [None])
    results = tf.nest.flatten(program(x))
    gradients = []
    if with_gradient:
        loss = tf.add_n([tf.reduce_sum(tf.sin(result)) for result in results])
        gradients = [tf.convert_to_tensor(gradient) for gradient in tf.gradients(loss, [x, *variables])]
    twins = Twins()
    own = added_gradients(twins.graph, loss, [x, *(item.handle for item in variables)]) if gradients else []
    for _ in range(2):
        value = normal(*shape) if shape else TEXTS
        _, expected = twins.run([results, gradients], {x: value}, tolerance=2e-4)
        if own:
            assert_alike(twins.ours[0].run(own, {x.name: value}), expected, 2e-4)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_program_and_its_gradient(name):
    shape, program = DIFFERENTIABLE[name]
    check(shape, tf.function(program, autograph=False), True)


def test_ctc_loss_whose_custom_gradient_no_graph_def_holds():
    x = v1.placeholder(tf.float32, [None, *SEQUENCES[1:]])
    loss = tf.nn.ctc_loss([[1, 2], [3, 3]], x, [2, 2], [6, 5], logits_time_major=False, blank_index=0)
    (marked,) = (node for node in x.graph.get_operations() if node.type == "IdentityN")
    gradient = tf.gradients(loss, x)
    twins, value = Twins(), normal(*SEQUENCES)
    _, expected = twins.run([loss, gradient], {x: value}, tolerance=2e-4)
    with pytest.raises(pytfc.errors.NotFoundError, match="custom gradient"):
        added_gradients(twins.graph, loss, [x])
    of_the_ops = added_gradients(twins.graph, marked.inputs[0], [x])
    assert_alike(twins.ours[0].run(of_the_ops, {x.name: value}), expected, 2e-4)


@pytest.mark.parametrize("name", PLAIN)
def test_program(name):
    check(*PLAIN[name], False)


@pytest.mark.parametrize("name", LAYERS)
def test_keras_layers_and_their_gradients(name):
    shape, make = LAYERS[name]
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input(shape[1:]), *make()])
    check(
        shape,
        tf.function(model, autograph=False),
        True,
        [variable.value for variable in model.trainable_variables],
    )
