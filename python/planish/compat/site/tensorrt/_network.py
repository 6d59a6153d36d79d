"""Networks, which only the ONNX parser fills."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import planish

from ._base import API, Object
from ._logger import ILogger, reporting_to
from ._types import DATA_TYPES, TYPE_NAMES, DataType, Dims, ErrorCode, OnnxParserFlag, TensorLocation

# TensorRT binds a double as a float, and before 10 an int64 as an int32.
BOUND_AS = DATA_TYPES | {"float64": DataType.FLOAT, "int64": DataType.INT32 if API == 8 else DataType.INT64}


class ITensor(Object):
    """An input or an output. Its shape and type may be set until the build."""

    dtype = DataType.FLOAT
    location = TensorLocation.DEVICE
    is_shape_tensor = False
    is_execution_tensor = True

    def __init__(self, info: planish.TensorInfo, is_input: bool) -> None:
        if info.dtype not in BOUND_AS:
            raise planish.Error(f'"{info.name}" is {info.dtype}, which TensorRT lacks: use planish.load() instead')
        self._info, self._is_input = info, is_input
        self._shape = Dims(info.shape)
        self.dtype = BOUND_AS[info.dtype]

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def shape(self) -> Dims:
        return Dims(self._shape)

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        self._shape = Dims(shape)

    @property
    def is_network_input(self) -> bool:
        return self._is_input

    @property
    def is_network_output(self) -> bool:
        return not self._is_input


def tensors_of(source: planish.Model | planish.Engine) -> tuple[list[ITensor], list[ITensor]]:
    return [ITensor(one, True) for one in source.inputs], [ITensor(one, False) for one in source.outputs]


def conversions_of(inputs: list[ITensor], outputs: list[ITensor]) -> dict[str, dict[str, str]]:
    """The options that give the tensors their types, where the model's own differ."""
    return {
        option: {x.name: TYPE_NAMES[x.dtype] for x in tensors if TYPE_NAMES[x.dtype] != x._info.dtype}
        for option, tensors in (("input_type", inputs), ("output_type", outputs))
    }


class INetworkDefinition(Object):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = False

    def __init__(self, flags: int) -> None:
        self._flags = flags
        self._model: planish.Model | None = None
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < self.num_inputs else None

    def get_output(self, index: int) -> ITensor | None:
        return self._outputs[index] if 0 <= index < self.num_outputs else None

    def get_flag(self, flag: int) -> bool:
        return bool(self._flags >> flag & 1)


@dataclass
class ParserError:
    """One message says all that is wrong, and names the nodes."""

    message: str

    def __str__(self) -> str:
        return f"{self.code().name}: {self.message}"

    def desc(self) -> str:
        return self.message

    def code(self) -> ErrorCode:
        return ErrorCode.UNSUPPORTED_NODE if "Planish lacks" in self.message else ErrorCode.MODEL_DESERIALIZE_FAILED

    def node(self) -> int:
        return -1

    def file(self) -> str:
        return "planish"

    def func(self) -> str:
        return "parse"

    def line(self) -> int:
        return 0


class Parser(Object):
    """Keeps the errors that it logs."""

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self._errors: list[ParserError] = []

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def _attempt(self, work: Callable[[], None]) -> bool:
        with reporting_to(self._logger):
            try:
                work()
            except planish.Error as error:
                self._errors.append(ParserError(str(error)))
                raise
            return True
        return False


class OnnxParser(Parser):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        super().__init__(logger)
        self._network = network

    def parse(self, model: bytes | memoryview, path: str | None = None) -> bool:
        return self._attempt(lambda: self._take(planish.Model(model, path=path)))

    def parse_from_file(self, model: str) -> bool:
        return self._attempt(lambda: self._take(planish.Model(model)))

    def set_flag(self, flag: OnnxParserFlag) -> None:
        """InstanceNormalization is always native."""

    def _take(self, model: planish.Model) -> None:
        if self._network._model:
            raise planish.Error("the network already holds a model: create another network")
        self._network._inputs, self._network._outputs = tensors_of(model)
        self._network._model = model
