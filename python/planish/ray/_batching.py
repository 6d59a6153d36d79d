"""Runs the tensors of several requests as one batch, where their shapes allow it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from planish import Context, Error
from planish.ray._protocol import Arrays


class Outcome(NamedTuple):
    value: Any  # Or the Error.
    together: int  # The requests in its run.


def run_all(context: Context, requests: Sequence[Arrays], most_rows: int) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    for group in _groups(requests, most_rows):
        outcomes.update(zip(group, _run(context, [requests[index] for index in group]), strict=True))
    return [outcomes[index] for index in range(len(requests))]


def _rows(inputs: Arrays) -> int:
    """The first extent that all share, or else 0."""
    firsts = {len(array) if array.ndim else 0 for array in inputs.values()}
    return firsts.pop() if len(firsts) == 1 else 0


def _groups(requests: Sequence[Arrays], most_rows: int) -> Iterator[list[int]]:
    filling: dict[object, list[int]] = {}
    for index, inputs in enumerate(requests):
        if not _rows(inputs):
            yield [index]
            continue
        key = frozenset((name, array.shape[1:]) for name, array in inputs.items())
        if key in filling and sum(_rows(requests[other]) for other in [*filling[key], index]) > most_rows:
            yield filling.pop(key)
        filling.setdefault(key, []).append(index)
    yield from filling.values()


def _run(context: Context, group: Sequence[Arrays]) -> list[Outcome]:
    """If they cannot run together, each runs alone, and so gets only its own error."""
    try:
        if len(group) == 1:
            return [Outcome(context.run(group[0]), 1)]
        ends = np.cumsum([_rows(inputs) for inputs in group])
        # Asked before the run, since an extent that depends on data, as after NMS, could match by chance.
        shapes = context.set_shapes({name: (ends[-1], *array.shape[1:]) for name, array in group[0].items()})
        if all(shape[:1] == (ends[-1],) for shape in shapes.values()):
            outputs = context.run({name: np.concatenate([inputs[name] for inputs in group]) for name in group[0]})
            spans = map(slice, [0, *ends], ends)
            return [Outcome({name: array[span] for name, array in outputs.items()}, len(group)) for span in spans]
    except Error as error:
        if len(group) == 1:
            return [Outcome(error, 1)]
    return [_run(context, [inputs])[0] for inputs in group]
