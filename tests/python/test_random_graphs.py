"""Random graphs against ONNX Runtime: the main guard on fusion and the memory planner."""

import random
import subprocess

import pytest

from oracle import assert_agree, bound_for
from random_graphs import generate

DEFAULT_SEEDS = "96"
# A shape that comes again is replayed rather than launched, and must find nothing left over from the others.
ORDER_OF_RUNS = [0, 1, 2, 0, 1, 0]


def pytest_generate_tests(metafunc):
    first, _, end = (metafunc.config.getoption("seeds") or DEFAULT_SEEDS).rpartition(":")
    metafunc.parametrize("seed", range(int(first or 0), int(end)))


def shape_flags(model, runs):
    return [
        part
        for flag, run in runs.items()
        for x in model.inputs
        for part in (flag, f"{x.name}:{'x'.join(map(str, x.values[run].shape))}")
    ]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_random_graph(seed, precision, device, planish, run_model, tmp_path, request):
    choices = random.Random(f"{seed} {precision}")
    target = ["--device", device, "--threads", choices.randint(1, 3)]
    # Tuning tries many tactics in their real surroundings, but takes most of the time.
    options = ["--precision", precision] + ([] if choices.random() < 0.25 else ["--no-tune"])
    profile = choices.choice([{"--shape": 0}, {"--shape": 0, "--min-shape": 1, "--max-shape": 2}])
    through_engine = choices.random() < 0.5
    path = tmp_path / "model.onnx"

    def fault(model):
        path.write_bytes(model.serialised())
        feeds, expected = model.feeds(), model.expected()
        source, flags = path, options + shape_flags(model, profile)
        order = ORDER_OF_RUNS if model.inputs else [0]
        try:
            if through_engine:
                planish("build", path, "-o", "model.engine", *target, *flags)
                source, flags = "model.engine", []
            results, reports = run_model(source, [feeds[run] for run in order], *target, *flags)
            for number, (run, outputs) in enumerate(zip(order, results, strict=True)):
                assert_agree(outputs, expected[run], bound_for(precision, reports[number]), f"run {number}")
        except (AssertionError, subprocess.TimeoutExpired) as failure:
            return str(failure)
        return None

    model = generate(seed)
    if message := fault(model):
        if request.config.getoption("reduce"):
            model = model.reduced(fault)
            message = fault(model) or message
        pytest.fail(f"{model}\n\n{path} with {' '.join(map(str, target + options))}\n{message}", pytrace=False)
