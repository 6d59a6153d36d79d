"""Models that are read and not yet compiled."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from planish import _core
from planish._arrays import CODES, DTYPES, NUMPY, host_view
from planish._graph import Graph, Path, Proto


class TensorInfo(NamedTuple):
    name: str
    dtype: str  # As NumPy names it.
    shape: tuple[int, ...]  # -1 for an extent that varies.


def infos_of(tensors: Iterable[tuple[str, int, list[int]]]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, DTYPES[code], tuple(shape)) for name, code, shape in tensors)


def load_plugin(path: Path) -> None:
    """Adds the operators of a shared library, for the whole process."""
    _core.load_plugin(os.fsencode(path))


class Model:
    """An ONNX model, an engine, a Darknet cfg or an nvinfer config. It needs no device, and never changes.

    `source` is a path, a Graph, an onnx.ModelProto, or the bytes of an ONNX model or an engine; `path` then says where
    external data lies beside. `weights` are a Darknet cfg's. Raises Error, listing every node, if Planish lacks any of
    the operators.
    """

    def __init__(self, source: "Source", *, weights: Path | None = None, path: Path | None = None) -> None:
        if isinstance(source, Graph):
            source = source.to_bytes(check=False)
        elif isinstance(source, Proto):
            source = source.SerializeToString()
        if isinstance(source, Model | _core.Model):
            self._core: _core.Model = source._core if isinstance(source, Model) else source
        elif isinstance(source, str | os.PathLike):
            self._core = _core.Model.open(os.fsencode(source), os.fsencode(weights or ""))
        else:
            try:
                data = np.frombuffer(source, np.uint8)
            except TypeError:
                raise TypeError(f"a model is a path, bytes or an engine's .model, not {type(source)}") from None
            self._core = _core.Model.read(_core.View(data), os.fsencode(path or ""))

    @functools.cached_property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return infos_of(self._core.inputs())

    @functools.cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return infos_of(self._core.outputs())

    @functools.cached_property
    def weights(self) -> Mapping[str, TensorInfo]:
        return {info.name: info for info in infos_of(self._core.weights())}

    def weight(self, name: str) -> np.ndarray[Any, Any]:
        """A copy of one of `weights`."""
        if name not in self.weights:
            raise _core.Error(f'the model has no weight "{name}"')
        array = NUMPY.empty(CODES[self.weights[name].dtype], self.weights[name].shape)
        self._core.copy_weight(name, NUMPY.view(array))
        return array

    def with_weights(self, weights: Mapping[str, Any]) -> "Model":
        """Another model, with copies of these arrays in place of the weights of the same names, types and shapes."""
        views = {name: host_view(f'the weight "{name}"', array) for name, array in weights.items()}
        return Model(self._core.with_weights(views))


Source = Path | bytes | bytearray | memoryview | Graph | Proto | Model | _core.Model


def model_of(source: Source, options: dict[str, Any]) -> Model:
    """Takes from `options` those that reading needs."""
    plugins = options.pop("plugin", None) or []
    for plugin in plugins if isinstance(plugins, list | tuple) else [plugins]:
        load_plugin(plugin)
    return Model(source, weights=options.pop("weights", None))
