"""Builds one case, checks the engine, and lets the contestants take turns."""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import models, peers_cpu, peers_gpu, process
from .case import Case
from .report import PLANISH, Contestant, Row, Turn

TURN_SECONDS = 1


@dataclass(frozen=True)
class Settings:
    program: Path
    device: str
    precision: str
    threads: int
    rounds: int


def cpu_peer(peer: str, case: Case, settings: Settings) -> Contestant:
    def turn() -> Turn:
        arguments = (peer, case.model, case.input, settings.threads, settings.precision, TURN_SECONDS)
        done = process.run(sys.executable, "-P", peers_cpu.__file__, *arguments)
        result = json.loads(done.stdout)
        # Planish runs without Python and NumPy, so they do not count against the peer.
        return Turn(result["median_ms"], done.peak_mib - result["python_mib"], result["first_s"])

    return turn


class Engine:
    """Planish's engine for a case. It stays in the work folder, for `planish bench --profile`."""

    def __init__(self, case: Case, settings: Settings, cache: str, dynamic: bool = False, stand_in: str = "") -> None:
        """`stand_in` is another kind of GPU, whose kernels are to be used."""
        self.case, self.settings, self.dynamic = case, settings, dynamic
        self.env = {"PLANISH_CACHE_DIR": cache} | ({"PLANISH_CUDA_AS": stand_in} if stand_in else {})
        words = [str(case), settings.device, settings.precision, "dynamic" if dynamic else "", stand_in]
        self.path = case.work / f"{'_'.join(filter(None, words))}.engine"

    def call(self, *arguments: object) -> process.Finished:
        flags = ["--device", self.settings.device, "--threads", self.settings.threads]
        return process.run(self.settings.program, *arguments, *flags, env=self.env)

    def build(self, row: Row, *flags: str) -> None:
        shape = "x".join(map(str, (self.case.batch, *models.MODELS[self.case.name][1])))
        model = [self.case.dynamic_model, "--shape", shape] if self.dynamic else [self.case.model]
        done = self.call("build", *model, *flags, "-o", self.path, "--precision", self.settings.precision, "--json")
        row.build_s, row.build = done.seconds, json.loads(done.stdout)

    def run(self, outputs: str) -> process.Finished:
        return self.call("run", self.path, "--input", f"input={self.case.input}", "--output-dir", outputs)

    def error(self) -> float:
        with tempfile.TemporaryDirectory() as outputs:
            self.run(outputs)
            return self.case.error(Path(outputs))

    def turn(self, profiled: Row | None = None) -> Turn:
        """As long as a peer's: a GPU that is kept busy for longer lowers its clock."""
        on_cpu = self.settings.device == "cpu"
        length = ["--seconds", TURN_SECONDS] if on_cpu else ["--runs", peers_gpu.TIMED_RUNS]
        done = self.call(
            "bench",
            self.path,
            "--input",
            f"input={self.case.input}",
            *length,
            "--json",
            *(["--profile"] if profiled else []),
        )
        report = json.loads(done.stdout)
        median_ms = report["median_ms"]
        if profiled:
            profiled.layers = report["layers"]
        if not on_cpu:
            return Turn(median_ms)
        with tempfile.TemporaryDirectory() as outputs:
            return Turn(median_ms, done.peak_mib, self.run(outputs).seconds)


def take_turns(contestants: dict[str, Contestant], rounds: int, row: Row) -> None:
    """A shared machine's speed swings from minute to minute, so each is given its best round."""
    turns: dict[str, list[Turn]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name in list(turns):
            try:
                turns[name].append(contestants[name]())
            except Exception as failure:  # The others' times are still worth having.
                row.status, row.message = "failed", f"{name}: {failure}"
                del turns[name]
    for name, taken in turns.items():
        row.rounds_ms[name] = [turn.median_ms for turn in taken]
        if peaks := [turn.peak_mib for turn in taken if turn.peak_mib is not None]:
            row.peak_mib[name] = max(peaks)
        if firsts := [turn.first_s for turn in taken if turn.first_s is not None]:
            row.first_s[name] = min(firsts)


def check(engine: Engine, *flags: str) -> Row:
    """Builds the engine, and compares its results with the expected ones."""
    case = engine.case
    row = Row(case.name, case.batch, models.BOUNDS[case.name][engine.settings.precision])
    try:
        engine.build(row, *flags)
        row.error = engine.error()
        if not row.error <= row.bound:  # NaN is wrong too.
            row.status = "wrong"
    except process.Failed as failure:
        refused = failure.status == 1 and not row.build
        row.status, row.message = "refused" if refused else "failed", str(failure)
    return row


def measure(case: Case, settings: Settings, peers: dict[str, Contestant] | None) -> Row:
    """With no peers, it only checks. With them, nothing else may be running."""
    with tempfile.TemporaryDirectory() as empty:
        # A timed build is a cold one.
        engine = Engine(case, settings, os.environ.get("PLANISH_CACHE_DIR", empty) if peers is None else empty)
        row = check(engine)
        if row.status == "ok" and peers is not None:
            take_turns({PLANISH: engine.turn, **peers}, settings.rounds, row)
    return row
