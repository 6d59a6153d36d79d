"""Enumerations and plain values."""

import enum
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ._base import refuse


class _Members(enum.EnumMeta):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or not name.isupper():
            raise AttributeError(name)
        return cls.__members__[name] if name in cls.__members__ else refuse(cls.__name__, name)


class Enum(enum.IntEnum, metaclass=_Members):
    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)


class DataType(Enum):
    FLOAT, HALF, INT8, INT32, BOOL, UINT8, FP8, BF16, INT64, INT4 = range(10)

    @property
    def itemsize(self) -> float:
        return (4, 2, 1, 4, 1, 1, 1, 2, 8, 0.5)[self]


class BuilderFlag(Enum):
    FP16, INT8, DEBUG, GPU_FALLBACK, REFIT, DISABLE_TIMING_CACHE, TF32, SPARSE_WEIGHTS, SAFETY_SCOPE = range(9)
    OBEY_PRECISION_CONSTRAINTS, PREFER_PRECISION_CONSTRAINTS, DIRECT_IO, REJECT_EMPTY_ALGORITHMS = range(9, 13)
    VERSION_COMPATIBLE, EXCLUDE_LEAN_RUNTIME, FP8, ERROR_ON_TIMING_CACHE_MISS, BF16 = range(13, 18)
    DISABLE_COMPILATION_CACHE, STRIP_PLAN, REFIT_IDENTICAL, WEIGHT_STREAMING, INT4, REFIT_INDIVIDUAL = range(18, 24)
    STRICT_TYPES = 31  # Of 8 alone.


class NetworkDefinitionCreationFlag(Enum):
    EXPLICIT_BATCH, STRONGLY_TYPED, EXPLICIT_PRECISION = range(3)


class TensorIOMode(Enum):
    NONE, INPUT, OUTPUT = range(3)


class TensorLocation(Enum):
    DEVICE, HOST = range(2)


class TensorFormat(Enum):
    LINEAR = 0


class MemoryPoolType(Enum):
    WORKSPACE, DLA_MANAGED_SRAM, DLA_LOCAL_DRAM, DLA_GLOBAL_DRAM, TACTIC_DRAM, TACTIC_SHARED_MEMORY = range(6)


class ProfilingVerbosity(Enum):
    LAYER_NAMES_ONLY, NONE, DETAILED = range(3)


class LayerInformationFormat(Enum):
    ONELINE, JSON = range(2)


class DeviceType(Enum):
    GPU, DLA = range(2)


class TacticSource(Enum):
    CUBLAS, CUBLAS_LT, CUDNN, EDGE_MASK_CONVOLUTIONS, JIT_CONVOLUTIONS = range(5)


class OnnxParserFlag(Enum):
    NATIVE_INSTANCENORM = 0


class ErrorCode(Enum):
    SUCCESS, INTERNAL_ERROR, MEM_ALLOC_FAILED, MODEL_DESERIALIZE_FAILED, INVALID_VALUE = range(5)
    INVALID_GRAPH, INVALID_NODE, UNSUPPORTED_GRAPH, UNSUPPORTED_NODE = range(5, 9)


class CalibrationAlgoType(Enum):
    LEGACY_CALIBRATION, ENTROPY_CALIBRATION, ENTROPY_CALIBRATION_2, MINMAX_CALIBRATION = range(4)


# The types that inputs and outputs may have, by Planish's names.
DATA_TYPES = {
    "float32": DataType.FLOAT,
    "float16": DataType.HALF,
    "bfloat16": DataType.BF16,
    "int8": DataType.INT8,
    "uint8": DataType.UINT8,
    "int32": DataType.INT32,
    "int64": DataType.INT64,
    "bool": DataType.BOOL,
}
TYPE_NAMES = {dtype: name for name, dtype in DATA_TYPES.items()}


def nptype(trt_type: DataType) -> type:
    if trt_type not in TYPE_NAMES or trt_type == DataType.BF16:
        raise TypeError(f"NumPy has no type for {trt_type}")
    return np.dtype(TYPE_NAMES[trt_type]).type


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class Dims(list[int]):
    """Prints, compares and slices as a tuple, but scripts also assign to its extents."""

    MAX_DIMS = 8

    def __init__(self, *extents: Any) -> None:
        """From a sequence or, as Dims4 and the like take them, from the extents one by one."""
        super().__init__(map(int, extents[0] if len(extents) == 1 else extents))

    def __getitem__(self, key: Any) -> Any:
        return tuple(self)[key]

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(tuple(self))


class IHostMemory(bytes):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> "IHostMemory":
        return self

    def __exit__(self, *exception: object) -> None:
        pass
