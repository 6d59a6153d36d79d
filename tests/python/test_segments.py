"""Models whose path depends on their data."""

import numpy as np
import onnx

from cases.models import Graph, f32, noise


def test_a_loop_that_never_ends_on_made_up_inputs_builds_and_runs(device, planish, run_model, tmp_path):
    """`while min(x) < 100: x *= k`, with a tensor large enough for kernels. A build tries it with k = 1."""
    g = Graph()
    factor = g.Cast(g.input("k", [], np.int64), to=1)
    body = Graph(g)
    body.input("trip", [], np.int64)
    body.input("go_on", [], bool)
    grown = body.Mul(body.input("so_far", [128, 128]), factor)
    body.output(body.Less(body.ReduceMin(grown, keepdims=0), f32(100)), bool, [])
    y = g.Loop("", np.array(True), g.input("x", [128, 128]), body=body.graph(grown))
    onnx.save(g.model(y), tmp_path / "net.onnx")
    assert "not tuned" in planish("build", "net.onnx", "-o", "e", "--device", device).stderr

    x = noise(128, 128) / 4 + 1.5
    outputs, _ = run_model("e", [{"x": x, "k": np.array(k)} for k in (2, 4, 2)], "--device", device)
    assert [found.tolist() for (found,) in outputs] == [(x * gain).tolist() for gain in (128, 256, 128)]
