"""Runs several requests as one batch, where their shapes allow it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from planish import Context, Error
from planish.ray._protocol import Arrays

T = TypeVar("T")


class Outcome(NamedTuple):
    value: Any  # Or the Error.
    together: int  # The requests in its run.


def run_groups(
    run: Callable[[list[T]], Sequence[Any]], items: Sequence[T], groups: Iterable[list[int]]
) -> list[Outcome]:
    """A run for each group of indices. If one fails, its items run alone, and so each gets only its own error."""

    def attempt(group: list[T]) -> list[Outcome]:
        try:
            return [Outcome(value, len(group)) for value in run(group)]
        except Error as error:
            return [Outcome(error, 1)] if len(group) == 1 else [attempt([item])[0] for item in group]

    outcomes: dict[int, Outcome] = {}
    for group in groups:
        outcomes.update(zip(group, attempt([items[index] for index in group]), strict=True))
    return [outcomes[index] for index in range(len(items))]


def run_all(context: Context, requests: Sequence[Arrays], most_rows: int) -> list[Outcome]:
    return run_groups(lambda group: _run(context, group), requests, _groups(requests, most_rows))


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


def _run(context: Context, group: Sequence[Arrays]) -> list[Arrays]:
    if len(group) == 1:
        return [context.run(group[0])]
    ends = np.cumsum([_rows(inputs) for inputs in group])
    # Asked before the run, since an extent that depends on data, as after NMS, could match by chance.
    shapes = context.set_shapes({name: (ends[-1], *array.shape[1:]) for name, array in group[0].items()})
    if any(shape[:1] != (ends[-1],) for shape in shapes.values()):
        raise Error("the outputs have no batch axis")
    outputs = context.run({name: np.concatenate([inputs[name] for inputs in group]) for name in group[0]})
    return [{name: array[span] for name, array in outputs.items()} for span in map(slice, [0, *ends], ends)]
