"""INT8 on the CPU: calibrated, beside our own fp32; and a Q/DQ file from ONNX Runtime's quantiser, beside that runtime.

The weights are seeded, so the errors only show that the engines work. Accuracy is measured with `planish eval`.
A YOLO's Q/DQ file gives its scores the scale of its boxes, which rounds them all to 0: an error of 1 in any runtime.
"""

import argparse
import dataclasses
import os
import tempfile
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from .. import models
from ..case import Case
from ..measure import Engine, Settings, cpu_peer, take_turns
from ..report import Row


class Quantised(Case):
    @property
    def model(self) -> Path:
        return self.folder / f"{self}_qdq.onnx"


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, path: Path) -> None:
        self.feeds = iter([{"input": np.load(path)}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def measure(case: Case, settings: Settings, cache: str) -> str:
    quantised = Quantised(case.name, case.batch, case.work)
    if not quantised.model.exists():  # Unsigned activations and signed weights are ONNX Runtime's fastest on x86.
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            case.model, quantised.model, OneSample(case.input), per_channel=True, activation_type=unsigned
        )
    narrow = dataclasses.replace(settings, precision="int8")
    engines = {"fp32": Engine(case, settings, cache), "int8": Engine(case, narrow, cache)}
    engines["qdq"] = Engine(quantised, narrow, cache)
    engines["qdq"].path = engines["qdq"].path.with_suffix(".qdq.engine")
    row = Row(case.name, case.batch, 0)
    for name, engine in engines.items():
        engine.build(row, *(["--calib", f"input={case.input}"] if name == "int8" else []))
    contestants = {name: engine.turn for name, engine in engines.items()}
    take_turns(contestants | {"peer": cpu_peer("onnxruntime", quantised, settings)}, settings.rounds, row)
    if row.status != "ok":
        raise SystemExit(row.message)
    fp32, int8, qdq, peer = row.ms.values()
    errors = " / ".join(f"{engines[name].error():.3f}" for name in ("int8", "qdq"))
    pairs = (f"{slow:.1f} | {fast:.1f} | {slow / fast:.2f}x" for slow, fast in ((fp32, int8), (peer, qdq)))
    return f"| {case.name} | {' | '.join(pairs)} | {errors} |"


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench int8", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=list(models.MODELS), default=["yolov5s", "yolov7", "resnet50"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant, of which the best counts")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[2] / "build/bench", metavar="DIR")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    settings = Settings(Path(os.environ["PLANISH_BIN"]), "cpu", "fp32", args.threads, args.rounds)
    print(
        "| Network | fp32 ms | int8 ms | Ratio | Q/DQ: ONNX Runtime ms | Planish ms | Ratio | Errors |\n|---"
        + "|--:" * 7
        + "|"
    )
    with tempfile.TemporaryDirectory() as empty:
        for name in args.networks:
            case = Case(name, 1, args.work.resolve())
            case.export(args.threads)
            print(measure(case, settings, os.environ.get("PLANISH_CACHE_DIR", empty)), flush=True)


if __name__ == "__main__":
    main()
