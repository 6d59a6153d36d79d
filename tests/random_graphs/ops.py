"""One op, or a few that exporters write together, with random attributes. Each takes a Builder and a tensor."""

import math

import numpy as np

from .builder import require
from .tensors import RUNS

INT64_MAX = 2**63 - 1


def channels_of(x):
    require(x.rank in (3, 4, 5) and x.shape[1] is not None and x.shape[1] <= 400)
    return x.shape[1]


def per_channel(g, x, scale=0.3, mean=0.0):
    return g.noise([channels_of(x)] + [1] * (x.rank - 2), scale, mean)


def window(g, x, sizes, same, dilate):
    """The attributes of a window that fits. If `same`, it keeps the extents."""
    count = x.rank - 2

    def each(choices):
        return [g.choose(choices) for _ in range(count)] if g.chance(0.2) else [g.choose(choices)] * count

    kernel = each(sizes)
    strides = [1] * count if same else each([1, 1, 1, 2, 2, 3])
    dilations = each([2, 3]) if dilate and g.chance(0.12) else [1] * count
    reach = [d * (k - 1) for k, d in zip(kernel, dilations, strict=True)]
    attributes = {"kernel_shape": kernel, "strides": strides} | ({"dilations": dilations} if dilate else {})
    if max(dilations) == 1 and min(kernel) >= max(strides) and g.chance(0.08):
        return attributes | {"auto_pad": g.choose(["SAME_UPPER", "SAME_LOWER"])}
    pads = [r // 2 for r in reach] + [r - r // 2 for r in reach]
    if not same and g.chance(0.35):
        pads = [0] * 2 * count if g.chance(0.5) else [g.between(0, k - 1) for k in kernel * 2]
    require(all(x.least[2 + i] + pads[i] + pads[count + i] > reach[i] for i in range(count)))
    return attributes | {"pads": pads}


def conv(g, x, width=None, size=None, same=False, groups=None, **attributes):
    channels = channels_of(x)
    if groups is None:
        common = math.gcd(channels, width or channels)
        groups = g.choose([n for n in range(1, common + 1) if common % n == 0]) if g.chance(0.15) else 1
    width = width or (g.channels() if groups == 1 else groups * g.choose([1, 2, 3, 8 if groups < 9 else 1]))
    sizes = [size] if size else [1, 1, 1, 2, 3, 3, 3, 3] + ([5, 6, 7] if channels <= 32 and x.rank < 5 else [])
    attributes = attributes or window(g, x, sizes, same, dilate=True)
    shape = [width, channels // groups, *attributes["kernel_shape"]]
    weights = g.noise(shape, 1 / (max(x.rms, 0.01) * math.sqrt(math.prod(shape[1:]))))
    return g.Conv(x, weights, *([g.noise([width], 0.3)] if g.chance(0.75) else []), group=groups, **attributes)


def batch_norm(g, x):
    shape = [channels_of(x)]
    statistics = g.noise(shape, 0.3), np.abs(g.noise(shape)) + 0.5
    scale = g.noise(shape, 0.3, 1) * g.numpy.choice([1, 1, -1], shape)
    return g.BatchNormalization(x, scale, g.noise(shape, 0.3), *statistics, epsilon=g.choose([1e-5, 1e-3, 0.1]))


def activation(g, x):
    kinds = {
        lambda: g.Mul(x, g.Sigmoid(x)): 6,
        lambda: g.Mul(g.Sigmoid(x), x): 1,
        lambda: g.Relu(x): 4,
        lambda: g.LeakyRelu(x, alpha=0.1): 2,
        lambda: g.Clip(x, 0.0, 6.0): 2,
        lambda: g.Clip(x, None, 0.5): 0.5,
        lambda: g.HardSwish(x): 1,
        lambda: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)): 1,
        lambda: g.Sigmoid(x): 1,
        lambda: g.Tanh(x): 1,
        lambda: g.Mul(x, g.Tanh(g.Softplus(x))): 0.5,
        lambda: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5): 0.5,
        lambda: g.PRelu(x, per_channel(g, x)): 0.5,
        lambda: g.Where(g.Greater(x, 0.0), x, g.Mul(x, 0.2)): 0.5,
        lambda: g.Sqrt(g.Add(g.Pow(x, 2.0), 1.0)): 0.5,
        lambda: g.Exp(g.Neg(g.Abs(x))): 0.5,
    }
    return g.weighted(kinds)()


