"""How costs grow: with a shape not seen before, with the number of nodes, and with the size of the weights."""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .. import process

SHAPES: dict[str, list[tuple[int, ...]]] = {
    "yolov5s": [(batch, 3, side, side + 32) for batch in (1, 2) for side in (96, 160, 224, 320)],
    "roberta": [(batch, tokens) for batch in (1, 3) for tokens in (7, 16, 33, 50)],
}
SQUARE = 4096  # The side of each matrix of a large model.


def planish(device: str, *arguments: object) -> process.Finished:
    return process.run(os.environ["PLANISH_BIN"], *arguments, "--device", device)


def new_shapes(device: str, work: Path) -> None:
    """What the first run at a shape takes beyond a later one."""
    from .. import models

    print("| Network | Extra for a new shape, median ms | Most, ms | Compilations |\n|---|--:|--:|--:|")
    for name, shapes in SHAPES.items():
        model, engine, inputs = work / f"{name}_dynamic.onnx", work / "engine", []
        if not model.exists():
            models.export(name, work, 1, dynamic=True)
        sample = models.sample(name, 1).numpy()
        precision = "fp32" if device == "cpu" else "fp16"
        flags = ["--shape", "x".join(map(str, sample.shape)), "--precision", precision, "--no-tune"]
        planish(device, "build", model, "-o", engine, *flags)
        for number, shape in enumerate([sample.shape, *shapes]):
            np.save(work / f"{number}.npy", np.resize(sample, shape))
            inputs += ["--input", f"input={work}/{number}.npy"] * 4
        done = planish(device, "run", engine, "--output-dir", work / "out", "--json", *inputs)
        runs = [json.loads(line) for line in done.stdout.splitlines()][4:]
        extra = [runs[at]["ms"] - min(run["ms"] for run in runs[at + 1 : at + 4]) for at in range(0, len(runs), 4)]
        compilations = sum(run["compilations"] for run in runs)
        print(f"| {name} | {statistics.median(extra):.1f} | {max(extra):.1f} | {compilations} |", flush=True)


class Chain:
    """A model in which each link reads the one before."""

    def __init__(self, shape: Sequence[int | str]) -> None:
        self.input = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.last = "x"

    def add(self, op: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.last = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [self.last], self.last, **attributes))  # type: ignore[arg-type]
        return self.last

    def constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def model(self) -> onnx.ModelProto:
        output = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "chain", [self.input], [output], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng().random(shape, np.float32) - np.float32(0.5)


def reshaped_by_data(c: Chain) -> str:
    x = c.last
    nothing = c.add("Min", c.add("ReduceMax", x, keepdims=0), np.zeros((), np.float32))
    return c.add("Reshape", x, c.add("Cast", c.add("Max", nothing, np.array([1, 8, 8, 8], np.float32)), to=7))


LINKS: dict[str, Callable[[Chain], str]] = {
    "element-wise": lambda c: c.add("Tanh", c.add("Add", c.last, noise(8, 1, 1))),
    "residual convolutions": lambda c: c.add("Add", c.last, c.add("Relu", c.add("Conv", c.last, noise(8, 8, 1, 1)))),
    "views": lambda c: c.add("Transpose", c.add("Concat", c.last, axis=1), perm=[0, 2, 3, 1]),
    "one tensor, many readers": lambda c: c.add("Add", c.last, c.add("Softmax", c.add("Mul", "x", noise(1)))),
    "shapes that follow data": reshaped_by_data,
}


def node_counts(device: str, work: Path) -> None:
    print("| Chain of | 2,000 nodes, s | 20,000 nodes, s | Ratio |\n|---|--:|--:|--:|")
    for name, link in LINKS.items():
        seconds = []
        for count in (2_000, 20_000):
            chain = Chain([1, 8, 8, 8])
            while len(chain.nodes) < count:
                link(chain)
            onnx.save(chain.model(), work / "chain.onnx")
            command = ("build", work / "chain.onnx", "-o", work / "engine", "--no-tune")
            seconds.append(min(planish(device, *command).seconds for _ in range(3)))
        print(f"| {name} | {seconds[0]:.3f} | {seconds[1]:.3f} | {seconds[1] / seconds[0]:.1f} |", flush=True)


def large_weights(device: str, work: Path) -> None:
    print("| Weights | Peak resident, MiB | Ratio | Build, s |\n|---|--:|--:|--:|")
    for gigabytes, external in ((1.1, False), (3, True)):
        chain = Chain([1, SQUARE])
        while (size := len(chain.constants) * SQUARE * SQUARE * 4) < gigabytes * 1e9:
            chain.add("Tanh", chain.add("MatMul", chain.last, noise(SQUARE, SQUARE)))
        with tempfile.TemporaryDirectory(dir=work) as folder:
            onnx.save(chain.model(), f"{folder}/large.onnx", save_as_external_data=external)
            done = planish(device, "build", f"{folder}/large.onnx", "-o", f"{folder}/engine")
        label = f"{size / 1e9:.1f} GB, {'external' if external else 'in one file'}"
        print(
            f"| {label} | {done.peak_mib:.0f} | {done.peak_mib * 2**20 / size:.2f} | {done.seconds:.1f} |", flush=True
        )


PARTS = {"shapes": new_shapes, "nodes": node_counts, "weights": large_weights}


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench scaling", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[2] / "build/bench/scaling", metavar="DIR")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for part in args.only:
        PARTS[part](args.device, args.work)
        print()


if __name__ == "__main__":
    main()
