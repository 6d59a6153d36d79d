"""Running an engine on the script's own memory and stream."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, SupportsInt

import planish
from planish._core import View

from ._base import Object
from ._logger import Severity
from ._types import Dims, TensorIOMode, volume

if TYPE_CHECKING:
    from ._engine import NamedEngine

UNKNOWN_BYTES = 1 << 60  # An address says nothing of its size: where the engine cannot either, the script vouches.
ALIGNMENT = 256

Addresses = Sequence[SupportsInt | None]


class IOutputAllocator:
    """Scripts derive from it, for an output whose shape depends on data."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError("a subclass of IOutputAllocator must define reallocate_output()")

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass


class IExecutionContext(Object):
    """As in TensorRT 10."""

    name = ""
    device_memory = 0  # Unused: a context has memory of its own.

    def __init__(self, engine: "NamedEngine") -> None:
        self._engine = engine
        self._addresses = dict.fromkeys(engine, 0)
        self._allocators: dict[str, IOutputAllocator] = {}
        self._shapes: dict[str, Dims] = {}  # Of the inputs. Replaced, never changed, once a run has seen it.
        self._open()
        self._use_profile(0)

    @property
    def engine(self) -> "NamedEngine":
        return self._engine

    @property
    def active_optimization_profile(self) -> int:
        return self._profile

    @active_optimization_profile.setter
    def active_optimization_profile(self, profile_index: int) -> None:
        self.set_optimization_profile_async(profile_index, 0)

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        if not 0 <= profile_index < self._engine.num_optimization_profiles:
            return self._fail(f"the engine has no profile {profile_index}")
        if profile_index != self._profile:
            self._use_profile(profile_index)
        return True

    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        if self._engine.get_tensor_mode(name) != TensorIOMode.INPUT:
            return self._fail(f'the engine has no input "{name}"')
        shape, (least, most) = Dims(shape), self._bounds(name)
        if len(shape) != len(least) or not all(a <= x <= b for a, x, b in zip(least, shape, most, strict=True)):
            return self._fail(f'input "{name}" takes {least} to {most} in profile {self._profile}, not {shape}')
        before, self._shapes = self._shapes, self._shapes | {name: shape}
        # While other inputs still have their old shapes, the whole may rightly be invalid.
        if len(self._shapes) == 1 and self._output_shapes() is None:
            self._shapes = before
        return self._shapes is not before

    def get_tensor_shape(self, name: str) -> Dims:
        declared = self._engine.get_tensor_shape(name)
        if name in self._shapes:
            return Dims(self._shapes[name])
        shapes = self._output_shapes() if self.all_binding_shapes_specified else None
        return Dims(shapes[name]) if shapes else declared

    def get_tensor_strides(self, name: str) -> Dims:
        shape = self.get_tensor_shape(name)
        return Dims([volume(shape[axis + 1 :]) for axis in range(len(shape))])

    def infer_shapes(self) -> list[str]:
        """The inputs that still need a shape."""
        return [name for name, shape in self._shapes.items() if -1 in shape]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    all_shape_inputs_specified = True

    def set_tensor_address(self, name: str, memory: SupportsInt | None) -> bool:
        if name not in self._addresses:
            return self._fail(f'the engine has no tensor "{name}"')
        self._addresses[name] = int(memory or 0)
        return True

    def get_tensor_address(self, name: str) -> int:
        return self._addresses[name]

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator) -> bool:
        if self._engine.get_tensor_mode(name) != TensorIOMode.OUTPUT:
            return self._fail(f'the engine has no output "{name}"')
        self._allocators[name] = output_allocator
        return True

    def execute_async_v3(self, stream_handle: SupportsInt) -> bool:
        return self._execute(int(stream_handle), wait=False)

    def execute_v2(self, bindings: Addresses) -> bool:
        """On the default stream, so that it follows what the script has enqueued there."""
        return self._bind(bindings) and self._execute(0, wait=True)

    def _fail(self, message: str) -> bool:
        self._engine._logger.log(Severity.ERROR, message)
        return False

    def _open(self) -> None:
        self._source = self._engine._core
        self._core = self._source.context()
        self._planned: dict[str, Dims] | None = None  # The shapes of the inputs, as the core has them.

    def _bounds(self, name: str) -> tuple[Dims, Dims]:
        declared, profile = self._engine.get_tensor_shape(name), self._engine._profiles[self._profile]
        least = profile["min"].get(name, [max(extent, 0) for extent in declared])
        return Dims(least), Dims(profile["max"].get(name, [UNKNOWN_BYTES if x < 0 else x for x in declared]))

    def _use_profile(self, index: int) -> None:
        self._profile = index
        self._shapes = {}
        for tensor in self._engine._inputs:
            least, most = self._bounds(tensor.name)
            self._shapes[tensor.name] = least if least == most else tensor.shape

    def _bind(self, bindings: Addresses) -> bool:
        count = len(self._engine)
        first = self._profile * count if len(bindings) > count else 0
        if len(bindings) < first + count:
            return self._fail(f"{len(bindings)} addresses were given, for {self._engine._names}")
        self._addresses.update((name, int(at or 0)) for name, at in zip(self._engine, bindings[first:], strict=False))
        return True

    def _plan(self) -> None:
        if self._source is not self._engine._core:  # It was refitted.
            self._open()
        if self._planned != self._shapes:
            self._planned = None
            shapes = self._core.set_shapes(self._shapes)
            self._capacities = {name: UNKNOWN_BYTES for name, shape in shapes.items() if -1 in shape}
            self._needed = [name for name, shape in shapes.items() if 0 not in shape]
            self._planned = self._shapes

    def _output_shapes(self) -> dict[str, tuple[int, ...]] | None:
        try:
            self._plan()
            return self._core.output_shapes
        except (planish.Error, ValueError) as error:
            self._fail(str(error))
        return None

    def _execute(self, stream: int, wait: bool) -> bool:
        if lacking := self.infer_shapes():
            return self._fail(f"set the shapes of {lacking} before running")
        try:
            self._plan()
            if lacking := [name for name in self._needed if not (self._addresses[name] or name in self._allocators)]:
                return self._fail(f"set the addresses of {lacking} before running")
            addresses = [0 if name in self._allocators else self._addresses[name] for name in self._engine]
            self._core.enqueue(addresses, stream, self._capacities)
            for name in self._allocators:
                self._allocate(name, stream)
            if wait:
                self._core.synchronize()
        except (planish.Error, ValueError) as error:
            return self._fail(str(error))
        return True

    def _allocate(self, name: str, stream: int) -> None:
        tensor, allocator, shape = self._engine._tensor(name), self._allocators[name], self._core.output_shapes[name]
        size = max(int(volume(shape) * tensor.dtype.itemsize), 1)
        address = int(allocator.reallocate_output_async(name, self._addresses[name], size, ALIGNMENT, stream) or 0)
        target = View(address, size, self._source.device != "cpu", 0, ())
        self._core._core.copy_output(self._engine._outputs.index(tensor), target)
        allocator.notify_shape(name, Dims(shape))


class IndexedContext(IExecutionContext):
    """As in TensorRT 8.6, which has both ways."""

    def set_binding_shape(self, binding: int, shape: Sequence[int]) -> bool:
        return self.set_input_shape(self._engine._name(binding), shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(self._engine._name(binding))

    def execute_async_v2(self, bindings: Addresses, stream_handle: SupportsInt) -> bool:
        return self._bind(bindings) and self.execute_async_v3(stream_handle)

    # The batch is the model's, as it is for any ONNX model in TensorRT.
    def execute(self, batch_size: int = 1, bindings: Addresses = ()) -> bool:
        return self.execute_v2(bindings)

    def execute_async(self, batch_size: int = 1, bindings: Addresses = (), stream_handle: SupportsInt = 0) -> bool:
        return self.execute_async_v2(bindings, stream_handle)
