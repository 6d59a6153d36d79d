"""Times a build with empty caches, one with warm caches, and the way from the engine file to the first result."""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from .. import models, process
from ..case import Case

LOADS = 5


def measure(case: Case, flags: list[str]) -> str:
    program = os.environ["PLANISH_BIN"]
    with tempfile.TemporaryDirectory() as folder:
        engine, env = Path(folder, "engine"), {"PLANISH_CACHE_DIR": f"{folder}/cache"}
        cold, warm = (process.run(program, "build", case.model, "-o", engine, *flags, env=env).seconds for _ in "12")
        run = (program, "run", engine, "--input", case.input, "--output-dir", folder, "--json", *flags)
        reports = [json.loads(process.run(*run, env=env).stdout) for _ in range(LOADS)]
    first = statistics.median(report["load_ms"] + report["ms"] for report in reports) / 1000
    return f"| {case.name} | {cold:.1f} s | {warm:.2f} s | {first:.3f} s |"


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench builds", description=__doc__, epilog="Other flags go to planish.")
    parser.add_argument("--network", choices=list(models.BOUNDS), default="yolov5s")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[2] / "build/bench", metavar="DIR")
    args, flags = parser.parse_known_args()
    args.work.mkdir(parents=True, exist_ok=True)
    case = Case(args.network, 1, args.work)
    case.export(threads=2)
    print(f"| Network | Cold build | Warm build | File to first result |\n|---|--:|--:|--:|\n{measure(case, flags)}")


if __name__ == "__main__":
    main()
