"""Planish, in the shape of TensorRT's Python module. It is not NVIDIA's; docs/tensorrt.md has the differences."""

# ruff: noqa: F401

import builtins
import sys
from typing import Any

from ._base import VERSION as __version__
from ._base import refuse
from ._builder import Builder
from ._calibrator import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
)
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._context import IExecutionContext, IOutputAllocator
from ._engine import EngineInspector, ICudaEngine, Runtime
from ._logger import ILogger, Logger
from ._network import INetworkDefinition, ITensor, OnnxParser, ParserError
from ._refitter import OnnxParserRefitter, Refitter, Weights
from ._types import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    Dims,
    ErrorCode,
    IHostMemory,
    LayerInformationFormat,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    ProfilingVerbosity,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    nptype,
    volume,
)

float32, float16, int8, int32, bool, uint8, fp8, bfloat16, int64, int4 = DataType
Dims2 = Dims3 = Dims4 = DimsHW = Dims
tensorrt = sys.modules["tensorrt.tensorrt"] = sys.modules[__name__]  # The real module's compiled part.


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str = "") -> builtins.bool:
    """The NMS plugins are built in."""
    return True


def __getattr__(name: str) -> Any:
    refuse("tensorrt", name)
