"""Starting `planish ray`, and finding its workers."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

from conftest import PROGRAM, ROOT

SHAPES = ROOT / "examples/shapes.onnx"
SCENE = ROOT / "examples/shapes.png"


def command(*arguments):
    return [sys.executable, "-m", "planish", "ray", *map(str, arguments), "--no-tune", "--json"]


def run(*arguments, status=0):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=240)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def detect_alone(model, *arguments):
    """The results of the program itself."""
    output = subprocess.check_output([PROGRAM, "detect", model, *arguments, "--json", "--no-tune"])
    return [json.loads(line) for line in output.splitlines()]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def processes(title):
    """Those whose command line starts so. The namespace shows only what the tests have started."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().startswith(title.encode()):
                found.append(int(path.parent.name))
    return found
