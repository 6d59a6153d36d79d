"""Darknet's layers in plain NumPy, for one picture. Running a network draws its weights, in the order of the file."""

import numpy as np

from cases.models import sigmoid


def over_sum(x):
    return x / (x.sum(0) + 1e-4)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


ACTIVATIONS = {
    "linear": lambda x: x,
    "logistic": sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "tanh": np.tanh,
    "leaky": lambda x: np.where(x > 0, x, 0.1 * x),
    "revleaky": lambda x: np.where(x > 0, x, 0.1 * x),
    "relie": lambda x: np.where(x > 0, x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507 * np.where(x > 0, x, 1.6732 * np.expm1(x)),
    "swish": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "gelu": lambda x: x / 2 * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)),
    "hard_mish": lambda x: np.select([x > 0, x > -2], [x, x * x / 2 + x], 0),
    "loggy": lambda x: 2 * sigmoid(x) - 1,
    "ramp": lambda x: np.maximum(x, 0) + 0.1 * x,
    "hardtan": lambda x: np.clip(x, -1, 1),
    "lhtan": lambda x: np.select([x < 0, x > 1], [0.001 * x, 0.001 * (x - 1) + 1], x),
    "plse": lambda x: np.select([x < -4, x > 4], [0.01 * (x + 4), 0.01 * (x - 4) + 1], x / 8 + 0.5),
    "stair": lambda x: np.floor(x / 2) + np.where(np.floor(x) % 2 == 0, 0, x % 1),
    "normalize_channels": lambda x: over_sum(np.maximum(x, 0)),
    "normalize_channels_softmax": lambda x: over_sum(np.exp(x)),
    "normalize_channels_softmax_maxval": lambda x: over_sum(np.exp(x - x.max(0))),
    # DeepStream-Yolo's.
    "silu": lambda x: x * sigmoid(x),
    "sigmoid": sigmoid,
    "softplus": lambda x: np.logaddexp(0, x),
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


