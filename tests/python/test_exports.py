"""Real networks, as tests/exports/make.py exports them, against ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from oracle import assert_agree, session_of

FOLDER = os.environ.get("PLANISH_EXPORTS")
MODELS = sorted(Path(FOLDER).resolve().glob("*.onnx")) if FOLDER else []


def in_order_of(wanted, found):
    """Rows of [1, boxes, 6] that are sorted by score change places where two scores differ only by rounding."""
    if found.shape != wanted.shape or found.shape[::2] != (1, 6):
        return found
    nearest = np.abs(wanted[0, :, None] - found[0]).max(2).argmin(1)
    return found[:, nearest] if np.allclose(found[0, nearest, 4], found[0, :, 4], atol=1e-5) else found


def detr_scores(outputs):
    odds = np.exp(outputs[0][0])
    return (odds / odds.sum(1, keepdims=True))[:, :-1].max(1)


# The score of each detection. They are compared apart, or the boxes would hide them.
SCORES = {
    **dict.fromkeys(["yolov8n", "yolo11n"], lambda outputs: outputs[0][0, 4:].max(0)),
    **dict.fromkeys(["yolo26n", "rtdetr-l"], lambda outputs: outputs[0][0, :, 4]),
    **dict.fromkeys(["ssdlite", "faster_rcnn"], lambda outputs: outputs[1]),
    "detr": detr_scores,
}


@pytest.mark.skipif(not FOLDER, reason="heavy: ./dev test --exports runs it")
@pytest.mark.parametrize("model", MODELS or [None], ids=lambda path: path and path.stem)
def test_a_real_export(model, device, run_model):
    assert model, f"PLANISH_EXPORTS is {FOLDER}, which holds no model"
    name = model.name.split(".")[0]
    feeds = [dict(np.load(path)) for path in sorted(model.parent.glob(f"{name}.*.npz"))]
    results, _ = run_model(model, feeds, "--device", device, "--no-tune")
    session = session_of(model)
    for number, (feed, outputs) in enumerate(zip(feeds, results, strict=True)):
        expected = session.run(None, feed)
        found = list(map(in_order_of, expected, outputs))
        assert_agree(found, expected, 1e-4, f"inputs {number}")
        if scores_of := SCORES.get(name):
            assert len(np.unique(scores_of(expected).round(3))) >= 5, "too few distinct scores to compare"
            assert_agree([scores_of(found)], [scores_of(expected)], 1e-4, f"the scores of inputs {number}")


@pytest.mark.skipif(not FOLDER, reason="heavy: ./dev test --exports runs it")
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_a_real_export_of_t5_keeps_just_its_residual_stream_wide(exporter, device, planish, run_model, tmp_path):
    model = MODELS[0].with_name(f"t5_encoder.{exporter}.onnx")
    feeds = [dict(np.load(path)) for path in sorted(model.parent.glob("t5_encoder.*.npz"))]
    np.savez(tmp_path / "sample.npz", **feeds[0])
    flags = ("--device", device, "--no-tune", "--precision", "fp16", "--calib", tmp_path, "--json")
    kept = json.loads(planish("build", model, "-o", "e", *flags).stdout)["kept_wide"]
    assert 1 <= len(kept) <= 4 and {one["tensor"] for one in kept} == {"result"}
    results, _ = run_model("e", feeds, "--device", device, "--no-tune")
    for feed, outputs in zip(feeds, results, strict=True):
        assert_agree(outputs, session_of(model).run(None, feed), 1e-2, exporter)
