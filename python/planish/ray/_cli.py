"""The flags and exit statuses of `planish ray`. Nothing here needs the extra until a command runs."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from planish import Error
from planish.ray._errors import report
from planish.ray._recipe import Recipe

ENGINE_FLAGS = ["precision", "tune", "timing_cache", "require_tuned"]
DETECTOR_VALUES = ["conf", "iou", "max_detections", "max_candidates", "size", "resize", "pad", "color"]
DETECTOR_VALUES += ["head", "task", "keypoints", "anchors"]
DETECTOR_SWITCHES = ["agnostic", "every_class", "square"]
DETECTOR_BY_CLASS = ["class_conf", "class_iou"]


def whole(low: int, high: int = 10**6) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


def class_and_value(text: str) -> tuple[str, str]:
    name, colon, value = text.rpartition(":")
    if not colon:
        raise argparse.ArgumentTypeError(f"{text!r} is not CLASS:X")
    return name, value


def model_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name of letters, digits, '_', '.' and '-'")
    return text


def add_command(commands: Any, name: str, summary: str, workers: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    path = os.path.abspath  # Workers have folders of their own.
    parser.add_argument("model", metavar="MODEL", type=path, help="A model or an engine, at this path on every node")
    parser.add_argument("--json", action="store_true", help="Print the summary as JSON")
    add = parser.add_argument_group("Where it runs").add_argument
    add("--address", metavar="HOST:PORT", help="The Ray cluster to join, or auto (default: a new one on this machine)")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="(default: GPUs, if the cluster has any)")
    add("--workers", metavar="N", type=whole(1), help=f"Processes, each with an engine (default: {workers})")
    add("--threads", metavar="N", type=whole(1), help="The cores of each (default: an equal share, or 1 with a GPU)")
    add("--batch", metavar="N", type=whole(1), default=1, help="The most pictures or rows in a run (default: 1)")
    add = parser.add_argument_group("As for `planish detect`").add_argument
    add("--precision", choices=["fp32", "tf32", "fp16", "bf16", "int8"])
    add("--tune", choices=["none", "quick", "normal", "exhaustive"])
    add("--no-tune", dest="tune", action="store_const", const="none")
    add("--require-tuned", action="store_true")
    for flag in "--weights", "--names":
        add(flag, metavar="FILE", type=path)
    for flag in "--plugin", "--timing-cache":
        add(flag, metavar="FILE", type=path, action="append")
    for flag in DETECTOR_VALUES:
        add("--" + flag.replace("_", "-"), metavar="X")
    for flag in DETECTOR_BY_CLASS:
        add("--" + flag.replace("_", "-"), metavar="CLASS:X", type=class_and_value, action="append")
    for flag in DETECTOR_SWITCHES:
        add("--" + flag.replace("_", "-"), action="store_true")
    return parser


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("planish ray", description="Runs a model on the machines of a Ray cluster.")
    commands = parser.add_subparsers(dest="command", required=True)
    add = add_command(commands, "detect", "Find objects in a folder's pictures", "one a GPU, else a core").add_argument
    add("folder", metavar="FOLDER", type=Path, help="Pictures, at this path on every node")
    add("-o", "--output", metavar="DIR", type=Path, required=True, help="Results; those that it has are not made again")
    add("--format", choices=["parquet", "jsonl"], default="parquet", help="(default: parquet)")
    add = add_command(commands, "serve", "Serve a model over HTTP, as Triton does", "1").add_argument
    add("--name", type=model_name, help="The model's name in URLs (default: its file's, less the extension)")
    add("--host", default="127.0.0.1", help="The address to listen on (default: 127.0.0.1)")
    add("--port", metavar="N", type=whole(0, 65535), default=8000, help="0 is any that is free (default: 8000)")
    add("--batch-wait-ms", metavar="N", type=whole(0), default=2, help="The wait for a batch to fill (default: 2)")
    add("--max-queue", metavar="N", type=whole(1), default=64, help="The most requests under way (default: 64)")
    add("--max-request-mib", metavar="N", type=whole(1), default=64, help="The largest body (default: 64)")
    add("--timeout", metavar="N", type=whole(1), default=60, help="Seconds for a body, or its answer (default: 60)")
    return parser


def recipe_of(flags: argparse.Namespace) -> Recipe:
    given = {name: value for name, value in vars(flags).items() if value not in (None, False)}
    engine = {name: given[name] for name in ENGINE_FLAGS if name in given}
    detector = {name: given[name] for name in ["names", *DETECTOR_VALUES, *DETECTOR_SWITCHES] if name in given}
    detector |= {name: dict(given[name]) for name in DETECTOR_BY_CLASS if name in given}
    return Recipe(flags.model, flags.weights, flags.plugin or [], flags.batch, engine, detector)


def main(arguments: Sequence[str]) -> int:
    flags = make_parser().parse_args(arguments)
    sys.stdout = sys.stderr  # Ray prints its notices there. Results go to sys.__stdout__.
    # Ray reads these as it is imported.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_DATA_LOG_LEVEL", "ERROR")
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")  # Serve warns of its own calls.
    if flags.address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On Linux too, this keeps Ray's own ports on loopback.
    try:
        from ray.exceptions import RayError

        from planish.ray import _folder, _server
    except ModuleNotFoundError as error:
        return fail(f"{error}. `planish ray` needs its extra: pip install 'planish[ray]'", 1)
    try:
        return (_folder.run if flags.command == "detect" else _server.run)(recipe_of(flags), flags)
    except RayError as error:  # A worker's traceback, which Ray has printed. The cause comes last.
        return fail(str(error).strip().rpartition("\n")[2], 1)
    except (Error, OSError) as error:
        return fail(error, 1)
    except ValueError as error:
        return fail(error, 2)
    except KeyboardInterrupt:
        return fail("interrupted", 1)


def fail(cause: object, status: int) -> int:
    report(cause)
    return status
