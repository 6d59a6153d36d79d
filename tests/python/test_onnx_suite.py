"""The tests that ship with the onnx package, those whose inputs and outputs are tensors of Planish's types."""

import functools
from fnmatch import fnmatchcase
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto

from conformance import failures

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
TYPES = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1), TensorProto.BFLOAT16} - {TensorProto.STRING}

# Strict: a test that starts to pass fails until it is taken off its list.
EXCLUDED = {
    "test_bernoulli*": "random",
    "test_training_dropout": "random",
    "test_training_dropout_default*": "random",
    "test_training_dropout_mask": "random",
    "test_adagrad*": "training",
    "test_adam*": "training",
    "test_momentum*": "training",
    "test_nesterov_momentum": "training",
    "test_gradient_*": "training",
    "test_ai_onnx_ml_*": "ai.onnx.ml is not imported",
    "test_image_decoder_*": "pictures are decoded before the model, not in it",
    "test_maxunpool_export_with_output_shape": "its indices count through a smaller shape than PyTorch's do",
    "test_resize_downsample_scales_*_align_corners": "it aligns with a fractional size, unlike PyTorch",
}
ALSO_EXCLUDED = {"reference": {}, "cpu": {}, "cuda": {}}


@functools.cache
def folders_of(suite):
    def is_plain(path):
        graph = onnx.load(path).graph
        return all(value.type.tensor_type.elem_type in TYPES for value in (*graph.input, *graph.output))

    return [path.parent for path in sorted(DATA.glob(f"{suite}/*/model.onnx")) if is_plain(path)]


def check(program, target, suite):
    folders = folders_of(suite)
    assert len(folders) >= (1500 if suite == "node" else 10)
    failed = failures(program, target, folders)
    patterns = EXCLUDED | ALSO_EXCLUDED[target]
    excluded = {folder.name for folder in folders if any(fnmatchcase(folder.name, p) for p in patterns)}
    problems = [f"{name}: {verdict}" for name, verdict in failed.items() if name not in excluded]
    problems += [f"{name} passes, but is excluded" for name in sorted(excluded - set(failed))]
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("suite", SUITES)
def test_references(program, suite):
    check(program, "reference", suite)


@pytest.mark.parametrize("suite", SUITES)
def test_engine(program, device, suite):
    check(program, device, suite)
