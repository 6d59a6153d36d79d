"""Editing a model, and saving it as ONNX. See docs/editing.md."""

import difflib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from planish import _core
from planish._arrays import CODES, NUMPY, host_view
from planish._options import words_of

Path = str | os.PathLike[str]


@runtime_checkable
class Proto(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


class Subgraph(NamedTuple):
    captures: tuple[str, ...]  # The tensors that it reads from outside.


class Node(NamedTuple):
    """A node as it was when it was asked for."""

    name: str
    op: str
    domain: str
    inputs: tuple[str, ...]  # "" is an optional one left out.
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]


class Tensor(NamedTuple):
    """A tensor as it was when it was asked for. What is not known is None."""

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    constant: bool
    producer: Node | None
    consumers: tuple[Node, ...]


class _Tensors(dict[str, Tensor]):
    def __missing__(self, name: str) -> Tensor:
        nearest = ", ".join(map(_quoted, difflib.get_close_matches(str(name), self, cutoff=0)))
        raise KeyError(f'the model has no tensor "{name}". The nearest: {nearest}')


class _Snapshot(NamedTuple):
    nodes: tuple[Node, ...]
    tensors: dict[str, Tensor]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


def _attribute(value: Any) -> Any:
    if isinstance(value, list):
        return [_attribute(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "real" in value:
        return float(value["real"])
    if "captures" in value:
        return Subgraph(tuple(value["captures"]))
    return np.array(_attribute(value["values"]), value["dtype"]).reshape(value["shape"])


def _snapshot(description: Mapping[str, Any]) -> _Snapshot:
    nodes = []
    readers: dict[str, list[Node]] = {}
    for x in description["nodes"]:
        attributes = {name: _attribute(value) for name, value in x["attributes"].items()}
        node = Node(x["name"], x["op"], x["domain"], tuple(x["inputs"]), tuple(x["outputs"]), attributes)
        nodes.append(node)
        captured = [name for inner in attributes.values() if isinstance(inner, Subgraph) for name in inner.captures]
        for name in {*node.inputs, *captured}:
            readers.setdefault(name, []).append(node)
    producers = {name: node for node in nodes for name in node.outputs}
    tensors = _Tensors()
    for x in description["tensors"]:
        name, shape = x["name"], None if x["shape"] is None else tuple(x["shape"])
        tensors[name] = Tensor(name, x["dtype"], shape, x["constant"], producers.get(name), (*readers.get(name, ()),))
    inputs, outputs = (tuple(tensors[name] for name in description[side]) for side in ("inputs", "outputs"))
    return _Snapshot(tuple(nodes), tensors, inputs, outputs)


def _name(x: str | Node | Tensor) -> str:
    return x if isinstance(x, str) else x.name


def _names(x: str | Tensor | Iterable[str | Tensor]) -> list[str]:
    if isinstance(x, str | Tensor):
        return [_name(x)]
    return list(map(_name, x))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray):
        numbers = ",".join(map(_literal, value.ravel().tolist()))
        return f"{value.dtype.name}[{','.join(map(str, value.shape))}]{{{numbers}}}"
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_literal, value))}]"
    return str(int(value)) if isinstance(value, int | np.integer | np.bool_) else repr(float(value))


def _op(op: str, attributes: Mapping[str, Any]) -> str:
    return f"{op}<{','.join(f'{_quoted(name)}={_literal(value)}' for name, value in attributes.items())}>"


