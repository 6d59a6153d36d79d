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

Type = tuple[int, list[int]]  # An element type, by ONNX's number, and a shape.

NOWHERE = View(0, 0, False, 0, ())
ITEM_BYTES = {code: 1 if name == "bool" else int(name.lstrip("bfloatuin")) // 8 for name, code in CODES.items()}


class Repeat:
    """A run on arrays like those of the last one, which needs only their addresses."""

    def __init__(self, library: Library, arrays: Sequence[Any], views: list[View], outputs: dict[str, Type]) -> None:
        def bare(code: int, shape: Sequence[int]) -> View:
            return View(0, _bytes(code, shape), library.gpu >= 0, code, shape)

        self.library = library
        self.views = [bare(view.dtype, view.shape) for view in views]
        self.inputs = [(x.__class__, library.form(x), view) for x, view in zip(arrays, self.views, strict=True)]
        self.outputs = [(name, code, tuple(shape), bare(code, shape)) for name, (code, shape) in outputs.items()]
        self.targets = [view for *_, view in self.outputs]

    def run(self, core: _core.Context, arrays: Sequence[Any]) -> dict[str, Any] | None:
        """None if the arrays are not alike."""
        library, results = self.library, {}
        for index, (kind, form, view) in enumerate(self.inputs):
            array = arrays[index]
            if array.__class__ is not kind or library.form(array) != form:
                return None
            view.address = library.address(array)
        core.set_inputs(self.views)
        for name, code, shape, view in self.outputs:
            results[name] = array = library.empty(code, shape)
            view.address = library.address(array)
        core.run(self.targets, library.stream())
        return results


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
        self._repeat: Repeat | None = None

    def run(self, inputs: Any = ()) -> dict[str, Any]:
        """As Engine.run()."""
        arrays = self._ordered(inputs)
        with self._lock:
            self._last = "run"
            results = self._repeat.run(self._core, arrays) if self._repeat else None
            return self._run_anew(arrays) if results is None else results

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

    def _run_anew(self, arrays: Sequence[Any]) -> dict[str, Any]:
        libraries = [library_of(array) for array in arrays]
        leader = max(libraries, key=lambda library: library.gpu, default=NUMPY)
        views = [self._view(*given, leader) for given in zip(self._names, arrays, libraries, strict=True)]
        core, stream, maker = self._core, leader.stream(), leader.maker()
        exact = core.set_inputs(views)
        if not exact:
            core.run([NOWHERE] * len(self._outputs), stream)
        types = dict(zip(self._outputs, core.output_types(len(self._outputs)), strict=True))
        results = {name: maker.empty(*output) for name, output in types.items()}
        targets = [maker.view(result) for result in results.values()]
        if exact:
            core.run(targets, stream)
        for index, target in enumerate(() if exact else targets):
            core.copy_output(index, target)
        if any(library.gpu >= 0 and library is not leader for library in libraries):
            core.synchronize()  # That library may reuse its memory as soon as this returns.
        if exact and set(libraries) == {leader} and all(map(leader.form, arrays)):
            self._repeat = Repeat(leader, arrays, views, types)
        return results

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
