"""The networks on a GPU at fp16, beside torch.compile, beside their floor, and beside Planish's other ways to run them.

Builds are not timed, so they run side by side and share their compiled kernels. That can only make the tuner's choices
worse. The engines are then timed one at a time. Variants are built for batch 1 of the six standard networks.
"""

import argparse
import dataclasses
import json
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from .. import models, report
from ..case import Case, start_exports
from ..measure import Engine, Settings, check, take_turns
from ..peers_gpu import Network, TorchPeer, compile_torch_peers
from ..report import PLANISH, Row, say

CORES = len(os.sched_getaffinity(0))
VARIANTS = ("dynamic", "mma", "bf16", "tf32")


def engine_of(case: Case, variant: str, settings: Settings, cache: str) -> Engine:
    if variant in ("bf16", "tf32"):
        settings = dataclasses.replace(settings, precision=variant)
    stand_in = "sm_80" if variant == "mma" else ""  # An A100 has mma.sync, and no wgmma.
    return Engine(case, settings, cache, dynamic=variant == "dynamic", stand_in=stand_in)


def floor_ms(layers: list[dict[str, float]], flops_a_second: float, bytes_a_second: float) -> float:
    return 1000 * sum(max(layer["flops"] / flops_a_second, layer["bytes"] / bytes_a_second) for layer in layers)


def print_variants(rows: dict[tuple[Case, str], Row], variants: list[str]) -> None:
    """Each variant's time over fp16's."""
    print(f"\n| Network | {' | '.join(variants)} |\n|---{'|--:' * len(variants)}|")
    ratios: dict[str, list[float]] = {variant: [] for variant in variants}
    for case in dict.fromkeys(case for case, variant in rows if variant):
        cells, plain = [], rows[case, ""]
        for variant in variants:
            row = rows[case, variant]
            if row.status == plain.status == "ok":
                ratios[variant].append(row.ms[PLANISH] / plain.ms[PLANISH])
                cells.append(f"{row.ms[PLANISH]:.3f} ms, {ratios[variant][-1]:.2f}")
            else:
                cells.append(f"{row.status} {row.message}")
        print(f"| {case.name} | {' | '.join(cells)} |")
    means = (f"{statistics.geometric_mean(found):.2f}" if found else "" for found in ratios.values())
    print(f"| Geometric mean | {' | '.join(means)} |")


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench variants", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=list(models.MODELS), default=list(models.MODELS))
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32], help="of the standard networks; others take 1")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results and profiles there")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[2] / "build/bench", metavar="DIR")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    settings = Settings(Path(os.environ["PLANISH_BIN"]), "cuda", "fp16", CORES, rounds=2)
    cases = [
        Case(name, batch, args.work.resolve(), "dynamic" in args.variants and batch == 1 and name in models.STANDARD)
        for batch in args.batch
        for name in args.networks
        if batch == 1 or name in models.STANDARD
    ]
    varied = [case for case in cases if case.batch == 1 and case.name in models.STANDARD]
    wanted = [(case, "") for case in cases] + [(case, variant) for variant in args.variants for case in varied]
    with ExitStack() as stack:
        cache = os.environ.get("PLANISH_CACHE_DIR") or stack.enter_context(tempfile.TemporaryDirectory())
        engines = {key: engine_of(*key, settings, cache) for key in wanted}
        exports = start_exports(cases, stack)
        peers = compile_torch_peers(cases, "fp16", stack)

        def built(key: tuple[Case, str]) -> Row:
            exports[key[0]].result()
            row = check(engines[key])
            say(f"{key[0]} {key[1]}: {row.status}, error {row.error}, {row.build_s} s {row.message}")
            return row

        with ThreadPoolExecutor(max(1, CORES // 4)) as builders:
            rows = dict(zip(wanted, builders.map(built, wanted), strict=True))
        say("Timing")
        peaks = stack.enter_context(TorchPeer()).call(Network.peaks).result()
        for (case, variant), row in rows.items():
            if row.status == "ok":
                engine = engines[case, variant]
                take_turns({PLANISH: engine.turn, **({} if variant else peers[case])}, settings.rounds, row)
                row.layers = engine.profile()
                row.floor_ms = floor_ms(row.layers, *peaks)
            if args.json:
                results = {f"{case} {variant}".strip(): dataclasses.asdict(r) for (case, variant), r in rows.items()}
                args.json.write_text(json.dumps({"peaks": peaks, "rows": results}))

    print(f"The floors are for {peaks[0] / 1e12:.0f} TFLOP/s and {peaks[1] / 1e12:.2f} TB/s.")
    for standard in True, False:
        if plain := [rows[case, ""] for case in cases if (case.name in models.STANDARD) == standard]:
            print(report.table(plain, timed=False))
    if varied and args.variants:
        print_variants(rows, args.variants)
    return int(any(row.status != "ok" for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
