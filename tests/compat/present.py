"""The versions and the public names of the Planish that is built."""

import inspect
import json
import re
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import planish

ROOT = Path(__file__).resolve().parents[2]
# Every x86-64 and Arm CPU has this instruction set.
ANY_CPU = {"PLANISH_CPU_ISA": "baseline"}
CPU_FLAGS = ["--device", "cpu", "--threads", "1"]


def manifest_of(engine: Path) -> Any:
    data = engine.read_bytes()
    offset, size = struct.unpack("<2Q", data[-40:-24])
    return json.loads(data[offset : offset + size])


def versions(program: Path, engine: Path, timings: Path) -> dict[str, str]:
    """`program` has just written the two files."""
    return {
        "release": planish.__version__.rpartition(".")[0],
        "engine": str(int.from_bytes(engine.read_bytes()[8:16], "little")),
        "timing cache": timings.read_text().split()[1],
        "library": (program.parents[1] / "lib/libplanish.so").readlink().name,
        "plugin": re.findall(r"#define PLANISH_PLUGIN_ABI (\d+)", (ROOT / "include/planish/plugin.h").read_text())[0],
    }


def flags(program: Path) -> dict[str, list[str]]:
    def listed(pattern: str, *command: str) -> list[str]:
        return re.findall(pattern, subprocess.check_output([program, *command, "--help"], text=True), re.MULTILINE)

    return {
        f"planish {command}": sorted({flag for line in listed(r"^  (-\S+)", command) for flag in line.split(",")})
        for command in listed(r"^  ([a-z]+)  ")
    }


def ray_flags() -> dict[str, list[str]]:
    found = {}
    for command in "detect", "serve":
        text = subprocess.check_output([sys.executable, "-m", "planish", "ray", command, "--help"], text=True)
        spellings = " ".join(re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE))
        found[f"planish ray {command}"] = sorted(re.findall(r"(?<!\S)-[\w-]+", spellings))
    return found


def routes() -> dict[str, list[str]]:
    """The server's paths, by method. This needs the extra `ray`, and starts nothing."""
    from planish.ray._protocol import Signature
    from planish.ray._routes import Bounds, Front

    table = Front(None, lambda: 0, Signature("net", [], []), None, Bounds(1, 1, 1)).application().routes
    served = [route for route in table if not route.path.endswith("/stats")]  # Those only refuse.
    return {method: sorted(route.path for route in served if method in route.methods) for method in ("GET", "POST")}


def python_names() -> dict[str, list[str]]:
    """Each function with its parameters, and each class with its members."""
    found = {}

    def add(name: str, value: object) -> None:
        if inspect.isfunction(value):
            found[name] = [parameter for parameter in inspect.signature(value).parameters if parameter != "self"]

    for name in planish.__all__:
        add(f"planish.{name}", value := getattr(planish, name))
        if inspect.isclass(value):
            members = {*vars(value), *inspect.get_annotations(value)}
            found[f"planish.{name}"] = sorted(member for member in members if not member.startswith("_"))
            constructor = [] if value is planish.Engine else ["__init__"]  # Only load() makes an engine.
            for member in constructor + found[f"planish.{name}"]:
                add(f"planish.{name}.{member}", vars(value).get(member))
    return found
