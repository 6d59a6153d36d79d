"""INT8 calibrators: their batches become sample files, and their caches Planish's."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import planish
from planish.compat.gpu import read_memory

from ._network import ITensor
from ._types import CalibrationAlgoType, nptype

# The entropy classes are what most scripts copy, and that method can cost a detector five points of mAP. They get mse.
METHODS = {CalibrationAlgoType.MINMAX_CALIBRATION: "minmax", CalibrationAlgoType.LEGACY_CALIBRATION: "percentile"}


class IInt8Calibrator:
    """Scripts derive from it, and need not have the methods that their build does not call."""

    _algorithm = CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_algorithm(self) -> CalibrationAlgoType:
        return self._algorithm

    def get_batch(self, names: list[str]) -> Sequence[int] | None:
        return None

    def read_calibration_cache(self) -> bytes | None:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        """By default it is not kept."""


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    _algorithm = CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    _algorithm = CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    _algorithm = CalibrationAlgoType.LEGACY_CALIBRATION


def batch_at(address: int, tensor: ITensor, shape: Sequence[int]) -> np.ndarray[Any, Any]:
    """A batch at the end of a small data set may be short, and is then cut to the samples that its allocation holds."""
    if min(shape, default=0) < 0:
        raise planish.Error(f'calibration needs a shape for "{tensor.name}": give one in an optimization profile')
    batch: np.ndarray[Any, Any] = np.empty(shape, nptype(tensor.dtype))
    size = read_memory(int(address), batch.ctypes.data, batch.nbytes)
    if size == batch.nbytes:
        return batch
    if batch.ndim == 0 or size < batch[0].nbytes:
        raise planish.Error(f'get_batch() must give the device address of a {list(shape)} batch for "{tensor.name}"')
    return batch[: size // batch[0].nbytes]


def sample_files(
    calibrator: IInt8Calibrator, inputs: list[ITensor], shapes: Mapping[str, Sequence[int]], folder: Path
) -> Iterator[Path]:
    for number in count():
        addresses = calibrator.get_batch([x.name for x in inputs])
        if not addresses:
            return
        if len(addresses) != len(inputs):
            raise planish.Error(f"get_batch() gave {len(addresses)} addresses for {len(inputs)} inputs")
        # At once: some scripts give the address of a tensor that they have already let go of.
        arrays: dict[str, Any] = {
            x.name: batch_at(at, x, shapes.get(x.name, x.shape)) for x, at in zip(inputs, addresses, strict=True)
        }
        np.savez(folder / f"{number}.npz", **arrays)
        yield folder / f"{number}.npz"


def calibration_options(
    calibrator: IInt8Calibrator, inputs: list[ITensor], shapes: Mapping[str, Sequence[int]], cache: Path
) -> dict[str, Any]:
    """For planish.load(). With `calib` among them, the build writes `cache`, beside which the samples lie."""
    if known := calibrator.read_calibration_cache():
        cache.write_bytes(known)
        return {"calib_cache": cache}
    files = list(sample_files(calibrator, inputs, shapes, cache.parent))
    if not files:
        raise planish.Error("the calibrator gave neither a cache nor a batch")
    return {"calib": files, "calib_cache": cache, "calib_method": METHODS.get(calibrator.get_algorithm(), "mse")}
