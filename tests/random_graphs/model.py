"""The ONNX model of some tensors, and the way to a smaller one that fails alike."""

from dataclasses import dataclass, field, replace

from onnx import helper, numpy_helper

from oracle import session_of

from .tensors import RUNS, model_of


def serial_number(tensor):
    return [int(part) for part in tensor.name[1:].split("_")]


def declare(tensor):
    """Extents that vary together share a symbol."""
    shape = [runs[0] if len(set(runs)) == 1 else "d" + "_".join(map(str, runs)) for runs in tensor.extents]
    return helper.make_tensor_value_info(tensor.name, tensor.element_type, shape)


@dataclass(frozen=True)
class Model:
    outputs: list
    dead: list = field(default_factory=list)  # In the graph, but read by nothing.
    cuts: tuple = ()  # Inputs, in place of the nodes that computed them.

    @property
    def tensors(self):
        return sorted({x for end in self.outputs + self.dead for x in end.ancestry(self.cuts)}, key=serial_number)

    @property
    def inputs(self):
        return [x for x in self.tensors if x in self.cuts or not (x.node or x.is_constant)]

    @property
    def nodes(self):
        return list({x.node.name: x.node for x in self.tensors if x.node and x not in self.cuts}.values())

    def serialised(self):
        constants = [numpy_helper.from_array(x.values[0], x.name) for x in self.tensors if x.is_constant]
        return model_of(self.nodes, map(declare, self.inputs), map(declare, self.outputs), constants)

    def feeds(self):
        return [{x.name: x.values[run] for x in self.inputs} for run in range(RUNS)]

    def expected(self):
        session = session_of(self.serialised())
        return [session.run(None, feed) for feed in self.feeds()]

    def __str__(self):
        def operand(x):
            if not x.is_constant:
                return x.name
            return str(x.values[0].tolist()) if x.values[0].dtype == "int64" else f"{x.name}{x.shape}"

        def shapes(x):
            return " ".join(dict.fromkeys("x".join(map(str, value.shape)) for value in x.values))

        def line(x):
            if x in self.inputs:
                return f"{x.name} = input  # {shapes(x)}"
            arguments = [*map(operand, x.operands)]
            arguments += [f"{a.name}={helper.get_attribute_value(a)}" for a in x.node.attribute]
            return f"{x.name} = {x.node.op_type}({', '.join(arguments)})  # {shapes(x)}"

        lines = [line(x) for x in self.tensors if not x.is_constant]
        return "\n".join([*lines, f"return {', '.join(x.name for x in self.outputs)}"])

    def smaller(self):
        """Models with less in them, the boldest cuts first."""
        if self.dead:
            yield replace(self, dead=[])
        inner = [x for x in self.tensors if x.node and x not in self.cuts and x.is_well_conditioned()]
        yield from (replace(self, outputs=[x]) for x in inner if [x] != self.outputs)
        for dropped in self.outputs if len(self.outputs) > 1 else []:
            yield replace(self, outputs=[x for x in self.outputs if x is not dropped])
        for x in reversed(inner):
            cuts = (*self.cuts, *(y for y in self.tensors if y.node is x.node))
            if not set(cuts) & {*self.outputs, *self.dead}:
                yield replace(self, cuts=cuts)

    def reduced(self, fails):
        model = self
        while smaller := next(filter(fails, model.smaller()), None):
            model = smaller
        return model
