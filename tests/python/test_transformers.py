"""Norms and attention, in the forms that exporters write: each must become one layer, and give what the pieces give."""

import json

import numpy as np
import pytest
from onnx import TensorProto

from cases.models import Graph, noise
from oracle import assert_agree, bound_for, session_of

HEADS, SIZE = 3, 16
WIDTH = HEADS * SIZE
LOWEST = float(np.finfo(np.float32).min)
MICROSOFT = {"domain": "com.microsoft"}
SCALE, BIAS = noise(WIDTH, seed=5), noise(WIDTH, seed=6)


def linear(g, x):
    seed = len(g.nodes)
    return g.Add(g.MatMul(x, noise(WIDTH, WIDTH, seed=seed) / 3), noise(WIDTH, seed=seed))


def heads(g, perm=(0, 2, 1, 3)):
    return g.Transpose(g.Reshape(linear(g, "x"), [0, 0, HEADS, SIZE]), perm=perm)


def scores(g):
    return g.Div(g.MatMul(heads(g), heads(g, (0, 2, 3, 1))), 4.0)


def merged(g, y):
    return linear(g, g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, WIDTH]))


def attend(g, x, zero_nan=False):
    weights = g.Softmax(x, axis=-1)
    return merged(g, g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights) if zero_nan else weights, heads(g)))


def padding(g):
    return g.Unsqueeze("keep", [1, 2])


def additive(g, hidden):
    return g.Where(padding(g), 0.0, hidden)


def causal(g):
    length = g.Slice(g.Shape("x"), [1], [2])
    return g.Cast(g.Trilu(g.Expand(1.0, g.Concat(length, length, axis=0)), upper=0), to=TensorProto.BOOL)


def scaled_apart(g):
    """PyTorch's scaled_dot_product_attention, whose scale comes from the shape."""
    q = heads(g)
    root = g.Sqrt(g.Div(1.0, g.Sqrt(g.Cast(g.Slice(g.Shape(q), [3], [4]), to=TensorProto.FLOAT))))
    product = g.MatMul(g.Mul(q, root), g.Mul(heads(g, (0, 2, 3, 1)), root))
    return attend(g, g.Add(product, additive(g, -np.inf)), zero_nan=True)


def heads_in_the_batch(g):
    q, k, v = (heads(g) for _ in range(3))
    flat = [g.Reshape(x, g.Concat([-1], g.Slice(g.Shape(x), [2], [4]), axis=0)) for x in (q, k, v)]
    product = g.MatMul(flat[0], g.Transpose(flat[1], perm=[0, 2, 1]))
    apart = g.Reshape(product, g.Concat(g.Slice(g.Shape(q), [0], [3]), [-1], axis=0))
    weights = g.Softmax(g.Reshape(g.Add(apart, additive(g, LOWEST)), g.Shape(product)), axis=2)
    return merged(g, g.Reshape(g.MatMul(weights, flat[2]), g.Shape(q)))


def values_first(g):
    """YOLO11's."""
    weights = g.Transpose(g.Softmax(scores(g), axis=3), perm=[0, 1, 3, 2])
    return merged(g, g.Transpose(g.MatMul(heads(g, (0, 2, 3, 1)), weights), perm=[0, 1, 3, 2]))


def projections(g):
    return [linear(g, "x") for _ in range(3)]


def integer_mask(g):
    return g.Cast("keep", to=TensorProto.INT32)


ATTENTIONS = {
    "plain": lambda g: attend(g, scores(g)),
    "scaled_apart": scaled_apart,
    "lowest_added": lambda g: attend(g, g.Add(additive(g, LOWEST), scores(g))),
    "zeros_added": lambda g: attend(g, g.Add(scores(g), np.zeros((1, HEADS, 1, 1), np.float32))),
    "lowest_filled": lambda g: attend(g, g.Where(g.Not(padding(g)), LOWEST, scores(g))),
    "ten_thousand_filled": lambda g: attend(g, g.Where(padding(g), scores(g), -1e4)),
    "causal_and_biased": lambda g: attend(g, g.Mul(g.Where(causal(g), g.Add(scores(g), noise(3, 1, 1)), -np.inf), 2.0)),
    "heads_in_the_batch": heads_in_the_batch,
    "values_first": values_first,
    "onnx": lambda g: linear(g, g.Attention(*projections(g), q_num_heads=HEADS, kv_num_heads=HEADS, is_causal=1)),
    "microsoft": lambda g: linear(
        g,
        g.MultiHeadAttention(
            *projections(g), "", integer_mask(g), num_heads=HEADS, mask_filter_value=LOWEST, **MICROSOFT
        ),
    ),
}


