"""From pictures to objects."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from planish import _core
from planish._arrays import DTYPES, host_view
from planish._model import Source, model_of
from planish._options import Progress, words_of


@dataclass(frozen=True, eq=False)
class Detection:
    """An object, in its picture's pixels."""

    box: tuple[float, ...]  # x1, y1, x2, y2.
    score: float
    class_id: int
    label: str
    oriented: tuple[float, ...] | None = None  # The centre's x and y, the width, the height, the angle in radians.
    keypoints: np.ndarray[Any, Any] | None = None  # A row of x, y and score for each.
    mask: np.ndarray[Any, Any] | None = None  # Booleans, whose corner is at `mask_origin`.
    mask_origin: tuple[int, int] = (0, 0)  # x, y.


def _detection(fields: Sequence[Any]) -> Detection:
    box, score, class_id, label, oriented, keypoints, mask, (left, top, width, height) = fields
    return Detection(
        tuple(box),
        score,
        class_id,
        label,
        oriented and tuple(oriented),
        np.array(keypoints, np.float32) if keypoints else None,
        None if mask is None else np.frombuffer(mask, bool).reshape(height, width),
        (left, top),
    )


def _image(image: Any) -> bytes | _core.View:
    if isinstance(image, str | os.PathLike):
        return os.fsencode(image)
    view = host_view("the picture", image)
    if DTYPES[view.dtype] != "uint8" or view.shape[2:] != [3]:
        raise _core.Error(f"a picture is a path or uint8[height,width,3], and this is {DTYPES[view.dtype]}{view.shape}")
    return view


class Detector:
    """A model with its letterbox, decoding and NMS, for any number of threads. Options are as for load()."""

    def __init__(self, source: Source, *, progress: Progress | None = None, **options: Any) -> None:
        model = model_of(source, options)
        self._core = _core.Detector(model._core, words_of(options), progress)
        self.labels = tuple(self._core.labels())

    def detect(self, image: Any, *, bgr: bool = False) -> list[Detection]:
        """The objects, best first, in a JPEG or PNG file, or in uint8[height,width,3]: RGB, or with `bgr` OpenCV's."""
        return self.detect_batch([image], bgr=bgr)[0]

    def detect_batch(self, images: Sequence[Any], *, bgr: bool = False) -> list[list[Detection]]:
        """As detect(), for any number of pictures of any sizes."""
        if isinstance(images, str | os.PathLike):
            raise TypeError("detect_batch() takes a list of pictures, and detect() a single one")
        return [list(map(_detection, found)) for found in self._core.detect(list(map(_image, images)), bgr)]
