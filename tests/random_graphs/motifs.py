"""The building blocks of YOLOv5, v7 and v8, ResNet and MobileNet, and awkward relatives of them."""

import math

import numpy as np
from onnx import TensorProto, helper

from . import ops
from .builder import require
from .ops import INT64_MAX, activation, block, channels_of, conv, extent_of, shape_of
from .tensors import RUNS


def bottleneck(g, x):
    return g.Add(x, block(g, block(g, x, size=g.choose([1, 3]), same=True), channels_of(x), 3, same=True))


def c3(g, x):
    width = g.channels()
    deep = block(g, x, width, 1, same=True)
    for _ in range(g.between(0, 2)):
        deep = bottleneck(g, deep)
    return block(g, g.Concat(deep, block(g, x, width, 1, same=True), axis=1), size=1)


def c2f(g, x):
    parts = g.Split(block(g, x, 2 * g.channels(), 1, same=True), axis=1, outputs=2)
    for _ in range(g.between(1, 2)):
        parts.append(bottleneck(g, parts[-1]))
    return block(g, g.Concat(*parts, axis=1), size=1)


def elan(g, x):
    parts = [block(g, x, size=1, same=True) for _ in range(2)]
    for _ in range(g.between(1, 3)):
        parts.append(block(g, parts[-1], size=3, same=True))
    return block(g, g.Concat(*parts[::-1], axis=1), size=1)


