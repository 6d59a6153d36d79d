"""Running an engine, on arrays or on bare addresses."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from planish import _core
from planish._arrays import CODES, NUMPY, Library, library_of, on_stream, unreadable
from planish._core import Error, View

if TYPE_CHECKING:
    from planish._engine import Engine

NOWHERE = View(0, 0, False, 0, ())
ITEM_BYTES = {code: 1 if name == "bool" else int(name.lstrip("bfloatuin")) // 8 for name, code in CODES.items()}


class Context:
    """The memory that one run at a time needs. Engine.run() keeps its own; make one for addresses, or a CUDA graph."""

    def __init__(self, engine: "Engine") -> None:
        self._core = _core.Context(engine._core)
        self._lock = threading.Lock()
        self._names = [info.name for info in engine.inputs]
        self._name_set = set(self._names)
        self._codes = [CODES[info.dtype] for info in engine.inputs]
        self._outputs = [info.name for info in engine.outputs]
        self._device = engine.device
        self._gpu = int(engine.device.partition(":")[2] or -1)
        static = all(-1 not in info.shape for info in engine.inputs)
        self._shapes: list[Any] | None = [info.shape for info in engine.inputs] if static else None
        self._last = ""  # The last call that gave the core its inputs.

    def run(self, inputs: Any = ()) -> dict[str, Any]:
        """As Engine.run()."""
        arrays = self._ordered(inputs)
        # Plain loops, since a call from map() or a comprehension costs as much as the work here.
        libraries, views, leader = [], [], NUMPY
        for array in arrays:
            libraries.append(library := library_of(array))
            if len(libraries) == 1 or library.gpu > leader.gpu:
                leader = library
        stream, maker, borrowed = leader.stream(), leader.maker(), False
        for index, library in enumerate(libraries):
            views.append(self._view(self._names[index], arrays[index], library, leader))
            borrowed = borrowed or (library.gpu >= 0 and library is not leader)
        core, results, targets = self._core, {}, []
        with self._lock:
            self._last = "run"
            exact = core.set_inputs(views)
            if not exact:
                core.run([NOWHERE] * len(self._outputs), stream)
            for index, (code, shape) in enumerate(core.output_types(len(self._outputs))):
                result, target = maker.result(code, shape)
                results[self._outputs[index]] = result
                targets.append(target)
                if not exact:
                    core.copy_output(index, targets[index])
            if exact:
                core.run(targets, stream)
            if borrowed:
                core.synchronize()  # That library may reuse its memory as soon as this returns.
        return results

    def set_shapes(self, shapes: Any) -> dict[str, tuple[int, ...]]:
        """Sets the inputs' shapes for enqueue(), by name or in order, and returns `output_shapes`."""
        ordered = [tuple(map(int, shape)) for shape in self._ordered(shapes)]
        with self._lock:
            self._core.set_inputs([View(0, 0, False, *given) for given in zip(self._codes, ordered, strict=True)])
            self._shapes, self._last = ordered, "set_shapes"
        return self.output_shapes

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """Where they depend on data: after a run the real ones, and before it as declared, with -1 for unknown."""
        if not self._last and self._shapes is not None:
            return self.set_shapes(self._shapes)
        with self._lock:
            types = self._core.output_types(len(self._outputs))
        return {name: tuple(shape) for name, (_, shape) in zip(self._outputs, types, strict=True)}

    def enqueue(self, addresses: Sequence[int], stream: int = 0, capacities: Mapping[str, int] | None = None) -> None:
        """Runs on the addresses of the inputs and then the outputs, in the engine's device, on a CUDA stream.

        An output must have room for the shape that set_shapes() gave, or for the bytes in `capacities`; a result that
        does not fit is an error. One whose address is 0 is not written.
        """
        split, on_gpu = len(self._names), self._gpu >= 0
        if len(addresses) != split + len(self._outputs):
            raise Error(f"{len(addresses)} addresses for {split} input(s) and {len(self._outputs)} output(s)")
        with self._lock:
            if self._shapes is None:
                raise Error("call set_shapes() first: the inputs' shapes can vary")
            self._last = "enqueue"
            given = zip(addresses, self._codes, self._shapes, strict=False)
            self._core.set_inputs([View(at, _bytes(code, shape), on_gpu, code, shape) for at, code, shape in given])
            types = self._core.output_types(len(self._outputs))
            targets = []
            for name, at, (code, shape) in zip(self._outputs, addresses[split:], types, strict=True):
                if at and -1 in shape and name not in (capacities or ()):
                    raise Error(f'the size of "{name}" depends on the data: give its capacity, or the address 0')
                targets.append(View(at, (capacities or {}).get(name, _bytes(code, shape)), on_gpu, code, ()))
            self._core.run(targets, stream)

    def output(self, name: str) -> Any:
        """A NumPy copy of an output of the last enqueue(), whose buffers must still be there."""
        if name not in self._outputs:
            raise Error(f'the model has the outputs {self._outputs}, and no "{name}"')
        index = self._outputs.index(name)
        with self._lock:
            if self._last != "enqueue":  # The arrays of a run() may be gone.
                raise Error("there are no outputs: call enqueue() first")
            array = NUMPY.empty(*self._core.output_types(index + 1)[index])
            self._core.copy_output(index, NUMPY.view(array))
        return array

    def synchronize(self) -> None:
        with self._lock:
            self._core.synchronize()

    def _ordered(self, given: Any) -> Sequence[Any]:
        names = self._names
        if isinstance(given, (dict, Mapping)):  # The first is quicker to test.
            if given.keys() != self._name_set:
                raise Error(f"the model takes the inputs {names}, and got {list(given)}")
            return [given[name] for name in names]
        listed = given if isinstance(given, (list, tuple)) else [given]
        if len(listed) != len(names):
            raise Error(f"the model takes {len(names)} input(s), {names}, and got {len(listed)}")
        return listed

    def _view(self, name: str, array: Any, library: Library, leader: Library) -> View:
        if library.gpu >= 0 and library.gpu != self._gpu:
            raise Error(f'input "{name}" is on cuda:{library.gpu}, and the engine on {self._device}: move it there')
        try:
            return (
                library.view(array) if library is leader or library.gpu < 0 else on_stream(array, leader.stream() or 0)
            )
        except (TypeError, BufferError) as error:
            raise unreadable(f'input "{name}"', array, error) from None


def _bytes(code: int, shape: Sequence[int]) -> int:
    return abs(math.prod(shape)) * ITEM_BYTES[code]
