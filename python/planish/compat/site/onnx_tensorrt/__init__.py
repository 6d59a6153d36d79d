"""Planish, in the shape of onnx-tensorrt's Python package."""

from . import backend

__all__ = ["backend"]
__version__ = "8.5.1"
