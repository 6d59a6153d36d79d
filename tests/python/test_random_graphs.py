"""Random graphs against ONNX Runtime: the main guard on fusion and the memory planner."""

import random
import re
import subprocess
from operator import itemgetter

import numpy as np
import pytest

from conftest import ROOT
from oracle import assert_agree, bound_for
from random_graphs import generate

DEFAULT_SEEDS = 240
# "qdq" is a model that quantises itself, in fp32. "int8" is calibrated on the very inputs that it is given.
KINDS = ["fp32", "fp16", "qdq", "fp32", "bf16", "fp16", "tf32", "int8", "fp32", "qdq"]
# A shape that comes again is replayed rather than launched, and must find nothing left over from the others.
ORDER_OF_RUNS = [0, 1, 2, 0, 1, 0]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, _, end = (metafunc.config.getoption("seeds") or str(DEFAULT_SEEDS)).rpartition(":")
        metafunc.parametrize("seed", range(int(first or 0), int(end)), ids=lambda seed: f"{seed}-{kind_of(seed)}")


def kind_of(seed):
    """The same for a static seed and the dynamic one after it."""
    return KINDS[seed // 2 % len(KINDS)]


def model_of(seed):
    return generate(seed, kind_of(seed) == "qdq")


def shape_flags(model, profile):
    """The profile has, for each flag, what picks an extent among those of the runs."""
    return [
        part
        for flag, pick in profile.items()
        for x in model.inputs
        for part in (flag, f"{x.name}:{'x'.join(str(pick(runs)) for runs in x.extents)}")
    ]


def can_be_calibrated(model):
    live = [x for end in model.outputs for x in end.ancestry(model.cuts) if x.node and x not in model.cuts]
    return any(
        weights.is_constant
        and x.shape[1] == weights.shape[1] > 4
        and weights.shape[0] >= 8
        and not any(y.node and y.node.op_type == "Softmax" for y in x.ancestry(model.cuts))
        for x, weights in (conv.operands[:2] for conv in live if conv.node.op_type == "Conv")
    )


def test_random_graph(seed, device, planish, run_model, tmp_path, request):
    model = model_of(seed)
    precision = kind_of(seed).replace("qdq", "fp32")
    if precision == "int8" and not can_be_calibrated(model):
        precision = "fp32"
    choices = random.Random(f"{seed} {precision}")
    target = ["--device", device, "--threads", choices.randint(1, 3)]
    # Tuning tries many tactics in their real surroundings, but takes most of the time.
    options = ["--precision", precision] + ([] if choices.random() < 0.25 else ["--no-tune"])
    profile = {"--shape": itemgetter(0)} | choices.choice([{}, {"--min-shape": min, "--max-shape": max}])
    through_engine = choices.random() < 0.5 or precision == "int8"
    path = tmp_path / "model.onnx"

    def fault(model):
        path.write_bytes(model.serialised())
        feeds, expected = model.feeds(), model.expected()
        source, flags = path, options + shape_flags(model, profile)
        order = ORDER_OF_RUNS if model.inputs else [0]
        if precision == "int8":
            if not can_be_calibrated(model):
                return None
            for number, feed in enumerate(feeds):
                np.savez(tmp_path / f"sample{number}.npz", **feed)
            flags += ["--calib", tmp_path, "--calib-method", "minmax"]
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

    if message := fault(model):
        if request.config.getoption("reduce"):
            model = model.reduced(fault)
            message = fault(model) or message
        pytest.fail(f"{model}\n\n{path} with {' '.join(map(str, target + options))}\n{message}", pytrace=False)


def test_the_default_random_graphs_meet_every_rewrite(program, tmp_path):
    paths = [tmp_path / f"{seed}.onnx" for seed in range(0, DEFAULT_SEEDS, 2)]
    for path in paths:
        path.write_bytes(model_of(int(path.stem)).serialised())
    met = subprocess.check_output([program.with_name("list_rewrites"), *paths], text=True).split()
    assert set(met) == set(re.findall(r"^(?:Value\*|void) (\w+)\(", (ROOT / "src/passes/rules.h").read_text(), re.M))
