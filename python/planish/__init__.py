"""Compiles an ONNX or Darknet model into an engine for a GPU or a CPU, and runs it. See docs/python.md."""

import os

from planish import _core
from planish._context import Context
from planish._core import Error
from planish._detector import Detection, Detector
from planish._engine import Engine, Layer, build, load
from planish._graph import Graph, Node, Tensor
from planish._model import Model, TensorInfo, load_plugin

__all__ = [
    "Context",
    "Detection",
    "Detector",
    "Engine",
    "Error",
    "Graph",
    "Layer",
    "Model",
    "Node",
    "Tensor",
    "TensorInfo",
    "build",
    "load",
    "load_plugin",
]
__version__ = _core.version

os.register_at_fork(
    before=_core.before_fork,
    after_in_parent=lambda: _core.after_fork(False),
    after_in_child=lambda: _core.after_fork(True),
)