def mean(g, x, axis=-1):
    return g.ReduceMean(x, [axis])


def decomposed(g, x, axis=-1, shape=(WIDTH,)):
    deviation = g.Sqrt(g.Add(mean(g, g.Pow(g.Sub(x, mean(g, x, axis)), 2.0), axis), 1e-5))
    return g.Add(g.Mul(SCALE.reshape(shape), g.Div(g.Sub(x, mean(g, x, axis)), deviation)), BIAS.reshape(shape))


def tensorflow(g):
    centre = mean(g, "x")
    centred = g.Sub("x", centre)
    factor = g.Mul(g.Reciprocal(g.Sqrt(g.Add(mean(g, g.Mul(centred, centred)), 1e-12))), SCALE)
    return g.Add(g.Mul("x", factor), g.Sub(BIAS, g.Mul(centre, factor)))


def channels_first(g):
    y = decomposed(g, g.Transpose("x", perm=[0, 2, 1]), 1, (WIDTH, 1))
    return g.Transpose(y, perm=[0, 2, 1])


NORMS = {
    "decomposed": lambda g: decomposed(g, "x"),
    "tensorflow": tensorflow,
    "channels_first": channels_first,
    "onnx": lambda g: g.LayerNormalization("x", SCALE, BIAS),
    "onnx_rms": lambda g: g.RMSNormalization("x", SCALE),
    "rms": lambda g: g.Mul(SCALE, g.Mul("x", g.Div(1.0, g.Sqrt(g.Add(mean(g, g.Pow("x", 2.0)), 1e-6))))),
    "residual": lambda g: g.SkipLayerNormalization("x", "skip", SCALE, BIAS, **MICROSOFT),
}


def feed(batch, length):
    """The last sequence of a batch is all padding."""
    keep = np.arange(length) < np.linspace(length, 0, batch)[:, None]
    return {"x": noise(batch, length, WIDTH, seed=length), "skip": noise(batch, length, WIDTH), "keep": keep}


@pytest.fixture
def layers_of(planish, run_model, tmp_path, device):
    """Checks the results of a form at several shapes, with no compilation for them, and gives the ops that run."""

    def call(form, precision="fp16"):
        g = Graph()
        for name in "x", "skip":
            g.input(name, ["batch", "length", WIDTH])
        g.input("keep", ["batch", "length"], bool)
        model = g.model(*np.atleast_1d(form(g)).tolist(), opset=23, ir_version=10).SerializeToString()
        (tmp_path / "m.onnx").write_bytes(model)
        flags = "--device", device, "--threads", 1, "--no-tune"
        shapes = f"--shape=x:2x9x{WIDTH}", f"--shape=skip:2x9x{WIDTH}", "--shape=keep:2x9"
        planish("build", "m.onnx", "-o", "m.engine", *shapes, "--precision", precision, *flags)
        feeds = [feed(3, 37), feed(1, 130), feed(2, 1)]
        env = {"PLANISH_NVRTC": "none", "PLANISH_CACHE_DIR": tmp_path / "empty"}
        results, reports = run_model("m.engine", feeds, *flags, env=env)
        for one, found, report in zip(feeds, results, reports, strict=True):
            assert_agree(found, session_of(model).run(None, one), bound_for(precision, report), str(one["x"].shape))
        layers = json.loads(
            planish("bench", "m.engine", "--profile", "--json", "--runs", 1, "--warmup", 0, *flags).stdout
        )["layers"]
        assert not any(layer["fallback"] for layer in layers)
        return [layer["op"] for layer in layers]

    return call


@pytest.mark.parametrize("form", ATTENTIONS)
def test_attention_is_one_layer_between_two_products(form, layers_of):
    ops = layers_of(ATTENTIONS[form])
    # Before them, the input is narrowed and the mask is made. Nothing is transposed.
    assert [op for op in ops if op != "Pointwise"] == ["Conv", "Attention", "Conv"]
    assert ops[-2:] == ["Attention", "Conv"]
    assert ops.count("Pointwise") <= 2


@pytest.mark.parametrize("form", NORMS)
def test_a_norm_is_one_layer(form, layers_of):
    assert layers_of(NORMS[form]) == ["Norm"]


def test_a_mask_that_leaves_some_weight_is_not_taken_for_one_that_leaves_none(layers_of):
    assert "Softmax" in layers_of(lambda g: attend(g, g.Where(padding(g), scores(g), -2.0)), "fp32")


def test_weights_that_are_an_output_are_computed_once(layers_of):
    def form(g):
        weights = g.Softmax(scores(g), axis=-1)
        return [weights, merged(g, g.MatMul(weights, heads(g)))]

    assert "Attention" not in layers_of(form, "fp32")
