"""Follows the resident size of `planish detect` through a long video, with tracking and every streamed result on.

It fails if the last quarter's peak is over a MiB above the second quarter's. The first holds the start-up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LOOP = 100  # Frames.
MOST_GROWTH_MIB = 1


def make_video(folder: Path, frames: int) -> Path:
    """The example's shapes scroll by, so that tracks begin and end all the time."""
    ffmpeg = ["ffmpeg", "-v", "error"]
    scroll = ["-vf", f"scale=320:240,scroll=h={1 / LOOP},format=yuv420p", "-frames:v", str(LOOP)]
    subprocess.run(
        [*ffmpeg, "-loop", "1", "-i", str(ROOT / "examples/shapes.png"), *scroll, "loop.mp4"], cwd=folder, check=True
    )
    repeat = ["-stream_loop", "-1", "-i", "loop.mp4", "-c", "copy", "-frames:v", str(frames)]
    subprocess.run([*ffmpeg, *repeat, "long.mp4"], cwd=folder, check=True)
    return folder / "long.mp4"


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench video_memory", description=__doc__)
    parser.add_argument("--frames", type=int, default=20000)
    parser.add_argument("--model", type=Path, default=ROOT / "examples/shapes.onnx")
    args, flags = parser.parse_known_args()
    program = os.environ.get("PLANISH_BIN") or ROOT / "build/bin/planish"
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "detect", args.model, make_video(Path(folder), args.frames), "--json", "--track"]
        command += ["--save", f"{folder}/out", "--save-coco", f"{folder}/coco.json", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            sizes = [resident_mib(process.pid) for _ in process.stdout or ()]
    if process.returncode != 0 or len(sizes) != args.frames:
        sys.exit(f"bench: planish exited with {process.returncode} after {len(sizes)} frames")
    peaks = [max(sizes[k * len(sizes) // 4 : (k + 1) * len(sizes) // 4]) for k in range(4)]
    print(f"Peak resident MiB in each quarter of {len(sizes)} frames:", *(f"{peak:.1f}" for peak in peaks))
    return int(peaks[3] - peaks[1] > MOST_GROWTH_MIB)


if __name__ == "__main__":
    sys.exit(main())
