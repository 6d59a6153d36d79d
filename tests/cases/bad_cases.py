"""Broken files and wrong inputs of the kind that users meet by accident."""

import io
import zipfile

import numpy as np
from onnx import AttributeProto, ModelProto

from .expect import Broken, Case, refuses
from .models import Graph, f32, i64, noise, store_outside

WEIGHT = noise(256, 256)
FEATURES = {"features": noise(1, 256)}


def dense_model():
    g = Graph()
    return g.model(g.MatMul(g.input("features", [1, 256]), g.constant(WEIGHT, "fc.weight")))


def bad_file():
    checkpoint = io.BytesIO()
    with zipfile.ZipFile(checkpoint, "w") as archive:
        archive.writestr(zipfile.ZipInfo("best/data.pkl"), b"\x80\x02}q\x00.")
        archive.writestr(zipfile.ZipInfo("best/data/0"), WEIGHT.tobytes())
    for variant, contents in {
        "is_empty": b"",
        "is_truncated": dense_model().SerializeToString()[:100_000],
        "is_a_git_lfs_pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:"
        + b"5e" * 32
        + b"\nsize 29352217\n",
        "is_a_web_page": b"\n<!DOCTYPE html>\n<html><head><title>Sign in</title></head><body></body></html>\n",
        "is_a_pytorch_checkpoint": checkpoint.getvalue(),
    }.items():
        yield variant, Broken(contents, ["detector.onnx"], FEATURES, "detector.onnx")


def bad_cycle():
    g = Graph()
    g.Add(g.input("features", [1, 256]), "ring_b", out="ring_a", name="ring_add")
    g.Relu("ring_a", out="ring_b", name="ring_relu")
    return Broken(g.model(g.Neg("ring_b")), [{"ring_a", "ring_b", "ring_relu"}], FEATURES)


def bad_missing_tensor():
    g = Graph()
    y = g.Add(g.input("features", [1, 256]), "fc.bias", name="add_offset")
    return Broken(g.model(y), ["fc.bias"], FEATURES)


def bad_weights():
    short = dense_model()
    short.graph.initializer[0].raw_data = WEIGHT.tobytes()[:1000]
    yield "shorter_than_their_dims", Broken(short, ["fc.weight"], FEATURES)
    # The last product wraps round, in 64 bits, to the true element count.
    for variant, columns in [("huge", 2**40), ("negative", -256), ("overflowing", 2**56 + 256)]:
        model = dense_model()
        model.graph.initializer[0].dims[1] = columns
        yield f"with_{variant}_dims", Broken(model, ["fc.weight"], FEATURES)


def bad_result_too_large_for_memory():
    g = Graph()
    y = g.Expand(g.input("value", [1]), g.input("size", [2], np.int64), name="spread")
    return Case(g.model(y), [refuses({"value": f32([1]), "size": i64([2**21, 2**21])}, {"spread", "memory", "alloc"})])


def bad_unknown_ops_are_all_listed():
    g = Graph()
    y = g.Frobnicate(g.input("features", [1, 256]), domain="com.example")
    y = g.Wobble(g.Relu(y), domain="com.example")
    return Broken(g.model(g.Quux(y)), ["Frobnicate", "Wobble", "Quux"], FEATURES)


def bad_subgraphs_nested_1000_deep():
    """Put together as bytes, since protobuf's own classes stop at a depth of 100."""

    def with_field(message, name, payload):
        size, length = len(payload), bytearray()
        while size > 127:
            length.append(size & 127 | 128)
            size >>= 7
        tag = message.DESCRIPTOR.fields_by_name[name].number << 3 | 2
        return message.SerializeToString() + bytes([tag, *length, size]) + payload

    g = Graph()
    leaf = g.graph(g.Neg("features", out="y0"))
    nested = leaf.SerializeToString()
    for depth in range(1, 1001):
        g = Graph()
        if depth == 1000:
            g.input("features", [1, 256])
            g.input("flag", [], bool)
        g.If("flag", else_branch=leaf, out=f"y{depth}")
        node = g.nodes.pop()
        graph = g.graph(f"y{depth}")
        branch = with_field(AttributeProto(name="then_branch", type=AttributeProto.GRAPH), "g", nested)
        nested = with_field(graph, "node", with_field(node, "attribute", branch))
    header = ModelProto(ir_version=7, opset_import=[{"version": 13}])
    words = [{"net.onnx", "nested", "nesting", "deep", "depth"}]
    return Broken(with_field(header, "graph", nested), words, {**FEATURES, "flag": np.array(True)})


def bad_external_data():
    for variant, location, present in [
        ("outside_the_folder", "../private.bin", True),
        ("missing", "private.bin", False),
    ]:
        model = dense_model()
        data = store_outside(model.graph.initializer[0], location)
        yield variant, Broken(model, ["fc.weight", "private.bin"], FEATURES, files={location: data} if present else {})


def bad_input():
    g = Graph()
    rows = g.Gather(noise(10, 4), g.input("token_ids", [1, 37], np.int64), name="embed")
    model = g.model(g.Mul(rows, g.input("row_gain", [4])))
    ids, gain = np.zeros((1, 37), np.int64), noise(4)
    saved = io.BytesIO()
    np.save(saved, ids)
    for variant, inputs, words in [
        ("of_the_wrong_type", {"token_ids": f32(ids + 0.5), "row_gain": gain}, ["token_ids", {"int64", "i64"}]),
        ("of_the_wrong_shape", {"token_ids": ids[:, :29], "row_gain": gain}, ["token_ids", 37, 29]),
        ("of_the_wrong_rank", {"token_ids": ids[0], "row_gain": gain}, ["token_ids"]),
        ("missing", {"token_ids": ids}, ["row_gain"]),
        ("file_truncated", {"token_ids": saved.getvalue()[:-20], "row_gain": gain}, [{"token_ids", "in0.npy"}]),
    ]:
        yield variant, Case(model, [refuses(inputs, *words)])


def bad_engine():
    def flip_a_weight_bit(engine):
        start = engine.find(WEIGHT.tobytes()[:64])
        at = start + 1002 if start >= 0 else len(engine) // 2
        return engine[:at] + bytes([engine[at] ^ 0x40]) + engine[at + 1 :]

    for variant, spoil in {
        "with_a_flipped_bit": flip_a_weight_bit,
        "cut_in_half": lambda engine: engine[: len(engine) // 2],
        "cut_inside_its_header": lambda engine: engine[:10],
    }.items():
        yield variant, Case(dense_model(), [refuses(FEATURES, "net.engine")], spoil_engine=spoil)