def arithmetic(g, a, b):
    kind = g.weighted({"Add": 6, "Mul": 3, "Sub": 3, "Max": 1, "Min": 1, "Div": 1})
    a, b = (b, a) if g.chance(0.5) else (a, b)
    return getattr(g, kind)(a, g.Add(g.Abs(b), 0.5) if kind == "Div" else b)


def block(g, x, *arguments, **options):
    """A convolution and what usually follows it."""
    y = conv(g, x, *arguments, **options)
    if g.chance(0.25):
        y = batch_norm(g, y)
    while g.chance(0.12):
        y = arithmetic(g, y, per_channel(g, y, mean=1) if g.chance(0.7) else g.noise([], mean=1))
    y = activation(g, y) if g.chance(0.8) else y
    return batch_norm(g, y) if g.chance(0.05) else y


def partner(g, x, free=None):
    """A tensor with the extents of x, except perhaps along the axis `free`."""

    def others(y):
        return y.rank, [runs for axis, runs in enumerate(y.extents) if axis != free]

    extents = list(x.extents)
    if free is not None:
        extents[free] = (g.channels() if free == 1 else g.between(1, 4),) * RUNS
    kind = g.weighted({"earlier": 5, "conv": 4, "pointwise": 2, "itself": 1, "input": 1, "constant": 1})
    if kind == "earlier" and (found := [y for y in g.pool if y is not x and others(y) == others(x)]):
        return g.choose(found)
    if kind in ("earlier", "conv") and x.rank in (3, 4, 5) and x.shape[1]:
        return block(g, x, extents[1][0], same=True)
    if kind == "constant" and all(len(set(runs)) == 1 for runs in extents):
        return g.constant(g.noise([runs[0] for runs in extents], g.choose([1, 1, 0])))
    if kind in ("constant", "input"):
        return g.input(extents)
    return x if kind == "itself" else activation(g, x)


def residual(g, x):
    y = arithmetic(g, x, partner(g, x))
    return activation(g, y) if g.chance(0.5) else y


def broadcast(g, x):
    """Either side may be the one that is spread."""
    kind = g.choose(["constant", "input", "reduced", "outer"])
    if kind in ("constant", "input"):
        extents = []
        for runs in x.extents[g.between(0, x.rank - 1) :]:
            may_keep = kind == "input" or len(set(runs)) == 1
            other = 3 if max(runs) == 1 and g.chance(0.5) else 1
            extents.append(runs if may_keep and g.chance(0.5) else (other,) * RUNS)
        return arithmetic(g, x, g.input(extents) if kind == "input" else g.noise([runs[0] for runs in extents]))
    first = g.ReduceMax(x, axes=[g.axis(x)]) if kind == "outer" else x
    return arithmetic(g, first, reduce(g, x, keepdims=1))


def long_chain(g, x):
    """More operands and more steps than one kernel takes."""
    y = conv(g, x, same=True) if g.chance(0.6) else x
    for _ in range(g.between(5, 14)):
        y = arithmetic(g, y, partner(g, y) if g.chance(0.4) else per_channel(g, y, mean=1))
        y = activation(g, y) if g.chance(0.4) else y
    return y


def expand(g, x):
    require(1 in x.shape)
    y = g.Expand(x, [g.between(1, 4) if extent == 1 else 1 for extent in x.shape])
    return g.choose([block, concat, residual, reduce, matmul])(g, y)


def concat(g, x, axis=None):
    axis = g.axis(x) if axis is None else axis
    parts = [x, *(partner(g, x, axis) for _ in range(g.choose([0, 1, 1, 1, 2, 2, 3])))]
    if g.chance(0.15):
        parts.append(g.choose(parts))
    empty = [g.Slice(x, [0], [0], [axis])] if g.chance(0.04) else []
    g.random.shuffle(parts)
    if len(parts) > 2 and g.chance(0.4):
        parts[:2] = [g.Concat(*parts[:2], axis=axis)]
    y = g.Concat(parts[0], *empty, *parts[1:], axis=g.either_sign(axis, x))
    return concat(g, g.choose([y, *parts])) if g.chance(0.15) else y


