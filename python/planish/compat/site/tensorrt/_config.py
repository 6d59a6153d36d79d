"""How to build: flags, profiles and the timing cache."""

from collections.abc import Sequence

from ._base import Object
from ._calibrator import IInt8Calibrator
from ._logger import ILogger, Severity
from ._types import BuilderFlag, DeviceType, Dims, IHostMemory, MemoryPoolType, ProfilingVerbosity

Extents = Sequence[int]


class IOptimizationProfile(Object):
    def __init__(self) -> None:
        self._shapes: dict[str, list[Dims]] = {}
        self._values: dict[str, list[list[int]]] = {}

    def set_shape(self, input: str, min: Extents, opt: Extents, max: Extents) -> None:
        self._shapes[input] = [Dims(min), Dims(opt), Dims(max)]

    def get_shape(self, input: str) -> list[Dims]:
        return list(map(Dims, self._shapes.get(input, [])))

    def set_shape_input(self, input: str, min: Extents, opt: Extents, max: Extents) -> None:
        """An engine takes any values, so these bound nothing."""
        self._values[input] = [list(min), list(opt), list(max)]

    def get_shape_input(self, input: str) -> list[list[int]]:
        return list(self._values.get(input, []))


class ITimingCache(Object):
    """The bytes of a file for --timing-cache. Two of those merge by being joined."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._data)

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        self._data += input_cache._data
        return True

    def reset(self) -> bool:
        self._data = b""
        return True


class IBuilderConfig(Object):
    flags = 1 << BuilderFlag.TF32
    max_workspace_size = 0  # 0: no bound.
    builder_optimization_level = 3
    int8_calibrator: IInt8Calibrator | None = None
    default_device_type = DeviceType.GPU
    # These change nothing that a script can see.
    DLA_core = -1
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    avg_timing_iterations = min_timing_iterations = 1
    max_aux_streams = -1

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._cache: ITimingCache | None = None
        self._tactic_sources = 0

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        if pool == MemoryPoolType.WORKSPACE:
            self.max_workspace_size = pool_size
        else:
            self._logger.log(Severity.WARNING, f"the limit of {pool} has no effect: Planish has no such pool")

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self.max_workspace_size if pool == MemoryPoolType.WORKSPACE else 0

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._logger.log(Severity.WARNING, "tactic sources have no effect: Planish has kernels of its own")
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def create_timing_cache(self, serialized_timing_cache: bytes | memoryview) -> ITimingCache:
        data = bytes(serialized_timing_cache)
        if data and b"planish-timings" not in data[:20]:
            self._logger.log(Severity.WARNING, "this timing cache is not Planish's, so an empty one takes its place")
            data = b""
        return ITimingCache(data)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._cache
