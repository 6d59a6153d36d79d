"""The zoo's other trained ONNX models, against ONNX Runtime."""

import wave

import numpy as np
import pytest
from PIL import Image

from oracle import BOUNDS, assert_agree, relative_error, session_of


def picture(zoo, height, width, name="images/bus.jpg"):
    with Image.open(zoo / name) as image:
        return np.asarray(image.resize((width, height)))[None]


def planes(zoo, height, width, mean=0, scale=255):
    return ((picture(zoo, height, width).transpose(0, 3, 1, 2).astype(np.float32) - mean) / scale).astype(np.float32)


def speech(zoo):
    with wave.open(str(zoo / "audio/speech_16k_3s.wav")) as file:
        samples = np.frombuffer(file.readframes(1152 + 4096), np.int16)[4096:].astype(np.float32) / 32768
    return [
        [rows, np.full((2, len(rows), 128), 0.1, np.float32), np.array(16000)]
        for rows in (samples[None, :576], samples.reshape(2, 576))
    ]


CROWD = "coco128/images/train2017/000000000395.jpg"

# For each run, the inputs in declared order.
RUNS = {
    "onnx/fastestdet": lambda zoo: [[planes(zoo, 352, 352)]],
    "onnx/picodet_xs_320_nms": lambda zoo: [[planes(zoo, 320, 320, 114, 58), np.float32([[0.3, 0.4]])]],
    "onnx/silero_vad_16k_op15": speech,
    "onnx/ssd_mobilenet_1class_dynamic": lambda zoo: [
        [picture(zoo, 580, 640, CROWD)],
        [np.concatenate([picture(zoo, 200, 150), picture(zoo, 200, 150, CROWD)])],
    ],
    "onnx/ssd_mobilenet_person_cat_dog": lambda zoo: [[picture(zoo, 256, 256)], [picture(zoo, 256, 256, CROWD)]],
    "onnx/ultraface_rfb_320": lambda zoo: [[planes(zoo, 240, 320, 127, 128)]],
    "onnx/vittrack": lambda zoo: [[planes(zoo, 128, 128), planes(zoo, 256, 256)]],
    "onnx/yunet_n_dynamic": lambda zoo: [[planes(zoo, 320, 256, scale=1)], [planes(zoo, 96, 160, scale=1)]],
    "onnx/yunet_n_int8_qoperator": lambda zoo: [[planes(zoo, 320, 256, scale=1)]],
    "yolov5n/yolov5n_end2end_nms": lambda zoo: [[planes(zoo, 640, 640)], [planes(zoo, 640, 640) * 0]],
    "yolov5n/yolov5n_qdq_int8": lambda zoo: [[planes(zoo, 640, 640)]],
}
QUANTISED = {"onnx/yunet_n_int8_qoperator", "yolov5n/yolov5n_qdq_int8"}


def unsteadiness(session, feed):
    """How far each output moves when one pixel moves by a step or two.

    One rounding that falls the other way does the same to a quantised model, as the layers after it magnify it.
    """
    ((name, x),) = feed.items()
    steady, errors = session.run(None, feed), []
    for row in range(100, 220, 30):
        nudged = x.copy()
        nudged[0, 1, row, 120] += x.max() / 127
        errors.append(list(map(relative_error, session.run(None, {name: nudged}), steady)))
    return np.max(errors, 0)


@pytest.mark.parametrize("name", RUNS)
def test_agrees_with_onnx_runtime(name, zoo, device, run_model):
    model = zoo / f"{name}.onnx"
    session = session_of(model)
    feeds = [{x.name: value for x, value in zip(session.get_inputs(), run, strict=True)} for run in RUNS[name](zoo)]
    results, _ = run_model(model, feeds, "--device", device, "--no-tune")
    for number, (feed, found) in enumerate(zip(feeds, results, strict=True)):
        wanted = session.run(None, feed)
        bounds = (
            np.maximum(5e-2, 2 * unsteadiness(session, feed)) if name in QUANTISED else [BOUNDS["fp32"]] * len(wanted)
        )
        for index, (one, expected, bound) in enumerate(zip(found, wanted, bounds, strict=True)):
            assert_agree([one], [expected], bound, f"run {number}, output {index}")


def test_efficient_nms_finds_what_onnx_nms_finds(zoo, device, run_model):
    feed = {"images": planes(zoo, 640, 640)}
    (rows,) = session_of(zoo / "yolov5n/yolov5n_end2end_nms.onnx").run(None, feed)
    model = zoo / "yolov5n/yolov5n_end2end_efficientnms_trt.onnx"
    [[count, boxes, scores, classes]], _ = run_model(model, [feed], "--device", device, "--no-tune")
    assert count.item() == len(rows) >= 3
    found = np.column_stack([boxes[0], classes[0], scores[0]])
    np.testing.assert_allclose(found[: len(rows)], rows[:, 1:], rtol=1e-3, atol=1e-3)
    assert not found[len(rows) :].any()
