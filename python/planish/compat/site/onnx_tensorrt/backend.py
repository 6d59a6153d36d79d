"""Planish as an ONNX backend, with the arguments of onnx-tensorrt's."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

import planish
from planish.compat.gpu import NO_GPU, current_gpu


def _device_named(device: str) -> str:
    kind, _, ordinal = device.lower().partition(":")
    if kind == "cuda" and current_gpu() is None:
        logging.getLogger("planish").warning(NO_GPU)
        return "cpu"
    return kind if kind == "cpu" else f"{kind}:{ordinal or 0}"


class TensorRTBackendRep(BackendRep):
    """Builds once: at once if the inputs are fixed, and else at the shapes of the first run."""

    def __init__(
        self,
        model: onnx.ModelProto,
        device: str = "CUDA:0",
        max_workspace_size: int | None = None,
        serialize_engine: bool = False,
        verbose: bool = False,
        **kwargs: Any,
    ) -> None:
        """Of `kwargs`, `precision` and `tune` are as for planish.load(). ONNX's own tools pass others."""
        self._nodes = [node.name or f"{node.op_type}_{''.join(node.output[:1])}" for node in model.graph.node]
        self._options = {name: kwargs.get(name) for name in ("precision", "tune")}
        self._options |= {"device": _device_named(device), "workspace": (max_workspace_size or 2**28) / 2**20}
        self._serialize, self._verbose = serialize_engine, verbose
        self._engine: planish.Engine | None = None
        try:
            self._model = planish.Model(model.SerializeToString())
        except planish.Error as error:
            raise self._at_node(error) from None
        ranked = {one.name for one in model.graph.input if one.type.tensor_type.HasField("shape")}
        if all(one.name in ranked and -1 not in one.shape for one in self._model.inputs):
            self._build({})

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """From one array, a list in the order of the inputs, or a dict, to a tuple that also takes names as indices."""
        infos = self._model.inputs
        if isinstance(inputs, Mapping):
            inputs = [inputs[info.name] for info in infos if info.name in inputs]
        arrays = list(map(np.asarray, inputs if isinstance(inputs, list | tuple) else [inputs]))
        if len(arrays) != len(infos):
            raise ValueError(f"the model takes the inputs {[info.name for info in infos]}, and got {len(arrays)}")
        feeds = {info.name: _as_declared(array, info) for info, array in zip(infos, arrays, strict=True)}
        engine = self._engine or self._build({name: array.shape for name, array in feeds.items() if array.ndim > 0})
        results, names = engine.run(feeds), [info.name for info in engine.outputs]
        return namedtupledict("Outputs", names)(*(results[name] for name in names))

    def _build(self, shapes: Mapping[str, Sequence[int]]) -> planish.Engine:
        try:
            engine = planish.load(self._model, shape=shapes, **self._options)
        except planish.Error as error:
            raise self._at_node(error) from None
        self._engine = planish.load(engine.to_bytes(), device=engine.device) if self._serialize else engine
        if self._verbose:
            print(self._engine)
        return self._engine

    def _at_node(self, error: planish.Error) -> planish.Error:
        named = re.search(r'nodes?,? "([^"]*)"', str(error))
        if not named or named[1] not in self._nodes:
            return error
        return planish.Error(f"While parsing node number {self._nodes.index(named[1])}:\n{error}")


def _as_declared(array: np.ndarray, info: planish.TensorInfo) -> np.ndarray:
    """Scripts for TensorRT 8 give int32 where the model declares int64."""
    return array.astype(np.int64) if (array.dtype.name, info.dtype) == ("int32", "int64") else array


class TensorRTBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CUDA:0", **kwargs: Any) -> TensorRTBackendRep:
        return TensorRTBackendRep(model, device, **kwargs)

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CUDA:0", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CUDA:0", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """At `opset_version`, or else the newest."""
        given = map(np.asarray, inputs if isinstance(inputs, list | tuple) else [inputs])
        arrays = dict(zip(filter(None, node.input), given, strict=True))
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in arrays.items()
            ],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {node.domain: 1} | {"": kwargs.get("opset_version", onnx.defs.onnx_opset_version())}
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(*one) for one in opsets.items()])
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CUDA"


prepare = TensorRTBackend.prepare
run_model = TensorRTBackend.run_model
run_node = TensorRTBackend.run_node
supports_device = TensorRTBackend.supports_device
