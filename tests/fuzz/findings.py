"""Inputs that once gave a crash, a report from a sanitizer or unbounded work, each with what must be said of it.

The limits in the messages are the fuzzer's own: see lower_limits() in target.cpp.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, GraphProto, TensorProto, helper

from cases.models import Graph, noise

from .seeds import engine_parts

HUGE = 2**62
LEAST, MOST = -(2**63), 2**63 - 1


class Finding(NamedTuple):
    name: str
    target: str
    contents: bytes
    verdict: str  # A part of the message, or "ok".


def of_model(name: str, g: Graph, output: str, verdict: str, opset: int = 23) -> Finding:
    return Finding(name, "onnx", g.model(output, opset=opset, ir_version=10).SerializeToString(), verdict)


def of_node(name: str, verdict: str, op: str, *operands: Any, opset: int = 23, **attributes: Any) -> Finding:
    """A tuple stands for a float32 input of that shape. Any other operand is a constant."""
    g = Graph()
    names = [g.input(f"x{i}", x) if isinstance(x, tuple) else x for i, x in enumerate(operands)]
    return of_model(name, g, getattr(g, op)(*names, **attributes), verdict, opset)


def unrolling() -> Iterator[Finding]:
    too_many = "with its loops unrolled the model has more than 4000 tensors"
    g = Graph()
    body = Graph(g)
    x = body.input("row", [])
    for _ in range(200):
        x = body.Neg(x)
    yield of_model("scan", g, g.Scan(g.input("x", [40]), body=body.graph(x), num_scan_inputs=1), too_many)

    g = Graph()
    body = Graph(g)
    body.input("trip", [], np.int64)
    body.output(body.input("again", [], bool), bool)
    steps = body.LSTM(g.input("x", [40, 1, 1]), noise(1, 4, 1), noise(1, 4, 1), hidden_size=1)
    yield of_model("lstm_in_a_loop", g, g.Loop(40, "", body=body.graph(steps)), too_many)


def nested_calls(name: str, verdict: str, levels: list[Graph], **attributes: Any) -> Finding:
    """Function F0 has the nodes of the first level, and so on. The model calls the last."""
    g = Graph()
    y = getattr(g, f"F{len(levels) - 1}")(g.input("a", [], bool), domain="local", **attributes)
    model = g.model(y, opset=17)
    for number, level in enumerate(levels):
        model.functions.append(helper.make_function("local", f"F{number}", ["a"], ["b"], level.nodes, []))
    return Finding(name, "onnx", model.SerializeToString(), verdict)


def functions() -> Iterator[Finding]:
    def both_branches() -> Graph:
        g = Graph()
        g.If("a", out="b")
        for name in "then_branch", "else_branch":
            g.nodes[0].attribute.append(AttributeProto(name=name, ref_attr_name="body", type=AttributeProto.GRAPH))
        return g

    def passing_on(callee: int, body: GraphProto) -> Graph:
        g = Graph()
        getattr(g, f"F{callee}")("a", out="b", domain="local", body=body)
        return g

    def calling_twice(callee: int) -> Graph:
        g = Graph()
        call = getattr(g, f"F{callee}")
        call(call("a", domain="local"), out="b", domain="local")
        return g

    leaf = Graph()
    levels = [both_branches(), *(passing_on(i, both_branches().graph("b")) for i in range(50))]
    verdict = "it has more than 1000 nodes"
    yield nested_calls("graph_doubled_by_each_call", verdict, levels, body=leaf.graph(leaf.Not("a", out="c")))

    leaf = Graph()
    leaf.Constant(value_ints=[0] * 4000, out="b")
    verdict = "its functions expand to more than 262144 bytes"
    yield nested_calls("list_copied_by_each_call", verdict, [leaf, *map(calling_twice, range(6))])


def sizes() -> Iterator[Finding]:
    yield of_node("input_of_many_axes", 'input "x0" has 33 axes, and the limit is 32', "ReduceSum", (1,) * 33)
    window = {"kernel_shape": [2**24] * 2, "pads": [2**24 - 1] * 2 + [0, 0]}
    verdict = f"read {2**48} elements of each channel, and the limit is 65536"
    yield of_node("window_of_padding", verdict, "MaxPool", noise(1, 1, 1, 1), **window)
    values, indices = (
        helper.make_tensor("v", TensorProto.FLOAT, [1], [1]),
        helper.make_tensor("i", TensorProto.INT64, [1, 2], [5, 5]),
    )
    sparse = helper.make_sparse_tensor(values, indices, [HUGE, HUGE])
    yield of_node("sparse_tensor_past_the_limit", "the limit is 2^40 elements", "Constant", sparse_value=sparse)


def long_lists() -> Iterator[Finding]:
    """A few bytes make a list of any length."""
    for op, operands, axes in [("Unsqueeze", 1, 30_003), ("AffineGrid", 1, 30_000), ("Col2Im", 2, 30_002)]:
        g = Graph()
        y = getattr(g, op)(g.input("x", [1, 1, 1]), *[g.Expand([1], [30_000])] * operands)
        yield of_model(f"long_list_of_{op}", g, y, f"it asks for {axes} axes, and the limit is 32")
    grams = {"pool_int64s": [1], "ngram_counts": [0] * 900, "ngram_indexes": [0], "mode": "TF"}
    grams |= {"min_gram_length": 1, "max_gram_length": 900, "max_skip_count": 39}
    yield of_node("many_lengths_of_grams", "it takes more than 40 trips or steps", "TfIdfVectorizer", (2**30,), **grams)


def overflows() -> Iterator[Finding]:
    too_large = "the limit is 2^40 elements"
    yield of_node("batch_dims", "the indices [1,1] do not suit data [2,2]", "GatherND", (2, 2), [[0]], batch_dims=MOST)
    yield of_node("offset_group", too_large, "DeformConv", (4, 0, 2, 2), (1, 0, 1, 1), (4, 0, 2, 2), offset_group=HUGE)
    yield of_node("size_of_a_window", f"a table of {LEAST} elements", "HannWindow", LEAST, periodic=0)
    yield of_node("negative_image", "has a negative extent", "Col2Im", (1, 1, 1), [LEAST], [1], auto_pad="SAME_UPPER")
    yield of_node("huge_image", too_large, "Col2Im", (1, 1, 1), [MOST], [1], pads=[2, 2])
    yield of_node("range_by_a_fraction", "the step is 0.5, but the start is an integer", "Range", 0, 4, 0.5)
    empty = np.zeros((1, 1, 0, 2**20, 2**20), np.float32)
    far = {"strides": [2**24] * 3, "pads": [2**24, 0, 0] * 2}
    yield of_node("pool_far_in_the_padding", "ok", "MaxPool", empty, kernel_shape=[1, 1, 1], **far)
    yield of_node("conv_far_in_the_padding", "ok", "Conv", empty, noise(1, 1, 1, 1, 1), **far)


def wiring() -> Iterator[Finding]:
    yield of_node("upsample_to_sizes", "it takes scales, not sizes", "Upsample", (2,), "", "", (1,), opset=9)

    g = Graph()
    g.QLinearSigmoid(g.input("x", [2], np.uint8), 0.5, np.uint8(0), 0.5, out=["", "y"], domain="com.microsoft")
    yield of_model("first_output_left_out", g, "y", "it leaves out an output that is not optional")

    g = Graph()
    g.Reshape(g.NonZero(g.input("x", [4])), [-1], out=["", "y"])
    yield of_model("first_output_of_a_padded_op_left_out", g, "y", "it lists 2 outputs, but the op has no output 1")

    g = Graph()
    yield of_model("padded_input_that_is_ignored", g, g.Neg(1.0, g.NonZero(g.input("x", [4]))), "ok")

    g = Graph()
    g.Shape(g.NonZero(g.input("x", [4])), out=["shape", "y"])
    yield of_model("extra_output_of_a_padded_op", g, g.Neg("y"), "it lists 2 outputs, but the op has no output 1")

    g = Graph()
    product = g.Reshape(g.MatMul(g.input("a", [0, 2]), g.input("b", [2, 6])), [0, 2, 3])
    yield of_model("empty_residual_behind_a_view", g, g.Add(product, g.input("c", [0, 1, 1])), "ok")

    g = Graph()
    x = g.constant(noise(65))
    for _ in range(6):
        x = g.Slice(g.Concat(*[x] * 50, axis=0), [0], [65])
    yield of_model("constant_read_many_times_at_each_depth", g, x, "ok")


def engines() -> Iterator[Finding]:
    def changed(name: str, verdict: str, old: bytes = b"", new: bytes = b"", **options: object) -> Finding:
        manifest, sections = engine_parts(**options)
        assert old in manifest
        return Finding(name, "engine", manifest.replace(old, new) + b"\0" + sections, verdict)

    whole = "must be a whole number from 0 to"
    yield changed("offset", f"an offset {whole} {2**64 - 1}, not 1e+30", b'"offset": 64', b'"offset": 1e30')
    yield changed("cuda_major", f"cuda_major {whole} {2**31 - 1}, not {2**32}", b'major": 12', b'major": 4294967296')
    yield changed("byte", f"a byte of a name {whole} 255, not 300", lifted=[[300]])
    yield changed("workspace", f"the workspace {whole} {2**63 - 1}, not -1", workspace=-1)
    yield changed("extent", f"an extent {whole}", profiles=[{"opt": [{"input": "x", "shape": [1e19]}]}])
    for largest in -1, 1e39:
        verdict = f'the range of "x" must be a positive float32, not {largest}'
        yield changed(f"range_of_{largest}", verdict, ranges=[{"tensor": "x", "largest": largest, "signed": True}])
    yield changed("kind_that_is_not_utf8", "ok", b'"cuda"', b"[255]")
    yield changed("tactic_that_is_not_utf8", "ok", b'"mma"', b"[255]")


def other_files() -> Iterator[Finding]:
    header = repr({"descr": "|u1", "fortran_order": True, "shape": (1,) * 65}).encode()
    contents = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + b"\0"
    yield Finding("many_axes", "npy", contents, "it has 65 axes, and the limit is 64")
    yield Finding("long_path", "labels", b"L" + b"a/" * 8000 + b"images/val/a.jpg", 'cannot find "a/a/')
    timings = b"\nplanish-timings 1\n======== @/machine 2 cuda lender\n======== @/step "
    yield Finding("line_ends_converted_twice", "timings", timings + b"2 mma\r\r\n", "ok")
    yield Finding("unknown_effort", "timings", timings + b"258 mma\n", 'it has no winner for "step"')


def all_findings() -> Iterator[Finding]:
    for family in unrolling, functions, sizes, long_lists, overflows, wiring, engines, other_files:
        yield from family()