def spp(g, x):
    """Pools in a chain, or side by side."""
    chained, parts = g.chance(0.6), [block(g, x, size=1)]
    for size in [5, 5, 5] if chained else [3, 5, 9]:
        count = x.rank - 2
        parts.append(g.MaxPool(parts[-1 if chained else 0], kernel_shape=[size] * count, pads=[size // 2] * 2 * count))
    return block(g, g.Concat(*parts, axis=1), size=1)


def pool_down(g, x):
    require(x.rank == 4)
    pooled = block(g, g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 1, 1]), size=1, same=True)
    strided = block(g, block(g, x, size=1, same=True), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return g.Concat(strided, pooled, axis=1)


def pyramid(g, x):
    """Down and up again. An odd extent comes back one too long, and is cropped."""
    require(x.rank == 4)
    y = ops.upsample(g, block(g, x, channels_of(x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    if y.extents != x.extents:
        y = g.Slice(y, [0, 0], shape_of(g, [extent_of(g, x, 2), extent_of(g, x, 3)]), [2, 3])
    return block(g, g.Concat(y, x, axis=1) if g.chance(0.7) else g.Add(y, x))


def focus(g, x):
    require(x.rank == 4 and min(x.least[2:]) > 1)
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    parts = [g.Slice(x, [i, j], [INT64_MAX if i else -1, INT64_MAX if j else -1], [2, 3], [2, 2]) for i, j in corners]
    return block(g, g.Concat(*parts, axis=1))


def resnet_block(g, x):
    require(x.rank == 4)
    width, strides = g.channels(), [g.choose([1, 2])] * 2
    main = block(g, block(g, x, size=1, same=True), kernel_shape=[3, 3], strides=strides, pads=[1] * 4)
    sides = [conv(g, main, width, 1, same=True), conv(g, x, width, kernel_shape=[1, 1], strides=strides)]
    return g.Relu(g.Add(*g.random.sample(sides, 2)))


def squeeze_excite(g, x):
    channels = channels_of(x)
    gate = conv(g, block(g, g.GlobalAveragePool(x), size=1), channels, 1)
    return g.Mul(x, g.choose([g.Sigmoid, g.HardSigmoid])(gate))


def depthwise(g, x, same=False):
    channels = channels_of(x)
    return block(g, x, channels * (1 if same else g.choose([1, 1, 1, 2])), g.choose([3, 3, 5]), same, channels)


def inverted_residual(g, x):
    y = depthwise(g, block(g, x, size=1, same=True), same=True)
    return g.Add(x, conv(g, squeeze_excite(g, y) if g.chance(0.3) else y, channels_of(x), 1, same=True))


def channel_shuffle(g, x):
    require(x.rank == 4)
    channels = channels_of(x)
    groups = g.choose([2, 3, 4])
    require(channels % groups == 0)
    n, h, w = (extent_of(g, x, axis) for axis in (0, 2, 3))
    y = g.Transpose(g.Reshape(x, shape_of(g, [n, groups, channels // groups, h, w])), perm=[0, 2, 1, 3, 4])
    y = g.Reshape(y, shape_of(g, [n, -1, h, w]))
    return ops.split(g, y) if g.chance(0.5) else y


def siblings(g, x):
    """Convolutions of one tensor, which may merge, with ends that differ."""
    channels_of(x)
    attributes = ops.window(g, x, [1, 1, 3], g.chance(0.6), dilate=True)
    width, alike = g.choose([None, g.channels()]), g.chance(0.5)
    parts = [(conv if alike else block)(g, x, width, groups=1, **attributes) for _ in range(g.between(2, 4))]
    parts = [g.Relu(part) for part in parts] if alike else parts
    if width and g.chance(0.6):  # One sibling is the other's residual.
        parts[:2] = [ops.arithmetic(g, *parts[:2])]
    g.random.shuffle(parts)
    return g.Concat(*parts, axis=g.axis(x) if width else 1)


def shared_weights(g, x):
    """Folding a batch norm into the weights of one convolution must leave the other's alone."""
    first = conv(g, x, channels_of(x), same=True)
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in first.node.attribute}
    second = g.Conv(g.choose([x, activation(g, first)]), *first.operands[1:], **attributes)
    return g.Add(ops.batch_norm(g, first), ops.batch_norm(g, second) if g.chance(0.5) else second)


def computed_weights(g, x):
    channels, width, count = channels_of(x), g.channels(), x.rank - 2
    weights = g.input([(extent,) * RUNS for extent in [width, channels] + [1] * count])
    return activation(g, g.Conv(x, g.Mul(weights, 1 / math.sqrt(channels))))


def grid_of(g, x):
    """Each cell's column, as YOLOv5 makes it from the map's shape: [1, 1, h, w, 1]."""
    h, w = (g.Gather(g.Shape(x), axis) for axis in (2, 3))
    columns = g.Expand(g.Range(0, w, 1), g.Concat(g.Unsqueeze(h, [0]), g.Unsqueeze(w, [0]), axis=0))
    return g.Unsqueeze(g.Cast(columns, to=TensorProto.FLOAT), [0, 1, 4])


def levels(g, x):
    require(x.rank == 4)
    return [x, block(g, x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)][: g.between(1, 2)]


def anchor_head(g, x):
    anchors, columns, rows = g.between(1, 3), g.choose([5, 6, 8, 13]), []
    for level in levels(g, x):
        n, h, w = (extent_of(g, level, axis) for axis in (0, 2, 3))
        y = g.Reshape(conv(g, level, anchors * columns, 1, same=True), shape_of(g, [n, anchors, columns, h, w]))
        y = g.Sigmoid(g.Transpose(y, perm=[0, 1, 3, 4, 2]))
        if g.chance(0.5):
            xy, wh, scores = g.Split(y, [2, 2, columns - 4], axis=4, outputs=3)
        else:
            xy, wh, scores = (g.Slice(y, [start], [end], [4]) for start, end in [(0, 2), (2, 4), (4, INT64_MAX)])
        # Boxes stay small, or they would hide the errors of the scores.
        xy = g.Mul(g.Add(g.Sub(g.Mul(xy, 2.0), 0.5), grid_of(g, level)), 0.125)
        wh = g.Mul(g.Pow(g.Mul(wh, 2.0), 2.0), g.noise([1, anchors, 1, 1, 2]))
        rows.append(g.Reshape(g.Concat(xy, wh, scores, axis=4), shape_of(g, [n, -1, columns])))
    return g.Concat(*rows, axis=1)


def distribution_head(g, x):
    bins, classes, rows = g.choose([4, 16]), g.channels(), []
    for level in levels(g, x):
        both = g.Concat(conv(g, level, 4 * bins, same=True), conv(g, level, classes, same=True), axis=1)
        rows.append(g.Reshape(both, [0, 0, -1]))
    sides, scores = g.Split(g.Concat(*rows, axis=2), [4 * bins, classes], axis=1, outputs=2)
    sides = g.Softmax(g.Transpose(g.Reshape(sides, [0, 4, bins, -1]), perm=[0, 2, 1, 3]), axis=1)
    near, far = g.Split(g.Reshape(g.Conv(sides, g.noise([1, bins, 1, 1])), [0, 4, -1]), axis=1, outputs=2)
    return g.Concat(g.Div(g.Sub(far, near), 2.0), g.Add(far, near), g.Sigmoid(scores), axis=1)


def ssd_head(g, x):
    columns = g.choose([4, 7, 8])
    maps = [conv(g, level, columns * g.between(1, 3), same=True) for level in levels(g, x)]
    y = g.Concat(*(g.Reshape(g.Transpose(y, perm=[0, 2, 3, 1]), [0, -1, columns]) for y in maps), axis=1)
    return g.choose([g.Sigmoid, g.Softmax, g.Identity])(y)


def classifier(g, x):
    channels_of(x)
    return ops.gemm(g, g.GlobalAveragePool(x) if g.chance(0.7) else g.ReduceMean(x, axes=range(2, x.rank), keepdims=0))


def norm(g, x):
    """LayerNorm or RMSNorm along any axis, in pieces, at times of a sum."""
    axis = g.axis(x)
    require(x.shape[axis] and 4 <= x.shape[axis] <= 1000)
    x = g.Add(x, ops.partner(g, x)) if g.chance(0.4) else x
    scale, bias = (g.noise([x.shape[axis]] + [1] * (x.rank - axis - 1), 0.3, mean) for mean in (1, 0))
    if axis == x.rank - 1 and g.chance(0.5):
        return g.LayerNormalization(x, scale, bias)
    y = g.Sub(x, g.ReduceMean(x, axes=[axis])) if g.chance(0.7) else x
    y = g.Mul(g.Div(y, g.Sqrt(g.Add(g.ReduceMean(g.Pow(y, 2.0), axes=[axis]), 0.01))), scale)
    return g.Add(y, bias) if g.chance(0.7) else y


def transformer_layer(g, x):
    """A product of the rows, reshaped back, and residuals: one that it can take, and one that only the norm can."""
    width = x.shape[-1]
    require(width and 4 <= width <= 200)
    rows = g.Gemm(g.Reshape(x, [-1, width]), g.noise([width, width], width**-0.5), g.noise([width]))
    y = g.Add(g.Reshape(rows, g.Shape(x)), x)
    return g.LayerNormalization(g.Add(g.Softmax(y), y), g.noise([width], 0.3, 1))


def keras_block(g, x):
    """Its padding is a node, and its activation follows a Concat."""
    require(x.rank == 4)
    padded = [g.Pad(x, [0, 0, before, before, 0, 0, 2 - before, 2 - before]) for before in (0, 1)]
    return g.Relu(g.Concat(*(conv(g, y, kernel_shape=[3, 3], strides=[1, 1], pads=[0] * 4) for y in padded), axis=1))


def attention(g, x):
    """Among the pixels of a map, with or without a mask."""
    channels_of(x)
    require(max(value[0, 0].size for value in x.values) <= 200)
    heads, size = g.between(1, 3), g.choose([4, 7, 8, 16, 24])
    q, k, v = (g.Reshape(conv(g, x, heads * size, 1, same=True), [0, heads, size, -1]) for _ in range(3))
    scores = g.Mul(g.MatMul(g.Transpose(q, perm=[0, 1, 3, 2]), k), size**-0.5)
    if g.chance(0.3):  # As exporters write where there is none.
        scores = g.Add(scores, g.ConstantOfShape(g.Shape(scores)))
    elif g.chance(0.5):
        scores = g.Add(scores, g.ReduceMean(k, axes=g.choose([[2], [1, 2]])))
    weights = g.Softmax(scores)
    if g.chance(0.5):
        y = g.MatMul(v, g.Transpose(weights, perm=[0, 1, 3, 2]))
    else:
        y = g.Transpose(g.MatMul(weights, g.Transpose(v, perm=[0, 1, 3, 2])), perm=[0, 1, 3, 2])
    extents = [extent_of(g, x, axis) for axis in range(2, x.rank)]
    return block(g, g.Reshape(y, shape_of(g, [0, heads * size, *extents])), size=1)


def nms_by_class(g, x):
    """The boxes that each class keeps, whose number depends on data. No precision rounds the inputs."""
    rows, classes = g.between(4, 30), g.between(2, 4)

    def distinct(shape):
        return np.float32(g.numpy.permutation(math.prod(shape)).reshape(shape) / 32)

    all_boxes = g.input([(rows,) * RUNS, (4,) * RUNS], distinct)
    all_scores = g.input([(rows,) * RUNS, (classes,) * RUNS], distinct)
    parts = []
    for number in range(classes):
        scores = g.Gather(all_scores, number, axis=1)
        at = g.Reshape(g.NonZero(g.Greater(scores, (rows + 0.5) / 32)), [-1])
        require(min(at.least) > 0)
        boxes, scores = g.Gather(all_boxes, at), g.Gather(scores, at)
        kept = g.NonMaxSuppression(g.Unsqueeze(boxes, [0]), g.Unsqueeze(scores, [0, 1]), [6], [0.3183099])
        parts.append(g.Gather(boxes, g.Gather(kept, 2, axis=1)))
    return g.Concat(*parts, axis=0)


# How often each is tried.
MOTIFS = {
    block: 8,
    siblings: 4,
    ops.concat: 8,
    ops.split: 5,
    ops.slice_: 4,
    ops.residual: 4,
    ops.broadcast: 3,
    ops.pool: 3,
    ops.transpose: 3,
    ops.reshape: 3,
    **dict.fromkeys([activation, depthwise, c2f, ops.pad, ops.resize, ops.matmul, channel_shuffle], 2),
    **dict.fromkeys([ops.batch_norm, ops.gather, ops.softmax, ops.reduce, ops.gemm, classifier], 1),
    **dict.fromkeys([bottleneck, c3, elan, spp, pool_down, pyramid, focus, resnet_block, squeeze_excite], 1),
    **dict.fromkeys([inverted_residual, shared_weights, anchor_head, distribution_head, ssd_head], 1),
    **dict.fromkeys([ops.long_chain, ops.expand, computed_weights, norm, attention, nms_by_class], 1),
    **dict.fromkeys([transformer_layer, keras_block], 1),
}
