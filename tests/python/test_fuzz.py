"""The fuzz targets, without the fuzzer: on their seeds, and on each input that it has found a fault with."""

import subprocess
from pathlib import Path

import pytest

from fuzz.findings import Finding, all_findings
from fuzz.seeds import SEEDS, write_seeds


def verdicts(program: Path, target: str, files: list[Path], folder: Path) -> list[str]:
    (folder / "empty").mkdir()
    command = [program.with_name("fuzz_replay"), target, *files]
    done = subprocess.run(command, cwd=folder / "empty", capture_output=True, timeout=900)
    found = [line.partition(b"\t")[2].decode(errors="replace") for line in done.stdout.split(b"\n")[:-1]]
    assert done.returncode == 0, f"on {files[len(found) :][:1]}:\n{done.stderr.decode(errors='replace')}"
    assert len(found) == len(files)
    return found


@pytest.mark.parametrize("target", SEEDS)
def test_fuzz_seeds_are_read_to_the_end(target: str, program: Path, tmp_path: Path) -> None:
    found = verdicts(program, target, write_seeds(target, tmp_path / "seeds"), tmp_path)
    refused = [verdict for verdict in found if verdict != "ok"]
    assert len(found) >= 2
    # Some models are broken on purpose, and some are past the fuzzer's low limits.
    assert len(refused) <= (len(found) // 10 if target == "onnx" else 0), refused


@pytest.mark.parametrize("finding", list(all_findings()), ids=lambda finding: f"{finding.target}-{finding.name}")
def test_fuzz_finding(finding: Finding, program: Path, tmp_path: Path) -> None:
    (tmp_path / "input").write_bytes(finding.contents)
    [verdict] = verdicts(program, finding.target, [tmp_path / "input"], tmp_path)
    assert verdict == "ok" if finding.verdict == "ok" else finding.verdict in verdict
