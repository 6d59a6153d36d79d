"""Runs a contestant in a process of its own, and measures that process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

# A child's ru_maxrss starts at the size of its parent, and this process holds PyTorch. So the parent is a bare
# interpreter, of under 10 MiB, which writes the child's exit code and peak size to the file that it is given.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(os.waitstatus_to_exitcode(status), usage.ru_maxrss, file=report)
"""


class Failed(Exception):
    def __init__(self, status: int, stderr: str) -> None:
        cause = f"signal {-status}" if status < 0 else f"exit status {status}"
        super().__init__(f"{cause}: {' '.join(stderr.split())[-400:]}")
        self.status = status


@dataclass(frozen=True)
class Finished:
    stdout: str
    seconds: float
    peak_mib: float


def run(*command: object, env: dict[str, str] | None = None) -> Finished:
    """Raises Failed unless the command succeeds. `env` adds to the environment."""
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", LAUNCHER, report.name, *map(str, command)],
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        seconds = time.perf_counter() - start
        status, peak_kib = map(int, report.read().split() or (done.returncode, 0))
    if status != 0:
        raise Failed(status, done.stderr)
    return Finished(done.stdout, seconds, peak_kib / 1024)
