"""Adds nodes to a graph, and makes the random choices."""

import itertools
import random

import numpy as np
from onnx import helper

from .tensors import RUNS, Tensor, as_stored_in_fp16, evaluate

ODD_CHANNELS = [1, 2, 3, 4, 5, 6, 7, 9, 12, 15, 16, 17, 20, 24, 31, 33, 47, 65]
# Tensor cores and in-place Concat have conditions of alignment, which odd counts would hardly ever meet.
ALIGNED_CHANNELS = [8, 16, 16, 24, 32, 32, 40, 48, 64, 72, 128]


class Unsuitable(Exception):
    """The motif does not apply to the tensor it was given."""


def require(condition):
    if not condition:
        raise Unsuitable


class Builder:
    """`g.Relu(x)` adds a node and returns its result, or a list of them given `outputs=COUNT`.

    An operand that is not a Tensor becomes a constant (Python's integers as int64), and None is an omitted one.
    """

    def __init__(self, seed, dynamic):
        self.random, self.numpy = random.Random(seed), np.random.RandomState(seed)
        self.choose, self.between = self.random.choice, self.random.randint
        self.dynamic = dynamic
        self.alignment = self.choose([0, 0.5, 0.9, 1])
        self.ids = itertools.count()
        self.pool = []  # The tensors that a later motif may read.
        self.fresh = []  # Those of the motif under way.

    def chance(self, probability):
        return self.random.random() < probability

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def channels(self):
        return self.choose(ALIGNED_CHANNELS if self.chance(self.alignment) else ODD_CHANNELS)

    def axis(self, x):
        return 1 if x.rank > 1 and self.chance(0.4) else self.random.randrange(x.rank)

    def either_sign(self, axis, x):
        return axis - x.rank if self.chance(0.3) else axis

    def noise(self, shape, scale=1.0, mean=0.0):
        return np.asarray(self.numpy.standard_normal(shape) * scale + mean, np.float32)

    def leaf(self, prefix, values, is_constant):
        return Tensor(f"{prefix}{next(self.ids)}", values, [as_stored_in_fp16(value) for value in values], is_constant)

    def constant(self, value):
        value = np.asarray(value)
        return self.leaf("c", [value.astype(np.float32) if value.dtype.kind == "f" else value] * RUNS, True)

    def input(self, extents, values_of=None):
        values = [(values_of or self.noise)(shape) for shape in zip(*extents, strict=True)]
        self.fresh.append(self.leaf("x", values, False))
        return self.fresh[-1]

    def first_input(self):
        rank = self.weighted({4: 17, 3: 2, 5: 1})
        largest = {3: 70, 4: self.choose([9, 14, 23]), 5: 6}[rank]
        shape = [self.between(1, 3), self.choose([3, self.channels()])]
        shape += [self.between(3, largest) for _ in range(rank - 2)]
        extents = [(extent,) * RUNS for extent in shape]
        if self.dynamic:
            for axis in self.choose([[0], [rank - 1], range(2, rank), *[[0, *range(2, rank)]] * 3]):
                opt = shape[axis]
                least = self.between(1 if axis == 0 or self.chance(0.2) else opt // 2 + 1, opt)
                extents[axis] = (opt, least, 3 if axis == 0 and least < 3 else opt + self.between(1, 5))
        self.pool.append(self.input(extents))
        return self.pool[-1]

    def attempt(self, motif, x):
        """A list of the motif's result, or an empty one if it does not apply or the result is of no use."""
        self.fresh = []
        try:
            require(x.rank)
            y = motif(self, x)
        except Unsuitable:
            return []
        # The engine holds the intermediates too, and may do so in FP16.
        overflows = any(np.any(np.abs(value) > 1e4) for tensor in self.floats() for value in tensor.values)
        if overflows or not y.node or not y.is_well_conditioned():
            return []
        self.pool += [tensor for tensor in self.floats() if tensor.is_well_conditioned()]
        return [y]

    def floats(self):
        return [tensor for tensor in self.fresh if tensor.values[0].dtype == np.float32]

    def __getattr__(self, op_type):
        if not op_type[0].isupper():
            raise AttributeError(op_type)

        def add(*operands, outputs=None, **attributes):
            operands = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in operands]
            number = next(self.ids)
            names = [f"t{number}" + (f"_{i}" if outputs else "") for i in range(outputs or 1)]
            node = helper.make_node(op_type, [x.name if x else "" for x in operands], names, f"n{number}", **attributes)
            results = evaluate(node, [x for x in operands if x])
            require(all(value.size < 1_000_000 for y in results for value in y.values))
            self.fresh += results
            return results if outputs else results[0]

        return add
