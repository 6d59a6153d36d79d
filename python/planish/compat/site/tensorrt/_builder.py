"""From a network and a config to an engine."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import planish
from planish.compat.gpu import current_gpu

from ._base import Object
from ._calibrator import calibration_options
from ._config import IBuilderConfig, IOptimizationProfile
from ._engine import NamedEngine, open_engine
from ._logger import ILogger, Severity, reporting_to
from ._network import INetworkDefinition, conversions_of
from ._types import BuilderFlag, DeviceType, Dims, IHostMemory

EFFORTS = ("none", "quick", "quick", "normal", "exhaustive", "exhaustive")  # By builder_optimization_level.
LACKING = (BuilderFlag.FP8, BuilderFlag.INT4)
MEANINGLESS = (
    BuilderFlag.DEBUG,
    BuilderFlag.SPARSE_WEIGHTS,
    BuilderFlag.SAFETY_SCOPE,
    BuilderFlag.STRIP_PLAN,
    BuilderFlag.WEIGHT_STREAMING,
    BuilderFlag.DISABLE_TIMING_CACHE,
    BuilderFlag.DISABLE_COMPILATION_CACHE,
    BuilderFlag.ERROR_ON_TIMING_CACHE_MISS,
)


def warnings_of(config: IBuilderConfig) -> Iterator[str]:
    for flag in filter(config.get_flag, LACKING):
        yield f"{flag} is taken as FP16: Planish has no such kernels"
    if config.get_flag(BuilderFlag.INT8) and config.int8_calibrator is None:
        yield "BuilderFlag.INT8 with no calibrator is taken as FP16, but for the layers that the model itself quantises"
    for flag in filter(config.get_flag, MEANINGLESS):
        yield f"{flag} has no effect in Planish"
    if config.default_device_type == DeviceType.DLA:
        yield "Planish has no DLA, and runs every layer on the GPU"


def precision_of(model: planish.Model, config: IBuilderConfig) -> str | None:
    if config.get_flag(BuilderFlag.INT8) and config.int8_calibrator is not None:
        return "int8"
    if any(map(config.get_flag, (BuilderFlag.FP16, BuilderFlag.INT8, *LACKING))):
        return "fp16"
    if config.get_flag(BuilderFlag.BF16):
        return "bf16"
    wide = not any(weight.dtype.endswith("float16") for weight in model.weights.values())
    return "tf32" if wide and config.get_flag(BuilderFlag.TF32) and current_gpu() is not None else None


def profiles_of(network: INetworkDefinition, config: IBuilderConfig) -> list[dict[str, list[Dims]]]:
    pinned = {x.name: [x.shape] * 3 for x in network._inputs if x.shape != x._info.shape and -1 not in x.shape}
    return [pinned | profile._shapes for profile in config._profiles] or [pinned]


def calibration_shapes(config: IBuilderConfig) -> dict[str, Dims]:
    profile = config._calibration_profile or next(iter(config._profiles), IOptimizationProfile())
    return {name: opt for name, (_, opt, _) in profile._shapes.items()}


class Builder(Object):
    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = True
    num_DLA_cores = 0
    # These change nothing: the batch is always the model's.
    max_batch_size = max_threads = 1

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(int(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory | None:
        engine = self.build_engine(network, config)
        return None if engine is None else engine.serialize()

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> NamedEngine | None:
        with reporting_to(self._logger), tempfile.TemporaryDirectory() as folder:
            if not network._model:
                raise planish.Error("the network is empty: parse an ONNX model into it, and check that this succeeds")
            for warning in warnings_of(config):
                self._logger.log(Severity.WARNING, warning)
            cache = Path(folder, "timings")
            if config._cache:
                cache.write_bytes(config._cache._data)
            precision, table = precision_of(network._model, config), Path(folder, "calibration")
            calibration: dict[str, Any] = {}
            if (calibrator := config.int8_calibrator) is not None and precision == "int8":
                calibration = calibration_options(calibrator, network._inputs, calibration_shapes(config), table)
            engine = open_engine(
                network._model,
                self._logger,
                precision=precision,
                profiles=profiles_of(network, config),
                tune=EFFORTS[min(config.builder_optimization_level, 5)],
                workspace=min(config.max_workspace_size / 2**20, 1e9) or None,
                timing_cache=cache if config._cache else None,
                **conversions_of(network._inputs, network._outputs),
                **calibration,
            )
            if calibrator is not None and "calib" in calibration:
                calibrator.write_calibration_cache(memoryview(table.read_bytes()))
            if config._cache:
                config._cache._data = cache.read_bytes()
            return engine
        return None

    build_engine_with_config = build_engine
