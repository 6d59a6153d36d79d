"""The array libraries: how each hands over an array, makes one, and names its current CUDA stream."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from planish._core import Error, View

# By ONNX's numbers.
DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
}
CODES = {name: code for code, name in DTYPES.items()}
BFLOAT16 = CODES["bfloat16"]
DLPACK_CUDA = (2, 13)


@functools.cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    try:
        return np.dtype(DTYPES[code])
    except TypeError:
        raise Error("NumPy has no bfloat16: import ml_dtypes first, or pass PyTorch tensors") from None


class Library:
    """NumPy, which also takes whatever it can convert."""

    gpu = -1  # Where its arrays are.

    def view(self, array: Any) -> View:
        """Of a dense copy, if the array is strided."""
        array = np.asarray(array, order="C")
        if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
            view = View(array.view(np.uint16))
            view.dtype = BFLOAT16
            return view
        return View(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))

    def empty(self, code: int, shape: Sequence[int]) -> Any:
        return np.empty(shape, numpy_dtype(code))

    def form(self, array: Any) -> object:
        """Equal for two dense arrays of one class that differ only in address(). None for any other array."""
        return None

    def address(self, array: Any) -> int:
        return self.view(array).address

    def stream(self) -> int | None:
        return None

    def maker(self) -> "Library":
        """Whose arrays the results are."""
        return self


class Torch(Library):
    def __init__(self, gpu: int) -> None:
        self.torch = torch = sys.modules["torch"]
        self.gpu = gpu
        self.device = torch.device("cpu" if gpu < 0 else f"cuda:{gpu}")
        self.dtypes = {code: getattr(torch, name, None) for code, name in DTYPES.items()}
        self.export = torch.utils.dlpack.to_dlpack  # Tensor.__dlpack__ takes ten times as long.

    def view(self, array: Any) -> View:
        view = View(self.export(array))
        return view if view.dense else View(self.export(array.contiguous()))

    def empty(self, code: int, shape: Sequence[int]) -> Any:
        # By position, the size would take twice as long to parse.
        return self.torch.empty(size=shape, dtype=self.dtypes[code], device=self.device)

    def form(self, array: Any) -> object:
        return (array.shape, array.dtype, array.get_device()) if array.is_contiguous() else None

    def address(self, array: Any) -> int:
        return array.data_ptr()

    def stream(self) -> int | None:
        # As Triton does: torch.cuda.current_stream() takes longer than all the rest of a call.
        return None if self.gpu < 0 else self.torch._C._cuda_getCurrentRawStream(self.gpu)


class CuPy(Library):
    def __init__(self, gpu: int) -> None:
        self.cupy = sys.modules["cupy"]
        self.gpu = gpu

    def view(self, array: Any) -> View:
        return View((array if array.flags.c_contiguous else array.copy(order="C")).__dlpack__(stream=-1))

    def empty(self, code: int, shape: Sequence[int]) -> Any:
        if self.cupy.cuda.runtime.getDevice() == self.gpu:
            return self.cupy.empty(shape, numpy_dtype(code))
        with self.cupy.cuda.Device(self.gpu):
            return self.empty(code, shape)

    def form(self, array: Any) -> object:
        return (array.shape, array.dtype, array.data.device_id) if array.flags.c_contiguous else None

    def address(self, array: Any) -> int:
        return array.data.ptr

    def stream(self) -> int | None:
        return self.cupy.cuda.get_current_stream(self.gpu).ptr


class Foreign(Library):
    """Any other that speaks DLPack."""

    def __init__(self, gpu: int) -> None:
        self.gpu = gpu

    def view(self, array: Any) -> View:
        return on_stream(array, 0) if self.gpu >= 0 else super().view(np.from_dlpack(array))

    def stream(self) -> int | None:
        return 0 if self.gpu >= 0 else None

    def maker(self) -> Library:
        return NUMPY


NUMPY = Library()


@functools.cache
def _instance(kind: type[Torch | CuPy | Foreign], gpu: int) -> Library:
    return kind(gpu)


@functools.cache
def _kind(array_type: type) -> type[Library]:
    packages = {base.__module__.partition(".")[0] for base in array_type.__mro__}
    if "numpy" in packages or not hasattr(array_type, "__dlpack_device__"):
        return Library
    return Torch if "torch" in packages else CuPy if "cupy" in packages else Foreign


def library_of(array: Any) -> Library:
    kind = _kind(array.__class__)
    if kind is Torch:
        return _instance(Torch, array.get_device())
    if kind is CuPy:
        return _instance(CuPy, array.device.id)
    if kind is Foreign:
        device, number = array.__dlpack_device__()
        return _instance(Foreign, number if device in DLPACK_CUDA else -1)
    return NUMPY


def on_stream(array: Any, stream: int) -> View:
    """Has the array's own library make `stream` wait for the work that produces it."""
    if _kind(array.__class__) is Torch:
        array = array.detach().contiguous()
    elif _kind(array.__class__) is CuPy and not array.flags.c_contiguous:
        array = array.copy(order="C")
    view = View(array.__dlpack__(stream=stream or 1))  # DLPack's name for the default stream.
    if not view.dense:
        raise TypeError("it is strided: make it contiguous")
    return view


def unreadable(what: str, array: Any, error: Exception) -> Error:
    cause = "Planish has no such element type" if "incompatible function arguments" in str(error) else error
    return Error(f"cannot read {what}, a {type(array).__name__} of {getattr(array, 'dtype', 'objects')}: {cause}")


def host_view(what: str, array: Any) -> View:
    library = library_of(array)
    if library.gpu >= 0:
        raise Error(f"{what} is on a GPU: move it to the host")
    try:
        return library.view(array)
    except (TypeError, BufferError) as error:
        raise unreadable(what, array, error) from None
