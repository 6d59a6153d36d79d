"""The blocks of a Q/DQ model. Every scale is a power of two, so fp32 rounds nothing and there is one right answer."""

import math

import numpy as np

from . import ops
from .builder import require

ZEROS = [np.int8(0), np.int8(0), np.int8(-128), np.int8(-7), np.uint8(0), np.uint8(128), np.uint8(128), np.uint8(99)]


def quantizer_for(g, x):
    """A scale and a zero. The largest values may saturate."""
    require(x.rms > 0.01)
    return np.float32(2.0 ** round(math.log2(x.rms / g.choose([16, 32])))), g.choose(ZEROS)


def dequantized(g, integers, quantizer):
    y = g.DequantizeLinear(integers, *quantizer)
    y.rounded = y.values  # These graphs are not run in fp16.
    return y


def quantizer_of(x):
    """Of a tensor that is already stored, or None."""
    is_stored = x.node and x.node.op_type == "DequantizeLinear"
    return [operand.values[0][()] for operand in x.operands[1:]] if is_stored else None


def stored(g, x, like=None):
    quantizer = quantizer_of(like) if like and g.chance(0.7) else quantizer_for(g, x)
    return dequantized(g, g.QuantizeLinear(x, *quantizer), quantizer)


def source(g, x):
    return x if quantizer_of(x) else stored(g, x)


def constant(g, integers, steps, axis=0):
    g.DequantizeLinear(integers, steps, axis=axis)
    return g.fresh.pop()  # No later motif may take it for an activation.


def filters(g, shape):
    """Integers and their steps. Each filter reaches 127, or the engine might take a step that is no power of two."""
    integers = np.int8(np.clip(np.rint(g.noise(shape, 30)), -127, 127))
    integers.reshape(shape[0], -1)[:, 0] = g.numpy.choice([-127, 127], shape[0])
    step = 2.0 ** -round(math.log2(30 * math.sqrt(integers[0].size)))
    return integers, np.float32(step * g.numpy.choice([1, 1, 2], shape[0]))


def conv(g, x, width=None, same=False, depthwise=False):
    """Its result is not stored yet."""
    channels = ops.channels_of(x)
    attributes = ops.window(g, x, [1, 1, 3, 3, 2] + [5] * (channels <= 32 and x.rank < 5), same, dilate=True)
    shape = [channels, 1] if depthwise else [width or max(g.channels(), 8), channels]
    integers, steps = filters(g, shape + attributes["kernel_shape"])
    weights = constant(g, integers, steps)
    units = steps * quantizer_of(x)[0]
    bias = constant(g, np.int32(g.noise(shape[:1], 0.3) / units), units)
    y = g.Conv(x, weights, bias, group=channels if depthwise else 1, **attributes)
    return g.choose([g.Relu, g.Identity, lambda y: g.Clip(y, 0.0, 6.0), lambda y: g.LeakyRelu(y, alpha=0.125)])(y)


def block(g, x):
    return stored(g, conv(g, source(g, x), depthwise=g.chance(0.2)))


def operator_block(g, x):
    """As ONNX Runtime's QOperator format has it. Its own sums of signed weights saturate without VNNI."""
    x = source(g, x)
    quantizer = quantizer_of(x)
    require(quantizer[1].dtype == np.uint8)
    attributes = ops.window(g, x, [1, 3], False, dilate=True)
    integers, steps = filters(g, [max(g.channels(), 8), ops.channels_of(x), *attributes["kernel_shape"]])
    bias = np.int32(g.noise(steps.shape, 1000))
    weights = np.uint8(np.int16(integers) + 128), steps, np.full(steps.shape, 128, np.uint8)
    y = g.QLinearConv(x.operands[0], *quantizer, *weights, *quantizer, bias, **attributes)
    return dequantized(g, y, quantizer)


def residual(g, x):
    x = source(g, x)
    require(ops.channels_of(x) >= 8)
    y = conv(g, x, ops.channels_of(x), same=True)
    y = g.Add(*g.random.sample([x, stored(g, y) if g.chance(0.4) else y], 2))
    return stored(g, g.Relu(y) if g.chance(0.5) else y)


def concat(g, x):
    x = source(g, x)
    parts = [x, *(stored(g, conv(g, x, same=True), like=x) for _ in range(g.between(1, 3)))]
    g.random.shuffle(parts)
    return stored(g, g.Concat(*parts, axis=1), like=x)


def picked(g, x):
    """Ops that only choose among their input's elements."""
    x = source(g, x)
    require(x.rank == 4)

    def max_pool(g, x):
        return g.MaxPool(x, **ops.window(g, x, [2, 3, 5], g.chance(0.5), dilate=False))

    def transposed(g, x):
        return g.Transpose(x, perm=[0, 1, 3, 2])

    return stored(g, g.choose([max_pool, max_pool, ops.upsample, ops.slice_, transposed])(g, x), like=x)


def product(g, x):
    x = source(g, x)
    require(x.shape[-1])
    integers, steps = filters(g, [max(g.channels(), 8), x.shape[-1]])
    return stored(g, g.MatMul(x, constant(g, integers.T, steps, axis=1)))


# How often each is tried.
MOTIFS = {block: 6, operator_block: 2, residual: 3, concat: 3, picked: 4, product: 1}
