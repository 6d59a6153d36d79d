"""Runs the node tests that standard input names through ONNX's own runner, and prints those that fail as JSON."""

import json
import sys
import unittest

import onnx.backend.test
import onnx_tensorrt.backend

names = sys.stdin.read().split()
# Where the inverse DFT is 0, the expected values hold rounding errors that exceed the runner's own 1e-7.
options = {name: {"tune": False} | ({"atol": 1e-6} if "dft_inverse" in name else {}) for name in names}
runner = onnx.backend.test.BackendTest(onnx_tensorrt.backend, __name__, options)
case, result = runner.test_cases["OnnxBackendNodeModelTest"], unittest.TestResult()
unittest.TestSuite(case(f"{name}_cuda") for name in names).run(result)
problems = result.failures + result.errors + result.skipped
json.dump({test.id().rpartition(".")[2].removesuffix("_cuda"): why[-600:] for test, why in problems}, sys.stdout)
