"""Checks Planish against ONNX Runtime on the benchmark networks, then times it beside its peers.

The peers are ONNX Runtime and OpenVINO on the CPU, and torch.compile and TensorRT on the GPU, as far as they are
installed. "vs PEER" is the peer's time over Planish's.
A wrong result is not timed, and fails the run; so does refusing a network named here.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

import torch

from . import models, peers_cpu, report
from .case import Case, start_exports
from .measure import Settings, cpu_peer, measure
from .peers_gpu import compile_torch_peers
from .peers_tensorrt import find_trtexec, tensorrt_peer
from .report import Contestant, Row, say

ROOT = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument(
        "networks", nargs="*", metavar="NETWORK", help=f"of {', '.join(models.MODELS)} (default: the first six)"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    parser.add_argument(
        "--precision", choices=["fp32", "tf32", "fp16", "bf16"], help="default: fp32 on the CPU, else fp16"
    )
    parser.add_argument("--batch", type=positive, nargs="+", help="default: 1 on the CPU, else 1 and 32")
    parser.add_argument("--threads", type=positive, default=CORES, help="of each contestant (default: all cores)")
    parser.add_argument("--rounds", type=positive, help="turns of each contestant (default: 5 on the CPU, else 2)")
    parser.add_argument("--peers", nargs="+", choices=list(peers_cpu.PEERS), help="on the CPU (default: all)")
    parser.add_argument("--check-only", action="store_true", help="check the results; no peers and no timing")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there, after each row")
    parser.add_argument(
        "--work", type=Path, default=ROOT / "build/bench", metavar="DIR", help="for exports and engines"
    )
    args = parser.parse_args()
    if unknown := set(args.networks) - set(models.MODELS):
        parser.error(f"there is no network {', '.join(unknown)}; choose from {', '.join(models.MODELS)}")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    if args.device == "cuda" and not torch.cuda.is_available():
        sys.exit("bench: --device cuda, but PyTorch finds no GPU")
    args.device = args.device or ("cuda" if torch.cuda.is_available() else "cpu")
    on_cpu = args.device == "cpu"
    args.precision = args.precision or ("fp32" if on_cpu else "fp16")
    args.batch = args.batch or ([1] if on_cpu else [1, 32])
    args.rounds = args.rounds or (5 if on_cpu else 2)
    return args


def results(cases: list[Case], settings: Settings, check_only: bool, wanted: list[str] | None) -> Iterator[Row]:
    with ExitStack() as stack:
        exports = start_exports(cases, stack)

        def row(case: Case, peers: dict[str, Contestant] | None) -> Row:
            if failure := exports[case].exception():
                return Row(case.name, case.batch, 0, "failed", f"not exported: {failure}")
            return measure(case, settings, peers)

        if check_only:  # Nothing is timed, so builds overlap. Each compiles on several cores.
            builders = stack.enter_context(ThreadPoolExecutor(max(1, CORES // 4)))
            yield from builders.map(row, cases, [None] * len(cases))
            return
        if settings.device == "cuda":
            peers = compile_torch_peers(cases, settings.precision, stack)
            if trtexec := find_trtexec():
                for case in cases:
                    peers[case]["tensorrt"] = tensorrt_peer(trtexec, case, settings.precision)
        else:
            names = [name for name in wanted or peers_cpu.PEERS if importlib.util.find_spec(name)]
            peers = {case: {name: cpu_peer(name, case, settings) for name in names} for case in cases}
        wait(exports.values())
        say("Building and timing, one at a time")
        yield from (row(case, peers[case]) for case in cases)


def main() -> int:
    args = parse_arguments()
    program = Path(os.environ.get("PLANISH_BIN") or ROOT / "build/bin/planish").resolve()
    settings = Settings(program, args.device, args.precision, args.threads, args.rounds)
    args.work.mkdir(parents=True, exist_ok=True)
    names = dict.fromkeys(args.networks or models.STANDARD)
    cases = [Case(name, batch, args.work.resolve()) for batch in dict.fromkeys(args.batch) for name in names]
    peers = [name for name in ("torch", *peers_cpu.PEERS) if importlib.util.find_spec(name)]
    about = {key: vars(args)[key] for key in ("device", "precision", "threads", "rounds")}
    about["versions"] = {name: importlib.metadata.version(name) for name in peers}

    rows = []
    for row in results(cases, settings, args.check_only, args.peers):
        rows.append(row)
        say(", ".join(f"{column} {text}" for column, text in row.cells(not args.check_only).items()))
        if args.json:
            report.write_json(args.json, about, rows)

    if built := next((row.build for row in rows if row.build), None):
        threads = f", {args.threads} threads" if args.device == "cpu" else ""
        versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
        print(f"\n{built['device_name']}, {built['precision']}{threads}; {versions}")
    print(report.table(rows, not args.check_only))
    tolerated = {"ok"} if args.networks else {"ok", "refused"}
    return int(not built or any(row.status not in tolerated for row in rows))


if __name__ == "__main__":
    sys.exit(main())
