"""The messages of KServe's v2 inference protocol over HTTP, with Triton's extension for binary tensors."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.
import numpy as np
import pydantic

from planish import Error, TensorInfo
from planish._arrays import DTYPES

Arrays = dict[str, np.ndarray[Any, Any]]
Count = Annotated[int, pydantic.Field(ge=0, lt=2**63)]

JSON_LENGTH = "Inference-Header-Content-Length"
VERSION = "1"  # A server has one version of one model.
DATATYPES = {name: name.upper().replace("BFLOAT", "BF").replace("FLOAT", "FP") for name in DTYPES.values()}
JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}}  # By NumPy's kinds; the rest are floats.


class Message(pydantic.BaseModel, strict=True):
    pass


class InputParameters(Message, extra="forbid"):  # Others, such as for shared memory, change what is meant.
    binary_data_size: Count | None = None


class OutputParameters(Message, extra="forbid"):
    binary_data: bool | None = None


class RequestParameters(Message):
    binary_data_output: bool = False


class Input(Message):
    name: str
    shape: list[Count]
    datatype: str
    data: list[Any] | None = None
    parameters: InputParameters = InputParameters()


class Output(Message):
    name: str
    parameters: OutputParameters = OutputParameters()


class Header(Message):
    id: str | None = None
    inputs: list[Input]
    outputs: list[Output] | None = None
    parameters: RequestParameters = RequestParameters()


class Request(NamedTuple):
    id: str | None
    inputs: Arrays
    outputs: dict[str, bool]  # Whether each is wanted as binary data.


class Signature(NamedTuple):
    """A model as its clients see it. What is wrong with a request raises Error."""

    name: str
    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]

    def metadata(self) -> dict[str, Any]:
        inputs, outputs = (
            [{"name": name, "datatype": DATATYPES[dtype], "shape": shape} for name, dtype, shape in side]
            for side in (self.inputs, self.outputs)
        )
        return {"name": self.name, "versions": [VERSION], "platform": "planish", "inputs": inputs, "outputs": outputs}

    def config(self) -> dict[str, Any]:
        """Triton's. With a max_batch_size of 0, `dims` are whole shapes."""
        inputs, outputs = (
            [{"name": name, "data_type": f"TYPE_{DATATYPES[dtype]}", "dims": shape} for name, dtype, shape in side]
            for side in (self.inputs, self.outputs)
        )
        return {"name": self.name, "platform": "planish", "max_batch_size": 0, "input": inputs, "output": outputs}

    def decode(self, body: bytes, json_length: str | None) -> Request:
        header, binary = _split(body, json_length)
        dtypes = {info.name: info.dtype for info in self.inputs}
        if sorted(given := [tensor.name for tensor in header.inputs]) != sorted(dtypes):
            raise Error(f"the model takes the inputs {list(dtypes)}, and the request has {given}")
        sizes = [tensor.parameters.binary_data_size or 0 for tensor in header.inputs]
        if sum(sizes) != len(binary):
            raise Error(f"the inputs' binary_data_size come to {sum(sizes)} bytes, and {len(binary)} follow the JSON")
        inputs = {}
        for tensor, size in zip(header.inputs, sizes, strict=True):
            try:
                inputs[tensor.name] = _array(tensor, np.dtype(dtypes[tensor.name]), binary[:size])
            except (ValueError, OverflowError) as error:
                raise Error(f'input "{tensor.name}": {error}') from None
            binary = binary[size:]
        names, outputs = [info.name for info in self.outputs], {}
        for output in header.outputs or [Output(name=name) for name in names]:
            if output.name not in names:
                raise Error(f'the model has the outputs {names}, and no "{output.name}"')
            wish = output.parameters.binary_data
            outputs[output.name] = header.parameters.binary_data_output if wish is None else wish
        return Request(header.id, inputs, outputs)

    def encode(self, request: Request, results: Arrays) -> tuple[bytes, Mapping[str, str]]:
        """A response's body and headers. NaN and the infinities are bare words, as Triton writes them."""
        outputs, binary = [], []
        for name, as_binary in request.outputs.items():
            array = results[name]
            output: dict[str, Any] = {"name": name, "datatype": DATATYPES[array.dtype.name], "shape": array.shape}
            if as_binary:
                output["parameters"] = {"binary_data_size": array.nbytes}
                binary.append(array.ravel().view(np.uint8).data)
            else:
                output["data"] = array.ravel().tolist()
            outputs.append(output)
        identity = {} if request.id is None else {"id": request.id}
        text = json.dumps({"model_name": self.name, "model_version": VERSION, **identity, "outputs": outputs}).encode()
        if not binary:
            return text, {"Content-Type": "application/json"}
        return b"".join([text, *binary]), {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(text))}


def _split(body: bytes, json_length: str | None) -> tuple[Header, memoryview]:
    try:
        length = len(body) if json_length is None else int(json_length)
    except ValueError:
        length = -1
    if json_length is not None and not 0 < length <= len(body):
        raise Error(f"{JSON_LENGTH} must be from 1 to the body's {len(body)} bytes, and is {json_length!r}")
    try:
        return Header.model_validate_json(body[:length]), memoryview(body)[length:]
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = "Planish has no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        raise Error(f"{'.'.join(map(str, first['loc'])) or 'the request'}: {cause}") from None


def _array(tensor: Input, dtype: np.dtype[Any], binary: memoryview) -> np.ndarray[Any, Any]:
    if tensor.datatype != DATATYPES[dtype.name]:
        raise ValueError(f"the model takes {DATATYPES[dtype.name]}, and this is {tensor.datatype}")
    if (tensor.data is None) == (tensor.parameters.binary_data_size is None):
        raise ValueError("give either data or the parameter binary_data_size")
    if len(tensor.shape) > 64:
        raise ValueError(f"its shape has {len(tensor.shape)} axes")
    count = math.prod(tensor.shape)
    if tensor.data is None:
        if len(binary) != count * dtype.itemsize:
            raise ValueError(f"the shape {tensor.shape} takes {count * dtype.itemsize} bytes, and it has {len(binary)}")
        # A copy, which is aligned wherever the JSON ended, and whose booleans are 0 or 1.
        return np.frombuffer(binary, np.uint8 if dtype.kind == "b" else dtype).astype(dtype).reshape(tensor.shape)
    values = np.array(tensor.data, object).ravel().tolist()
    if strangers := set(map(type, values)) - JSON_TYPES.get(dtype.kind, {int, float}):
        raise ValueError(f"its data holds a {strangers.pop().__name__}, which is not {tensor.datatype}")
    if len(values) != count:
        raise ValueError(f"the shape {tensor.shape} takes {count} values, and it has {len(values)}")
    return np.array(values, dtype).reshape(tensor.shape)
