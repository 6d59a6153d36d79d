"""What a case is, and the steps it is made of. A step is a function of a `Planish` that raises `Failure`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .runner import Failure, gist


@dataclass
class Case:
    """A sound model. Every step must hold for the model, then for its engine once the model is gone."""

    model: object  # A ModelProto, or the contents of the file.
    steps: list
    file_name: str = "net.onnx"
    files: dict = field(default_factory=dict)  # More contents, by path relative to the model's folder.
    flags: tuple = ()  # For the commands that take the model; an engine has to remember them.
    by_bare_name: bool = False  # Work in the model's own folder.
    spoil_engine: Callable | None = None  # Changes the engine's bytes; the steps then apply to the engine only.


@dataclass
class Broken:
    """A file that `run` and `build` must both refuse, with all the words (see `mentions`) in the message."""

    model: object
    words: list
    inputs: dict
    file_name: str = "net.onnx"
    files: dict = field(default_factory=dict)


def gives(inputs, *outputs, rtol=1e-4, atol=1e-5):
    """`run` returns these outputs. A bare array in place of a dict is the model's only input, whatever its name."""

    def step(planish):
        named = inputs if isinstance(inputs, dict) else dict.fromkeys(planish.inspect()[0][:1], inputs)
        compare(planish.run(named), outputs, rtol, atol)

    return step


def refuses(inputs, *words):
    """`run` exits with 1 and a message that holds all the words."""

    def step(planish):
        require_words(planish.call_refused("run", *planish.stage(inputs)[0]), words)

    return step


def lists(inputs, outputs):
    """`inspect` names exactly these tensors, in this order."""

    def step(planish):
        found = planish.inspect()
        if found != (inputs, outputs):
            raise Failure(f"inspect lists {found}, expected {(inputs, outputs)}")

    return step


def compare(found, expected, rtol, atol):
    if len(found) != len(expected):
        raise Failure(f"{len(found)} outputs, expected {len(expected)}")
    for index, (got, want) in enumerate(zip(found, map(np.asarray, expected), strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise Failure(f"output {index} is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}")
        right = np.isclose(got, want, rtol, atol, equal_nan=True) if want.dtype.kind == "f" else got == want
        if not right.all():
            at = np.unravel_index(np.argmin(right), want.shape)
            raise Failure(
                f"output {index} is wrong in {np.sum(~right)} of {want.size} places; "
                f"at {[int(i) for i in at]} it is {got[at]}, expected {want[at]}"
            )


def mentions(message, word):
    """A word is text (in any case), a whole number, a tuple of extents (however separated) or a set of choices."""
    if isinstance(word, set):
        return any(mentions(message, choice) for choice in word)
    if isinstance(word, str):
        return word.lower() in message.lower()
    numbers = word if isinstance(word, tuple) else (word,)
    return re.search(r"(?<!\d)" + r"\D{1,4}".join(map(str, numbers)) + r"(?!\d)", message) is not None


def require_words(message, words):
    missing = [word for word in words if not mentions(message, word)]
    if missing:
        raise Failure(f"the message lacks {missing}: {gist(message)}")
