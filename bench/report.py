"""The results, as a table and as JSON."""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

PLANISH = "planish"
START = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - START:4.0f} s] {text}", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Turn:
    median_ms: float
    peak_mib: float | None = None
    first_s: float | None = None  # From the start to the first result.


Contestant = Callable[[], Turn]


@dataclass
class Row:
    network: str
    batch: int
    bound: float
    status: Literal["ok", "wrong", "refused", "failed"] = "ok"
    message: str = ""
    error: float | None = None
    build_s: float | None = None
    rounds_ms: dict[str, list[float]] = field(default_factory=dict)  # By contestant; empty unless the engine is right.
    peak_mib: dict[str, float] = field(default_factory=dict)
    first_s: dict[str, float] = field(default_factory=dict)
    build: dict[str, Any] = field(default_factory=dict)  # What `planish build --json` printed.
    layers: list[dict[str, Any]] = field(default_factory=list)  # The profile.
    floor_ms: float | None = None  # If each layer ran at the peak of arithmetic or of memory.

    @property
    def ms(self) -> dict[str, float]:
        return {name: min(times) for name, times in self.rounds_ms.items()}

    @property
    def speedups(self) -> dict[str, float]:
        """Over each peer, and over the fastest where there are several."""
        if self.status != "ok":
            return {}
        found = {name: ms / self.ms[PLANISH] for name, ms in self.ms.items() if name != PLANISH}
        return found | ({"fastest": min(found.values())} if len(found) > 1 else {})

    def cells(self, timed: bool) -> dict[str, str]:
        cells = {"network": self.network, "batch": str(self.batch), "result": self.status}
        if self.error is not None:
            cells |= {"error": f"{self.error:.1e}", "bound": f"{self.bound:.1e}"}
        if self.build:
            cells["arena MiB"] = f"{self.build['arena_bytes'] / 2**20:.1f}"
            cells |= {"cold build s": f"{self.build_s:.1f}"} if timed else {}
        if self.floor_ms:
            cells["fallbacks"] = str(self.build["fallback_count"])
            cells["over floor"] = f"{self.ms[PLANISH] / self.floor_ms:.1f}x"
        cells |= {f"{name} ms": f"{ms:.3f}" for name, ms in self.ms.items()}
        cells |= {f"vs {name}": f"{ratio:.2f}x" for name, ratio in self.speedups.items()}
        cells |= {f"{name} first s": f"{seconds:.2f}" for name, seconds in self.first_s.items()}
        return cells | {f"{name} MiB": f"{mib:.0f}" for name, mib in self.peak_mib.items()}


def geometric_means(rows: list[Row]) -> dict[int, dict[str, float]]:
    """By batch and peer, over the rows that have that ratio."""
    means: dict[int, dict[str, float]] = {}
    for batch in sorted({row.batch for row in rows}):
        ratios = [row.speedups for row in rows if row.batch == batch]
        for peer in dict.fromkeys(peer for row in ratios for peer in row):
            means.setdefault(batch, {})[peer] = statistics.geometric_mean(row[peer] for row in ratios if peer in row)
    return means


def table(rows: list[Row], timed: bool) -> str:
    lines = [row.cells(timed) for row in rows]
    for batch, means in geometric_means(rows).items():
        counted = [bool(row.speedups) for row in rows if row.batch == batch]
        title = {"network": "geometric mean", "batch": str(batch), "result": f"{sum(counted)} of {len(counted)}"}
        lines.append(title | {f"vs {peer}": f"{mean:.2f}x" for peer, mean in means.items()})
    header = {column: column for line in sorted(lines, key=len, reverse=True) for column in line}
    lines.insert(0, header)
    widths = {column: max(len(line.get(column, "")) for line in lines) for column in header}
    align = {column: str.ljust if column == "network" else str.rjust for column in header}
    text = ["  ".join(align[column](line.get(column, ""), widths[column]) for column in header) for line in lines]
    text += [f"{row.network}, batch {row.batch}, {row.status}: {row.message}" for row in rows if row.message]
    return "\n".join(line.rstrip() for line in text)


def write_json(path: Path, about: dict[str, Any], rows: list[Row]) -> None:
    def entry(row: Row) -> dict[str, Any]:
        error = row.error if row.error is None or math.isfinite(row.error) else None  # JSON has no NaN.
        return asdict(row) | {"error": error, "median_ms": row.ms, "speedups": row.speedups}

    results = about | {"rows": [entry(row) for row in rows], "geometric_means": geometric_means(rows)}
    path.write_text(json.dumps(results, indent=1) + "\n")
