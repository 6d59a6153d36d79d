"""Engines, and loading them."""

import json
from collections.abc import Iterator
from typing import Any

import planish
from planish.compat.gpu import NO_GPU, current_gpu

from ._base import API, Object
from ._context import IExecutionContext, IndexedContext
from ._logger import ILogger, Severity, reporting_to
from ._network import ITensor, conversions_of, tensors_of
from ._types import DataType, Dims, IHostMemory, LayerInformationFormat, TensorFormat, TensorIOMode, TensorLocation


class NamedEngine(Object):
    """As in TensorRT 10."""

    name = "Unnamed Network 0"
    refittable = True

    def __init__(self, core: planish.Engine, logger: ILogger) -> None:
        self._core, self._logger = core, logger
        self._inputs, self._outputs = tensors_of(core)
        self._names = [tensor.name for tensor in self._inputs + self._outputs]
        self._tensors = {tensor.name: tensor for tensor in self._outputs + self._inputs}
        self._report = core.report
        self._profiles = self._report["profiles"] or [{"min": {}, "opt": {}, "max": {}}]

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, key: int | str) -> str | int:
        return self._names.index(key) if isinstance(key, str) else self._names[key]

    @property
    def num_io_tensors(self) -> int:
        return len(self._names)

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    @property
    def num_layers(self) -> int:
        return len(self._report["layers"])

    @property
    def device_memory_size(self) -> int:
        return int(self._report["arena_bytes"])

    device_memory_size_v2 = device_memory_size

    def get_tensor_name(self, index: int) -> str | None:
        return self._names[index] if 0 <= index < len(self._names) else None

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._tensors:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if self._tensors[name].is_network_input else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name: str) -> DataType:
        return self._tensor(name).dtype

    def get_tensor_shape(self, name: str) -> Dims:
        return self._tensor(name).shape

    def get_tensor_location(self, name: str) -> TensorLocation:
        return self._tensor(name).location

    def is_shape_inference_io(self, name: str) -> bool:
        return self._tensor(name).is_shape_tensor

    def get_tensor_format(self, name: str, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        """Where the engine has no bounds, the shape that it was tuned at stands for them."""
        if self.get_tensor_mode(name) != TensorIOMode.INPUT:
            return []
        profile = self._profiles[profile_index]
        tuned = profile["opt"].get(name, self._report["tuned_shapes"][self._names.index(name)])
        return [Dims(profile[bound].get(name, tuned)) for bound in ("min", "opt", "max")]

    def get_profile_shape(self, profile_index: int | str, binding: int | str) -> list[Dims]:
        """YOLOv5 calls it on 10 too, with the name first."""
        if isinstance(profile_index, str):
            profile_index, binding = binding, profile_index
        return self.get_tensor_profile_shape(self._name(binding), int(profile_index))

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._core.to_bytes())

    def create_execution_context(self, strategy: object = None) -> IExecutionContext | None:
        with reporting_to(self._logger):
            return (IndexedContext if API == 8 else IExecutionContext)(self)
        return None

    create_execution_context_without_device_memory = create_execution_context

    def create_engine_inspector(self) -> "EngineInspector":
        return EngineInspector(self)

    def _tensor(self, name: str) -> ITensor:
        if name not in self._tensors:
            raise KeyError(f"the engine has no tensor {name!r}. It has {self._names}")
        return self._tensors[name]

    def _name(self, binding: int | str) -> str:
        """In 8, each profile has all the bindings again, as "images [profile 1]"."""
        if not isinstance(binding, str):
            return (self._names * len(self._profiles))[binding]
        return binding if binding in self._tensors else binding.split(" [profile ")[0]


class IndexedEngine(NamedEngine):
    """As in TensorRT 8.6, which has both ways."""

    max_batch_size = 1
    has_implicit_batch_dimension = False

    @property
    def num_bindings(self) -> int:
        return len(self._names) * len(self._profiles)

    def get_binding_name(self, index: int) -> str:
        profile = index // len(self._names)
        return self._name(index) + (f" [profile {profile}]" if profile > 0 else "")

    def get_binding_index(self, name: str) -> int:
        return next((index for index in range(self.num_bindings) if self.get_binding_name(index) == name), -1)

    def binding_is_input(self, binding: int | str) -> bool:
        return self._tensor(self._name(binding)).is_network_input

    def is_shape_binding(self, binding: int | str) -> bool:
        return self.is_shape_inference_io(self._name(binding))

    def get_binding_dtype(self, binding: int | str) -> DataType:
        return self.get_tensor_dtype(self._name(binding))

    def get_binding_shape(self, binding: int | str) -> Dims:
        return self.get_tensor_shape(self._name(binding))


class EngineInspector(Object):
    execution_context: IExecutionContext | None = None

    def __init__(self, engine: NamedEngine) -> None:
        self._bindings = list(engine)
        self._layers = [
            {"Name": " + ".join(one.nodes) or one.op, "LayerType": one.op, "TacticName": one.tactic}
            for one in engine._core.layers
        ]

    def get_layer_information(self, layer_index: int, format: LayerInformationFormat) -> str:
        layer = self._layers[layer_index]
        if format == LayerInformationFormat.JSON:
            return json.dumps(layer)
        return ", ".join(f"{key}: {value}" for key, value in layer.items())

    def get_engine_information(self, format: LayerInformationFormat) -> str:
        if format == LayerInformationFormat.JSON:
            return json.dumps({"Layers": self._layers, "Bindings": self._bindings})
        layers = (self.get_layer_information(index, format) for index in range(len(self._layers)))
        return "\n".join(["Layers:", *layers, "", "Bindings:", *self._bindings])


class Runtime(Object):
    num_DLA_cores = 0
    # These change nothing.
    DLA_core = -1
    max_threads = 1
    engine_host_code_allowed = False

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    def deserialize_cuda_engine(self, serialized_engine: bytes | memoryview) -> NamedEngine | None:
        with reporting_to(self._logger):
            model = planish.Model(serialized_engine)
            return open_engine(model, self._logger, **conversions_of(*tensors_of(model)))
        return None


ICudaEngine = IndexedEngine if API == 8 else NamedEngine


def open_engine(model: planish.Model, logger: ILogger, **options: Any) -> NamedEngine:
    gpu = current_gpu()
    if gpu is None:
        logger.log(Severity.WARNING, NO_GPU)
    device = "cpu" if gpu is None else f"cuda:{gpu}"
    logger.log(Severity.INFO, f"Planish {planish.__version__} stands in for TensorRT, on {device}")
    return ICudaEngine(planish.load(model, device=device, **options), logger)
