"""Tensors that know their values, so that a graph is built with no shape rules and scaled to what really flows."""

from dataclasses import dataclass, field

import numpy as np
from onnx import NodeProto, ValueInfoProto, helper

from oracle import relative_error, session_of

OPSET = 17
RUNS = 3  # The sets of inputs of each graph. In a dynamic graph they have the opt, the min and the max shapes.


def as_stored_in_fp16(value):
    with np.errstate(over="ignore"):
        return value.astype(np.float16).astype(np.float32) if value.dtype == np.float32 else value


def model_of(nodes, inputs, outputs, initializers=()):
    graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8).SerializeToString()


@dataclass(eq=False)
class Tensor:
    name: str
    values: list  # One for each run.
    rounded: list  # The same, had every tensor up to this one been stored in FP16.
    is_constant: bool = False
    node: NodeProto | None = None  # None for an input or a constant.
    operands: list = field(default_factory=list)

    @property
    def rank(self):
        return self.values[0].ndim

    @property
    def extents(self):
        """For each axis, its extent in each run."""
        return list(zip(*(value.shape for value in self.values), strict=True))

    @property
    def shape(self):
        """None for an extent that varies."""
        return [runs[0] if len(set(runs)) == 1 else None for runs in self.extents]

    @property
    def least(self):
        return [min(runs) for runs in self.extents]

    @property
    def rms(self):
        return float(np.sqrt(np.mean(np.square(self.values[-1], dtype=np.float64))))

    @property
    def element_type(self):
        return helper.np_dtype_to_tensor_dtype(self.values[0].dtype)

    def is_well_conditioned(self):
        """Whether an error past the tests' bounds would be a fault, and not cancellation or overflow."""
        return self.values[0].dtype == np.float32 and all(
            0 < exact.size <= 150_000 and 0.01 < np.abs(exact).max() < 500 and relative_error(rounded, exact) < 2e-3
            for exact, rounded in zip(self.values, self.rounded, strict=True)
        )

    def ancestry(self, stop=()):
        """This tensor and those it is computed from, looking no further than the tensors in `stop`."""
        found, waiting = {}, [self]
        while waiting:
            if (tensor := waiting.pop()) not in found:
                found[tensor] = None
                waiting += [] if tensor in stop else tensor.operands
        return list(found)


def evaluate(node, operands):
    """The node's results. `operands` are the tensors that it names."""
    inputs = [helper.make_tensor_value_info(x.name, x.element_type, None) for x in dict.fromkeys(operands)]
    session = session_of(model_of([node], inputs, [ValueInfoProto(name=name) for name in node.output]))
    exact = [session.run(None, {x.name: x.values[run] for x in operands}) for run in range(RUNS)]
    rounded = [session.run(None, {x.name: x.rounded[run] for x in operands}) for run in range(RUNS)]
    return [
        Tensor(name, [run[i] for run in exact], [as_stored_in_fp16(run[i]) for run in rounded], False, node, operands)
        for i, name in enumerate(node.output)
    ]
