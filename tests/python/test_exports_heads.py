"""With no flags but thresholds, `detect` finds what ultralytics does with each export of tests/exports/predict.py."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from test_heads import pixels_of

FOLDER = os.environ.get("PLANISH_EXPORTS")
ANSWERS = sorted(Path(FOLDER).resolve().glob("ultralytics/*.npz")) if FOLDER else []


@pytest.mark.skipif(not FOLDER, reason="heavy: ./dev test --exports runs it")
@pytest.mark.parametrize("answer", ANSWERS or [None], ids=lambda path: path and path.stem)
def test_a_real_export_gives_the_objects_of_ultralytics(answer, device, planish):
    assert answer, f"PLANISH_EXPORTS is {FOLDER}, which holds no results of ultralytics"
    expected = dict(np.load(answer))
    flags = ["square.png"] if "probs" in expected else ["picture.png", "--conf", 0.05, "--iou", 0.7]
    flags += ["--max-detections", 40, "--device", device, "--no-tune", "--json"]
    found = json.loads(planish("detect", answer.with_suffix(".onnx"), *flags, cwd=answer.parent).stdout)["detections"]
    if "probs" in expected:
        assert [x["class"] for x in found[:5]] == list(np.argsort(-expected["probs"])[:5])
        assert [x["score"] for x in found] == pytest.approx(np.sort(expected["probs"])[::-1][:40], abs=1e-5)
        return

    rows = np.array([[*x.get("oriented", x["box"]), x["score"], x["class"]] for x in found])
    wanted = expected["obb" if "obb" in expected else "boxes"]
    assert len(rows) == len(wanted) > 20
    order = np.abs(wanted[:, None] - rows).sum(2).argmin(1)  # Scores that differ by rounding may change places.
    assert rows[order] == pytest.approx(wanted, abs=0.02)
    assert rows[:, -2] == pytest.approx(wanted[:, -2], abs=1e-4)
    if "keypoints" in expected:
        assert np.array([found[i]["keypoints"] for i in order]) == pytest.approx(expected["keypoints"], abs=0.02)
    if "masks" in expected:
        masks = np.array([pixels_of(found[i]["mask"]) for i in order])
        assert (masks != expected["masks"]).sum() < 0.001 * expected["masks"].sum()
