"""Times the zoo's TensorFlow SSDs, loops and NMS included, beside ONNX Runtime on the CPU.

Each run has another picture, and goes from a host tensor to host tensors. PLANISH_ZOO names the zoo.
"""

import argparse
import graphlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from PIL import Image

from .. import process

RUNS = 64
SIDE = 256
THREE_CLASSES, ONE_CLASS = "ssd_mobilenet_person_cat_dog", "ssd_mobilenet_1class_dynamic"


def widen_scores(graph: onnx.GraphProto, classes: int) -> None:
    """Gives each class predictor more classes, whose filters are its own with noise."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    random = np.random.default_rng(0)
    for node in graph.node:
        if node.op_type == "Conv" and "ClassPredictor" in node.name:
            for name in node.input[1:]:
                old = numpy_helper.to_array(constants[name])
                new = old.reshape(-1, 4, *old.shape[1:])[:, [0, *(1 + np.arange(classes) % 3)]]
                new = new * random.uniform(0.7, 1.3, new.shape).astype(np.float32)
                constants[name].CopyFrom(numpy_helper.from_array(new.reshape(-1, *old.shape[1:]), name))
        elif node.op_type == "Reshape" and "BoxPredictor" in node.name and constants[node.input[1]].dims == [3]:
            node.input[1] = f"{node.name}/wider"
            graph.initializer.append(numpy_helper.from_array(np.array([1, -1, classes + 1]), node.input[1]))


def in_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    made_by = {name: index for index, node in enumerate(nodes) for name in node.output}
    needs = {index: [made_by[name] for name in node.input if name in made_by] for index, node in enumerate(nodes)}
    for index, node in enumerate(nodes):
        if node.op_type == "If":  # Its branches read earlier nodes too.
            needs[index] += range(index)
    return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]


def widened(model: onnx.ModelProto, classes: int) -> onnx.ModelProto:
    """The SSD of three classes with more. A class's branch is as far from the one before as the third is from the
    second, in every constant."""
    widen_scores(model.graph, classes)
    body = [node for node in model.graph.node if node.op_type == "Loop"][-1].attribute[0].g
    constants = {x.name: numpy_helper.to_array(x) for x in (*model.graph.initializer, *body.initializer)}
    producers = {name: node for node in body.node for name in node.output}
    copies: dict[str, onnx.NodeProto] = {}

    def constant(value: np.ndarray) -> str:
        body.initializer.append(numpy_helper.from_array(np.asarray(value), f"wider{len(body.initializer)}"))
        return str(body.initializer[-1].name)

    def extrapolate(second: str, third: str, step: int) -> str:
        if second == third:
            return third
        if third in constants:
            return constant(constants[third] + step * (constants[third] - constants[second]))
        node = producers[third]
        if (key := f"{node.name}/{step}") not in copies:
            inputs = [extrapolate(*pair, step) for pair in zip(producers[second].input, node.input, strict=True)]
            copies[key] = onnx.helper.make_node(node.op_type, inputs, [f"{name}/{step}" for name in node.output], key)
            copies[key].attribute.extend(node.attribute)
        return f"{third}/{step}"

    def follows_nms(name: str) -> bool:
        node = producers.get(name)
        return node is not None and (
            node.op_type == "NonMaxSuppression" or follows_nms(node.input[-1 if node.op_type == "Gather" else 0])
        )

    for node in body.node:
        if node.op_type == "Reshape" and list(constants.get(node.input[1], ())) == [-1, 3]:
            node.input[1] = constant(np.array([-1, classes]))
        elif node.op_type == "Concat" and len(node.input) == 3 and follows_nms(node.input[0]):
            node.input.extend([extrapolate(node.input[1], node.input[2], step) for step in range(1, classes - 2)])
    nodes = list(body.node)
    del body.node[:]
    body.node.extend(in_order([*nodes, *copies.values()]))
    del model.graph.value_info[:], body.value_info[:]
    return model


def pictures(zoo: Path) -> list[np.ndarray]:
    files = sorted((zoo / "coco128/images/train2017").glob("*.jpg"))[:RUNS]
    arrays = [np.asarray(Image.open(file).convert("RGB").resize((SIDE, SIDE)))[None] for file in files]
    return [np.roll(arrays[run % len(arrays)], run // len(arrays), 2) for run in range(RUNS)]


def onnxruntime_turn(session: onnxruntime.InferenceSession, inputs: list[np.ndarray]) -> float:
    times = []
    for x in inputs:
        start = time.perf_counter()
        session.run(None, {session.get_inputs()[0].name: x})
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def measure(model: Path, inputs: list[np.ndarray], folder: Path, args: argparse.Namespace) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = args.threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it would spin through Planish's turn.
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    program, engine = os.environ["PLANISH_BIN"], folder / f"{model.stem}.engine"
    flags = ["--device", args.device, "--threads", args.threads]
    process.run(program, "build", model, "-o", engine, "--shape", f"1x{SIDE}x{SIDE}x3", *flags)
    for run in range(RUNS):
        flags += ["--input", f"{name}={folder}/{run}.npy"]

    ours, theirs = [], []
    for _ in range(args.rounds):
        done = process.run(program, "run", engine, "--output-dir", folder / "out", "--json", *flags)
        reports = [json.loads(line) for line in done.stdout.splitlines()]
        ours.append(statistics.median(report["ms"] for report in reports))
        theirs.append(onnxruntime_turn(session, inputs))
    at = [output.name for output in session.get_outputs()].index("detection_scores:0")
    for report, x in zip(reports, inputs, strict=True):
        np.testing.assert_allclose(np.load(report["outputs"][at]["file"]), session.run(None, {name: x})[at], atol=1e-4)
    return f"| {model.stem} | {min(ours):.3f} | {min(theirs):.3f} | {min(ours) / min(theirs):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench ssd", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant, of which the best counts")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the engines there")
    args = parser.parse_args()
    if not os.environ.get("PLANISH_ZOO"):
        parser.error("set PLANISH_ZOO to the folder of trained models")
    zoo = Path(os.environ["PLANISH_ZOO"])
    with tempfile.TemporaryDirectory() as temporary:
        folder, inputs = args.work or Path(temporary), pictures(zoo)
        folder.mkdir(parents=True, exist_ok=True)
        for run, x in enumerate(inputs):
            np.save(folder / f"{run}.npy", x)
        models = [zoo / f"onnx/{THREE_CLASSES}.onnx", zoo / f"onnx/{ONE_CLASS}.onnx", folder / "ssd_90_classes.onnx"]
        onnx.save(widened(onnx.load(models[0]), 90), models[2])
        print(f"| Model | Planish on {args.device}, ms | ONNX Runtime on cpu, ms | Ratio |\n|---|--:|--:|--:|")
        for model in models:
            print(measure(model, inputs, folder, args), flush=True)


if __name__ == "__main__":
    main()
