"""The networks on a GPU at fp16, beside torch.compile, beside their floor, and beside Planish's other ways to run them.

Builds are not timed, so they run side by side and share their compiled kernels. That can only make the tuner's choices
worse. The engines are then timed one at a time. Variants are built at batch 1, but for int8. With
PLANISH_CACHE_DIR set, what that cache knows is not tuned again.
"""

import argparse
import dataclasses
import functools
import json
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import planish

from .. import models, process, report
from ..case import Case, start_exports
from ..measure import Engine, Settings, check, take_turns
from ..peers_gpu import Network, TorchPeer, compile_torch_peers
from ..report import PLANISH, Row, say

CORES = len(os.sched_getaffinity(0))
VARIANTS = ("int8", "dynamic", "mma", "bf16", "tf32")


def varies(case: Case, variant: str) -> bool:
    if variant == "int8":
        return "int8" in models.BOUNDS[case.name]
    return case.batch == 1 and case.name in models.STANDARD


def engine_of(case: Case, variant: str, settings: Settings, cache: str) -> Engine:
    if variant in ("int8", "bf16", "tf32"):
        settings = dataclasses.replace(settings, precision=variant)
    stand_in = "sm_80" if variant == "mma" else ""  # An A100 has mma.sync, and no wgmma.
    return Engine(case, settings, cache, dynamic=variant == "dynamic", stand_in=stand_in)


def calibrated(engine: Engine) -> list[str]:
    """The flags for a cache of the network's ranges, which are measured at batch 1."""
    one = dataclasses.replace(engine.case, batch=1)
    cache, source = engine.path.with_suffix(".calibration"), f"input={one.input}"
    flags = ["--precision", "int8", "--calib", source, "--calib-cache", cache, "--device", "cpu", "--no-tune"]
    process.run(engine.settings.program, "build", one.model, "-o", engine.path, *flags)
    return ["--calib-cache", str(cache)]


def floor_ms(layers: list[dict[str, float]], flops_a_second: float, bytes_a_second: float) -> float:
    return 1000 * sum(max(layer["flops"] / flops_a_second, layer["bytes"] / bytes_a_second) for layer in layers)


def print_variants(rows: dict[tuple[Case, str], Row], variant: str) -> None:
    print(f"\n| Network | {variant} ms | Over fp16's | Error |\n|---|--:|--:|--:|")
    ratios = []
    for case in (case for case, own in rows if own == variant):
        row, plain = rows[case, variant], rows[case, ""]
        if row.status == plain.status == "ok":
            ratios.append(row.ms[PLANISH] / plain.ms[PLANISH])
            print(f"| {case} | {row.ms[PLANISH]:.3f} | {ratios[-1]:.2f} | {row.error:.1e} |")
        else:
            print(f"| {case} | {row.status} {row.message} | | {row.error} |")
    if ratios:
        print(f"| Geometric mean | | {statistics.geometric_mean(ratios):.2f} | |")


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench variants", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=list(models.MODELS), default=list(models.MODELS))
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32], help="of the standard networks; others take 1")
    parser.add_argument("--rounds", type=int, default=2, help="turns of each contestant, of which the best counts")
    parser.add_argument("--no-peers", action="store_true", help="leave out torch.compile")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    parser.add_argument("--profile", action="store_true", help="with the time of each layer")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[2] / "build/bench", metavar="DIR")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    settings = Settings(Path(os.environ["PLANISH_BIN"]), "cuda", "fp16", CORES, args.rounds)
    cases = [Case(name, batch, args.work.resolve()) for batch in sorted({1, *args.batch}) for name in args.networks]
    cases = [case for case in cases if case.batch == 1 or case.name in models.STANDARD]
    wanted = [(case, "") for case in cases]
    wanted += [(case, variant) for variant in args.variants for case in cases if varies(case, variant)]
    with ExitStack() as stack:
        cache = os.environ.get("PLANISH_CACHE_DIR") or stack.enter_context(tempfile.TemporaryDirectory())
        engines = {key: engine_of(*key, settings, cache) for key in wanted}
        exports = start_exports(cases, stack)
        prober = stack.enter_context(TorchPeer())
        prober.submit(os.getpid)  # Starts its process meanwhile.
        peers = {} if args.no_peers else compile_torch_peers(cases, "fp16", stack)

        def built(key: tuple[Case, str]) -> Row:
            for case in key[0], dataclasses.replace(key[0], batch=1):
                exports[case].result()
            row = check(engines[key], *(calibrated(engines[key]) if key[1] == "int8" else []))
            if row.status == "ok" and not key[1]:
                row.layers = planish.load(engines[key].path, device="cuda", tune=False).report["layers"]
            say(f"{key[0]} {key[1]}: {row.status} {row.message}")
            return row

        with ThreadPoolExecutor(max(1, CORES // 3)) as builders:
            rows = dict(zip(wanted, builders.map(built, wanted), strict=True))
        peaks = prober.call(Network.peaks).result()
        say("Timing")
        for (case, variant), row in rows.items():
            if row.status == "ok":
                turn = functools.partial(engines[case, variant].turn, row if args.profile else None)
                take_turns({PLANISH: turn, **({} if variant else peers.get(case, {}))}, settings.rounds, row)
                row.floor_ms = floor_ms(row.layers, *peaks) if not variant else None
            if args.json:
                results = {f"{case} {variant}".strip(): dataclasses.asdict(r) for (case, variant), r in rows.items()}
                args.json.write_text(json.dumps({"peaks": peaks, "rows": results}))

    print(f"The floors are for {peaks[0] / 1e12:.0f} TFLOP/s and {peaks[1] / 1e12:.2f} TB/s.")
    for standard in True, False:
        if plain := [rows[case, ""] for case in cases if (case.name in models.STANDARD) == standard]:
            print(report.table(plain, timed=False))
    for variant in args.variants:
        print_variants(rows, variant)
    return int(any(row.status != "ok" for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