def windows(x, size, strides, before, after, fill, dilation=1):
    x = np.pad(x, [(0, 0), (before, after), (before, after)], constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(x, [dilation * (size - 1) + 1] * 2, (1, 2))
    return every[:, :: strides[0], :: strides[1], ::dilation, ::dilation]


class Network:
    """Sections are written as for cases.models.darknet_cfg. Each method is one kind, and takes its keys."""

    def __init__(self, sections, picture):
        self.random, self.weights, self.filters = np.random.RandomState(0), [], {}
        self.picture, self.maps, self.rows = picture, [], []
        x = picture.astype(np.float64)
        for kind, *pairs in map(str.split, sections):
            keys = {key.replace("from", "source"): self.parse(value) for key, value in (p.split("=") for p in pairs)}
            default = "logistic" if kind in ("convolutional", "deconvolutional", "connected") else "linear"
            activation = ACTIVATIONS[keys.pop("activation", default)]
            x = activation(getattr(self, kind)(x, **keys))
            self.maps.append(x)
        self.output = np.array(self.rows) if self.rows else x

    @staticmethod
    def parse(value):
        if value[0].isalpha():
            return value
        numbers = [float(part) if "." in part else int(part) for part in value.split(",")]
        return numbers if len(numbers) > 1 else numbers[0]

    def draw(self, *shape, low=-1.0, high=1.0):
        self.weights.append(self.random.uniform(low, high, shape).astype(np.float32))
        return self.weights[-1]

    def norm(self, beta, eps=1e-5):
        gamma, mean, variance = self.draw(*beta.shape), self.draw(*beta.shape), self.draw(*beta.shape, low=0.05)
        return lambda y: gamma * (y - mean) / np.sqrt(variance + eps) + beta

    def draw_filters(self, channels, shape, batch_normalize=0, cbn=0, eps=1e-5, bias=None):
        normalized = batch_normalize or cbn
        norm = self.norm(self.draw(channels, 1, 1), eps) if normalized else lambda y: y
        shift = self.draw(channels, 1, 1) if (not normalized if bias is None else bias) else 0
        bound = np.prod(shape[1:]) ** -0.5
        return self.draw(*shape, low=-bound, high=bound), lambda y: norm(y + shift)

    def convolutional(self, x, filters, size=1, stride=1, pad=0, padding=0, groups=1, dilation=1, **keys):
        strides = keys.pop("stride_y", stride), keys.pop("stride_x", stride)
        border = (size // 2 if pad else padding) * dilation
        if "share_index" in keys:
            w, finish = self.filters[keys["share_index"] % len(self.maps)]
        else:
            w, finish = self.draw_filters(filters, (filters, len(x) // groups, size, size), **keys)
        self.filters[len(self.maps)] = w, finish
        parts = zip(
            np.split(windows(x, size, strides, border, border, 0, dilation), groups), np.split(w, groups), strict=True
        )
        return finish(np.concatenate([np.einsum("chwij,fcij->fhw", *part) for part in parts]))

    def deconvolutional(self, x, filters, size, stride, pad, groups=1, **keys):
        w, finish = self.draw_filters(filters, (len(x), filters // groups, size, size), **keys)
        y = np.zeros((groups, filters // groups, *((extent - 1) * stride + size for extent in x.shape[1:])))
        for (c, i, j), value in np.ndenumerate(x):
            y[c * groups // len(x), :, i * stride : i * stride + size, j * stride : j * stride + size] += value * w[c]
        cut = (size - 1) // 2 * pad
        return finish(np.concatenate(y)[:, cut : y.shape[2] - cut, cut : y.shape[3] - cut])

    def connected(self, x, output, batch_normalize=0):
        bias = self.draw(output, 1, 1)
        y = (self.draw(output, x.size, low=-0.1, high=0.1) @ x.ravel())[:, None, None]
        return self.norm(bias)(y) if batch_normalize else y + bias

    def batchnorm(self, x):
        return self.norm(self.draw(len(x), 1, 1))(x)

    def implicit(self, x, filters, atoms=1):
        return self.draw(filters, atoms, 1)

    implicit_add = implicit_mul = implicit

    def pool(self, x, stride=1, size=None, padding=None, **keys):
        size = size or stride
        padding = size - 1 if padding is None else padding
        strides = keys.get("stride_y", stride), keys.get("stride_x", stride)
        return windows(x, size, strides, padding // 2, padding - padding // 2, np.nan)

    def maxpool(self, x, maxpool_depth=0, out_channels=1, **keys):
        if maxpool_depth:
            return np.stack([x[first::out_channels].max(0) for first in range(out_channels)])
        return np.nanmax(self.pool(x, **keys), (3, 4))

    def local_avgpool(self, x, **keys):
        return np.nanmean(self.pool(x, **keys), (3, 4))

    def avgpool(self, x):
        return x.mean((1, 2), keepdims=True)

    def upsample(self, x, stride=2, scale=1):
        return scale * x.repeat(stride, 1).repeat(stride, 2)

    def reorg(self, x, stride, reverse=0, by_output=False):
        c, h, w = x.shape
        shape = (c // stride**2, h * stride, w * stride) if reverse else (c * stride**2, h // stride, w // stride)
        c, h, w = shape if by_output else x.shape
        block, channel = np.divmod(np.arange(c)[:, None, None], c // stride**2)
        row, column = np.arange(h)[:, None] * stride + block // stride, np.arange(w) * stride + block % stride
        places = ((channel * h * stride + row) * w * stride + column).ravel()
        return x.ravel()[np.argsort(places) if reverse else places].reshape(shape)

    def reorg3d(self, x, **keys):
        return self.reorg(x, by_output=True, **keys)

    def softmax(self, x, groups=1, temperature=1):
        return softmax(x.reshape(groups, -1) / temperature).reshape(x.shape)

    def dropout(self, x):
        return x

    activation = cost = empty = silence = dropout

    def route(self, x, layers, groups=1, group_id=0):
        return np.concatenate([np.split(self.maps[i], groups)[group_id] for i in np.atleast_1d(layers)])

    def shortcut(self, x, source, weights_type=None, weights_normalization="none"):
        terms = [x, *(self.maps[i][: len(x)] for i in np.atleast_1d(source))]
        w = np.ones(len(terms))
        if weights_type:
            w = self.draw(len(terms), len(x) if weights_type == "per_channel" else 1, 1, 1, low=-0.3)
        name = {"none": "linear", "relu": "normalize_channels", "softmax": "normalize_channels_softmax_maxval"}
        padded = [np.pad(term, [(0, len(x) - len(term)), (0, 0), (0, 0)]) for term in terms]
        return sum(map(np.multiply, ACTIVATIONS[name[weights_normalization]](w), padded))

    def sam(self, x, source, scale_wh=0):
        return x * self.maps[source]

    scale_channels = control_channels = sam

    def shift_channels(self, x, source):
        return x + self.maps[source]

    def yolo(self, x, classes, num, anchors, mask=None, scale_x_y=1, new_coords=0):
        pairs = np.reshape(anchors, (num, 2))[np.atleast_1d(range(num) if mask is None else mask)]
        for cell, anchor, t in self.boxes(x, pairs):
            p = t if new_coords else sigmoid(t)
            size = (2 * t[2:4]) ** 2 if new_coords else np.exp(t[2:4])
            centre = cell + p[:2] * scale_x_y - (scale_x_y - 1) / 2
            self.rows.append([*centre * self.cell_size(x), *size * anchor, *p[4:]])
        return x

    def region(self, x, classes, num, anchors, **keys):
        for cell, anchor, t in self.boxes(x, np.reshape(anchors, (num, 2))):
            box = np.array([cell + sigmoid(t[:2]), np.exp(t[2:4]) * anchor]) * self.cell_size(x)
            self.rows.append([*box.ravel(), sigmoid(t[4]), *(softmax(t[5:]) if keys.get("softmax") else t[5:])])
        return x

    def cell_size(self, x):
        return np.divide(self.picture.shape, x.shape)[:0:-1]

    @staticmethod
    def boxes(x, anchors):
        for row, column in np.ndindex(x.shape[1:]):
            for anchor, fields in zip(anchors, np.split(x[:, row, column], len(anchors)), strict=True):
                yield np.array([column, row]), anchor, fields
