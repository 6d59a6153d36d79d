"""Simplifies every ONNX model of the zoo, beside onnx-simplifier and onnxslim. PLANISH_ZOO names the zoo."""

import argparse
import functools
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxsim
import onnxslim

import planish


def count_nodes(graph: onnx.GraphProto) -> int:
    inner = (x.g for node in graph.node for x in node.attribute if x.type == onnx.AttributeProto.GRAPH)
    return len(graph.node) + sum(map(count_nodes, inner))


def by_planish(model: Path, result: Path, check: bool) -> None:
    graph = planish.Graph(model)
    graph.simplify(check=check)
    graph.save(result)


def contestants(model: Path, result: Path) -> dict[str, tuple[list[object], Callable[[], object]]]:
    """The command and the library call of each, from file to file. Only Planish checks its result unasked."""
    ours: list[object] = [os.environ["PLANISH_BIN"], "simplify", model, "-o", result]
    return {
        "Planish": (ours, lambda: by_planish(model, result, True)),
        "Planish, no check": ([*ours, "--no-check"], lambda: by_planish(model, result, False)),
        "onnx-simplifier": (
            [sys.executable, "-m", "onnxsim", model, result],
            lambda: onnx.save(onnxsim.simplify(onnx.load(model))[0], result),
        ),
        "onnxslim": (
            [sys.executable, "-m", "onnxslim", model, result],
            lambda: onnx.save(onnxslim.slim(onnx.load(model)), result),
        ),
    }


def seconds_of(call: Callable[[], object]) -> float:
    """Processor time, of all threads and child processes."""

    def used() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    start = used()
    call()
    return used() - start


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench simplify", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant, of which the best counts")
    args = parser.parse_args()
    if not os.environ.get("PLANISH_ZOO"):
        parser.error("set PLANISH_ZOO to the folder of trained models")
    totals: dict[str, list[float]] = {name: [0, 0, 0] for name in contestants(Path(), Path())}
    print(f"| Nodes | Before | {' | '.join(totals)} |\n|---{'|--:' * (len(totals) + 1)}|")
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.onnx"
        for model in sorted(Path(os.environ["PLANISH_ZOO"]).glob("*/*.onnx")):
            cells = [str(before := count_nodes(onnx.load(model).graph))]
            for name, (command, call) in contestants(model, result).items():
                run = functools.partial(subprocess.run, list(map(str, command)), capture_output=True, check=True)
                try:
                    whole = min(seconds_of(run) for _ in range(args.rounds))
                    nodes = count_nodes(onnx.load(result).graph)
                    alone = min(seconds_of(call) for _ in range(args.rounds))
                    cells.append(str(nodes))
                except subprocess.CalledProcessError:  # The model stays as it is, and takes no time.
                    nodes, whole, alone = before, 0, 0
                    cells.append("fails")
                totals[name] = [a + b for a, b in zip(totals[name], (nodes, whole, alone), strict=True)]
            print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)
    for row, (title, digits) in enumerate([("All", 0), ("Seconds, as a command", 2), ("Seconds, as a call", 2)]):
        print(f"| {title} | | {' | '.join(f'{total[row]:.{digits}f}' for total in totals.values())} |")


if __name__ == "__main__":
    main()
