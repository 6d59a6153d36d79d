"""Times every ONNX model of the zoo on the CPU, beside ONNX Runtime. PLANISH_ZOO names the zoo."""

import argparse
import functools
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from .. import process
from ..peers_cpu import median_ms

TURN_SECONDS = 0.5


def pixels(zoo: Path, height: int, width: int) -> np.ndarray:
    with Image.open(zoo / "images/bus.jpg") as image:
        return np.asarray(image.resize((width, height)))[None]


def inputs_of(zoo: Path) -> dict[str, list[np.ndarray]]:
    def planes(height: int, width: int, mean: float = 0, scale: float = 255) -> np.ndarray:
        return np.ascontiguousarray((pixels(zoo, height, width).transpose(0, 3, 1, 2) - mean) / scale, np.float32)

    sound = np.sin(np.arange(576, dtype=np.float32) / 7)[None] / 4
    return {
        "onnx/fastestdet": [planes(352, 352)],
        "onnx/picodet_xs_320_nms": [planes(320, 320, 114.0, 58), np.array([[0.3, 0.4]], np.float32)],
        "onnx/silero_vad_16k_op15": [sound, np.zeros((2, 1, 128), np.float32), np.array(16000)],
        "onnx/ssd_mobilenet_1class_dynamic": [pixels(zoo, 480, 640)],
        "onnx/ssd_mobilenet_person_cat_dog": [pixels(zoo, 256, 256)],
        "onnx/ultraface_rfb_320": [planes(240, 320, 127.0, 128)],
        "onnx/vittrack": [planes(128, 128), planes(256, 256)],
        **{f"onnx/yunet_n_{kind}": [planes(320, 320, scale=1)] for kind in ("dynamic", "int8_qoperator")},
        **{f"yolov5n/yolov5n_{kind}": [planes(640, 640)] for kind in ("static", "dynamic", "end2end_nms", "qdq_int8")},
    }


def measure(model: Path, inputs: list[np.ndarray], folder: Path, args: argparse.Namespace) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = args.threads, 3
    feed = {}
    flags = ["--device", "cpu", "--threads", args.threads, "--seconds", TURN_SECONDS, "--json"]
    for number, declared in enumerate(onnxruntime.InferenceSession(model, options).get_inputs()):
        feed[declared.name] = inputs[number]
        np.save(folder / f"{model.stem}.{number}.npy", inputs[number])
        flags += ["--input", f"{declared.name}={folder}/{model.stem}.{number}.npy"]
    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(json.loads(process.run(os.environ["PLANISH_BIN"], "bench", model, *flags).stdout)["median_ms"])
        # A session of its own for each turn, so that its threads do not spin through Planish's.
        theirs.append(
            median_ms(functools.partial(onnxruntime.InferenceSession(model, options).run, None, feed), TURN_SECONDS)
        )
    return f"| {model.stem} | {min(ours):.3g} | {min(theirs):.3g} | {min(theirs) / min(ours):.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench zoo", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the models with one of these in their name")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant, of which the best counts")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the inputs there")
    args = parser.parse_args()
    if not os.environ.get("PLANISH_ZOO"):
        parser.error("set PLANISH_ZOO to the folder of trained models")
    zoo = Path(os.environ["PLANISH_ZOO"])
    print("| Model | Planish, ms | ONNX Runtime, ms | Speed-up |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.work or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for name, inputs in inputs_of(zoo).items():
            if not args.words or any(word in name for word in args.words):
                print(measure(zoo / f"{name}.onnx", inputs, folder, args), flush=True)


if __name__ == "__main__":
    main()
