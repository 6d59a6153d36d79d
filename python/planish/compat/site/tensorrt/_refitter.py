"""New weights for an engine, by the names of the model's initializers."""

import numpy as np

import planish

from ._base import Object
from ._engine import NamedEngine
from ._logger import ILogger, reporting_to
from ._network import Parser
from ._types import DATA_TYPES, DataType, TensorLocation, volume


class Weights(Object):
    def __init__(self, a: np.ndarray) -> None:
        self._array = np.asarray(a)

    def numpy(self) -> np.ndarray:
        return self._array

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def dtype(self) -> DataType:
        return DATA_TYPES[self._array.dtype.name]


class Refitter(Object):
    """Any weight can be replaced alone, so none is ever missing."""

    def __init__(self, engine: NamedEngine, logger: ILogger) -> None:
        self._engine, self._logger = engine, logger
        self._infos = engine._core.model.weights
        self._new: dict[str, np.ndarray] = {}

    def get_all_weights(self) -> list[str]:
        return list(self._infos)

    def get_missing_weights(self) -> list[str]:
        return []

    def get_named_weights(self, weights_name: str) -> np.ndarray:
        if weights_name in self._new:
            return self._new[weights_name]
        return self._engine._core.model.weight(weights_name)

    def get_weights_prototype(self, weights_name: str) -> Weights:
        return Weights(np.empty(self._infos[weights_name].shape, self._infos[weights_name].dtype))

    def set_named_weights(
        self, name: str, weights: Weights | np.ndarray, location: TensorLocation = TensorLocation.HOST
    ) -> bool:
        with reporting_to(self._logger):
            if location != TensorLocation.HOST:
                raise planish.Error("Planish takes new weights from the host's memory only")
            self._set(name, weights.numpy() if isinstance(weights, Weights) else np.asarray(weights))
            return True
        return False

    def refit_cuda_engine(self) -> bool:
        """The engine keeps its device and tactics. Each of its contexts has the new weights from its next run."""
        with reporting_to(self._logger):
            self._engine._core = self._engine._core.refit(self._new)
            self._new.clear()
            return True
        return False

    def refit_cuda_engine_async(self, stream_handle: int) -> bool:
        return self.refit_cuda_engine()

    def _set(self, name: str, array: np.ndarray) -> None:
        if name not in self._infos:
            raise planish.Error(f'the engine has no weight "{name}": get_all_weights() lists them')
        _, dtype, shape = self._infos[name]
        if array.dtype.name != dtype or array.size != volume(shape):
            raise planish.Error(f'the weight "{name}" is {dtype}{list(shape)}, not {array.dtype}{list(array.shape)}')
        self._new[name] = np.array(array, order="C").reshape(shape)


class OnnxParserRefitter(Parser):
    """Refits from a model that differs from the engine's only in its weights."""

    def __init__(self, refitter: Refitter, logger: ILogger) -> None:
        super().__init__(logger)
        self._refitter = refitter

    def refit_from_bytes(self, model: bytes | memoryview, path: str | None = None) -> bool:
        return self._attempt(lambda: self._take(planish.Model(model, path=path)))

    def refit_from_file(self, model: str) -> bool:
        return self._attempt(lambda: self._take(planish.Model(model)))

    def _take(self, model: planish.Model) -> None:
        for name in model.weights:
            self._refitter._set(name, model.weight(name))
