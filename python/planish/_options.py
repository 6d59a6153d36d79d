"""Keyword arguments, as the command line's flags that the library takes."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Progress = Callable[[str, int, int], object]
Shape = Sequence[int]
Profile = Mapping[str, tuple[Shape, Shape, Shape]]

JOINED_BY_X = {"shape", "min-shape", "max-shape", "keypoints", "frame-size"}
REPEATED = {"plugin", "timing-cache", "remove", "replace-op", "replace", "declare", "cut-input", "cut-output"}
REPEATED |= {"expose", "rename", "layer-precision", "calib"}


def _text(name: str, value: Any) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, Sequence):
        return ("x" if name in JOINED_BY_X else ",").join(map(str, value))
    return str(value)


def _words(name: str, value: Any) -> Iterator[str]:
    if name == "profiles":
        if isinstance(value, Mapping):
            raise ValueError("profiles is a list: [{input: (min, opt, max)}, ...]")
        for profile in value:
            if profile.keys() != value[0].keys():
                raise ValueError("every profile must name the same inputs")
            for tensor, shapes in profile.items():
                for flag, shape in zip(("min-shape", "shape", "max-shape"), shapes, strict=True):
                    yield from _words(flag, {tensor: shape} if len(shape) else None)
    elif name == "tune" and isinstance(value, bool):
        yield f"tune={'normal' if value else 'none'}"
    elif isinstance(value, Mapping):
        yield from (f"{name}={key}:{_text(name, item)}" for key, item in value.items())
    elif name in REPEATED and isinstance(value, list | tuple):
        yield from (f"{name}={_text(name, item)}" for item in value)
    elif value is True:
        yield name
    elif value is not None and value is not False:
        yield f"{name}={_text(name, value)}"


def words_of(options: Mapping[str, Any]) -> list[bytes]:
    given = {name.replace("_", "-"): value for name, value in options.items() if value is not None}
    return [os.fsencode(word) for name, value in given.items() for word in _words(name, value)]