class Graph:
    """A model that is open for editing: a path, bytes or an onnx.ModelProto. It may have ops that Planish lacks.

    Its nodes are always sorted. A change that raises Error leaves it as it was. Wherever a name is wanted, a Node or a
    Tensor will do. `weights` are a Darknet cfg's; `path` says where the external data of bytes lies beside.
    """

    def __init__(self, source: Path | bytes | Proto, *, weights: Path | None = None, path: Path | None = None) -> None:
        if isinstance(source, str | os.PathLike):
            self._core = _core.Graph.open(os.fsencode(source), os.fsencode(weights or ""))
        else:
            data = source.SerializeToString() if isinstance(source, Proto) else source
            self._core = _core.Graph.read(_core.View(np.frombuffer(data, np.uint8)), os.fsencode(path or ""))
        self._seen: _Snapshot | None = None

    @property
    def _now(self) -> _Snapshot:
        self._seen = self._seen or _snapshot(json.loads(self._core.describe()))
        return self._seen

    @property
    def _changing(self) -> _core.Graph:
        self._seen = None
        return self._core

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self._now.nodes

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        return self._now.tensors

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self._now.inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self._now.outputs

    def value(self, tensor: str | Tensor) -> np.ndarray[Any, Any]:
        """A copy of a weight, or of any other constant."""
        known = self.tensors.get(_name(tensor))
        array = np.empty(0)  # For any other name, the library says what is wrong.
        if known and known.constant:
            array = NUMPY.empty(CODES[str(known.dtype)], [int(extent or 0) for extent in known.shape or ()])
        self._core.copy_constant(_name(tensor), NUMPY.view(array))
        return array

    def set_weight(self, tensor: str | Tensor, array: Any) -> str:
        """Makes a tensor, old or new, a weight with a copy of the array. Returns its name."""
        self._changing.set_weight(_name(tensor), host_view(f'the weight "{_name(tensor)}"', array))
        return _name(tensor)

    def add(
        self, op: str, inputs: Sequence[Any], outputs: str | Tensor | Sequence[str | Tensor], /, **attributes: Any
    ) -> None:
        """Adds a node of "Op" or "domain.Op", in place of whatever computes its outputs now.

        An input is a tensor, or a small NumPy array or scalar.
        """
        reads = (_quoted(_name(x)) if isinstance(x, str | Tensor) else _literal(np.asarray(x)) for x in inputs)
        self.edit(replace=f"{','.join(map(_quoted, _names(outputs)))}={_op(op, attributes)}({','.join(reads)})")

    def replace_op(self, node: str | Node, op: str, /, **attributes: Any) -> None:
        """Gives a node another op and other attributes."""
        self.edit(replace_op=f"{_name(node)}={_op(op, attributes)}")

    def remove(self, node: str | Node) -> None:
        """Passes the node's first input on in place of its first output."""
        self.edit(remove=_name(node))

    def cut(self, inputs: Iterable[str | Tensor] = (), outputs: Iterable[str | Tensor] = ()) -> None:
        """Keeps what lies between these tensors. A side that is left out stays as it is."""
        self.edit(cut_input=_names(inputs), cut_output=_names(outputs))

    def expose(self, *tensors: str | Tensor) -> None:
        self.edit(expose=_names(tensors))

    def rename(self, names: Mapping[str, str]) -> None:
        self.edit(rename=[f"{_quoted(_name(old))}={_quoted(new)}" for old, new in names.items()])

    def edit(self, **flags: Any) -> None:
        """Any flags of `planish edit`, such as `dynamic_batch=True` or `input_type={"images": "uint8"}`."""
        self._changing.edit(words_of(flags))

    def cleanup(self) -> None:
        """Drops the nodes and weights that no output needs."""
        self._changing.clean_up()

    def simplify(self, *, shape: Mapping[str, Sequence[int]] | None = None, check: bool = True) -> None:
        self._changing.simplify(words_of({"shape": shape, "no_check": not check}))

    def save(self, path: Path, *, external_data: bool = False, check: bool = True) -> None:
        """Raises Error if the edits broke the model, or if the path is one of the files that it was read from."""
        self._changing.save(os.fsencode(path), words_of({"external_data": external_data, "no_check": not check}))

    def to_bytes(self, *, check: bool = True) -> bytes:
        """The serialised ModelProto, for onnx.load_from_string() or ONNX Runtime."""
        return self._changing.to_bytes(words_of({"no_check": not check}))