def split(g, x):
    """The parts go separate ways: some are changed or dropped, and the rest join again in another order."""
    axis = g.axis(x)
    extent = x.shape[axis]
    require(extent and extent > 1)
    unit = 8 if extent > 8 and g.chance(g.alignment) else 1
    places = range(unit, extent, unit)
    edges = [0, *sorted(g.random.sample(places, min(len(places), g.between(1, 3)))), extent]
    if extent % 2 == 0 and g.chance(0.3):
        parts = g.Split(x, axis=axis, outputs=2)
    else:
        parts = g.Split(x, np.diff(edges), axis=g.either_sign(axis, x), outputs=len(edges) - 1)
    parts = [g.choose([activation, residual])(g, part) if g.chance(0.4) else part for part in parts]
    parts = g.random.sample(parts, g.between(1, len(parts))) if g.chance(0.6) else parts
    return g.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


def slice_(g, x):
    def bounds(extent):
        start = g.choose([0, g.between(0, extent - 1), 8 * g.between(0, (extent - 1) // 8)])
        end = g.between(start + 1, extent)
        if g.chance(0.12):
            return -1, -INT64_MAX, g.choose([-1, -2])
        return start, g.choose([end, end - extent or INT64_MAX, INT64_MAX]), g.choose([1, 1, 1, 1, 2, 3])

    axes = sorted({g.axis(x) for _ in range(g.between(1, 2))})
    starts, ends, steps = zip(*(bounds(x.least[axis]) for axis in axes), strict=True)
    return g.Slice(x, starts, ends, [g.either_sign(axis, x) for axis in axes], steps)


def gather(g, x):
    axis = g.axis(x)
    shape = g.choose([[], [1], [5]] if x.rank > 1 else [[5]])
    return g.Gather(x, np.asarray(g.numpy.randint(-x.least[axis], x.least[axis], shape), np.int64), axis=axis)


def pool(g, x):
    require(x.rank in (3, 4, 5))
    if g.chance(0.15):
        return g.choose([g.GlobalAveragePool, g.GlobalAveragePool, g.GlobalMaxPool])(x)
    attributes = window(g, x, [2, 2, 3, 3, 5], g.chance(0.3), dilate=False)
    # Past the padding, and where a last window would hold nothing, the runtimes and their releases disagree.
    ceil = "pads" in attributes and not any(attributes["pads"]) and max(attributes["strides"]) == 2 and g.chance(0.5)
    if g.chance(0.6):
        return g.MaxPool(x, ceil_mode=int(ceil), **attributes)
    return g.AveragePool(x, ceil_mode=int(ceil), count_include_pad=int(not ceil and g.chance(0.5)), **attributes)


def pad(g, x):
    mode = g.choose(["constant", "constant", "constant", "reflect", "edge"])
    axes = range(2, x.rank) if x.rank > 2 and g.chance(0.7) else [g.axis(x)]
    most = [min(2, x.least[axis] - (mode == "reflect")) * (axis in axes) for axis in range(x.rank)]
    value = [0.75] if mode == "constant" and g.chance(0.3) else []
    y = g.Pad(x, [g.between(0, limit) for limit in most * 2], *value, mode=mode)
    return g.choose([block, pool])(g, y) if g.chance(0.6) else y


def upsample(g, x):
    scales = [1.0, 1.0] + [2.0] * (x.rank - 2)
    return g.Resize(x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def resize(g, x):
    require(x.rank == 4)
    if g.chance(0.3):
        return upsample(g, x)
    # At these scales no coordinate is so near a tie that rounding would decide which pixel is nearest.
    scales = [1.0, 1.0, *(g.choose([1.0, 2.0, 4.0, 0.5 if extent > 1 else 2.0]) for extent in x.least[2:])]
    if g.chance(0.4):
        return g.Resize(x, None, scales, nearest_mode=g.choose(["round_prefer_floor", "round_prefer_ceil", "floor"]))
    rule = g.choose(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
    sizes = shape_of(g, [extent_of(g, x, 0), extent_of(g, x, 1), g.between(2, 19), g.between(2, 19)])
    return g.Resize(x, None, None, sizes, mode="linear", coordinate_transformation_mode=rule)


def extent_of(g, x, axis):
    """A number, or the arithmetic on shapes that PyTorch writes."""
    if x.shape[axis] and g.chance(0.85):
        return x.shape[axis]
    return g.Unsqueeze(g.Gather(g.Shape(x), axis), [0])


def shape_of(g, extents):
    if all(isinstance(extent, int) for extent in extents):
        return extents
    return g.Concat(*([extent] if isinstance(extent, int) else extent for extent in extents), axis=0)


def reshape(g, x):
    extents = [extent_of(g, x, axis) for axis in range(x.rank)]
    axis, kind = g.axis(x), g.choose(["merge", "divide", "flatten", "unsqueeze", "squeeze", "there and back"])
    if kind == "merge":
        require(axis + 1 < x.rank)
        extents[axis : axis + 2] = [-1]
    elif kind == "divide":
        require(x.rank < 5 and x.shape[axis])
        extents[axis : axis + 1] = [g.choose([n for n in range(1, 9) if x.shape[axis] % n == 0]), -1]
    elif kind == "flatten":
        return g.Flatten(x, axis=axis)
    elif kind == "unsqueeze":
        require(x.rank < 5)
        return g.Unsqueeze(x, [axis])
    elif kind == "squeeze":
        require(x.rank > 1 and 1 in x.shape)
        return g.Squeeze(x, [x.shape.index(1)])
    else:
        x = activation(g, g.Reshape(x, [0, -1] if x.rank > 1 else [-1]))
    return g.Reshape(x, shape_of(g, extents))


def transpose(g, x):
    order = [0, *range(2, x.rank), 1] if x.rank > 2 and g.chance(0.4) else g.random.sample(range(x.rank), x.rank)
    y = g.Transpose(x, perm=order)
    if g.chance(0.5):
        return y
    between = g.choose([activation, broadcast, softmax, concat, slice_, matmul])(g, y)
    require(between.rank == x.rank)
    return g.Transpose(between, perm=np.argsort(order).tolist())


def softmax(g, x):
    y = g.Softmax(x, axis=g.either_sign(g.axis(x), x))
    return g.Mul(y, x) if g.chance(0.3) else y


def reduce(g, x, keepdims=None):
    axes = list(range(2, x.rank)) if x.rank > 2 and g.chance(0.3) else sorted({g.axis(x), g.axis(x)})
    keepdims = keepdims or int(len(axes) == x.rank or g.chance(0.6))
    kind = g.choose(["ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum"])
    if kind == "ReduceSum":
        return g.ReduceSum(x, axes, keepdims=keepdims)
    return getattr(g, kind)(x, axes=[g.either_sign(axis, x) for axis in axes], keepdims=keepdims)


def matmul(g, x):
    require(x.rank > 1)
    if g.chance(0.3):  # Both sides are computed, as in attention.
        require(max(x.extents[-2]) <= 200)
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        scores = g.Mul(g.MatMul(x, g.Transpose(partner(g, x), perm=order)), 1 / x.values[0].shape[-1])
        return g.MatMul(g.Softmax(scores), x) if g.chance(0.5) else scores
    left = g.chance(0.2)
    depth, width = x.shape[-2 if left else -1], g.channels()
    require(depth and depth <= 4000)
    weights = g.noise([depth, width], 1 / (max(x.rms, 0.01) * math.sqrt(depth)))
    y = g.MatMul(weights.T, x) if left else g.MatMul(x, weights)
    y = g.Add(y, g.noise([width, 1] if left else [width], 0.3)) if g.chance(0.6) else y
    return activation(g, y) if g.chance(0.5) else y


def gemm(g, x):
    x = x if x.rank == 2 else g.Flatten(x)
    flip_x, flip_weights = int(g.chance(0.15)), int(g.chance(0.6))
    depth, width = x.shape[1 - flip_x], g.channels()
    require(depth and depth <= 4000)
    weights = g.noise([width, depth] if flip_weights else [depth, width], 1 / (max(x.rms, 0.01) * math.sqrt(depth)))
    bias = g.choose([[], [g.noise([width])], [g.noise([width])], [g.noise([1, width])], [g.noise([1])]])
    factors = {"alpha": 0.5, "beta": -1.5} if g.chance(0.3) else {}
    y = g.Gemm(x, weights, *bias, transA=flip_x, transB=flip_weights, **factors)
    return activation(g, y) if g.chance(0.5) else y
