"""From a picture's file to its result, with the fields of `planish detect --json`."""

from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pycocotools.mask
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION

from planish import Detection, Error
from planish.ray._batching import Outcome, run_groups
from planish.ray._recipe import Recipe

Array = np.ndarray[Any, Any]
Result = dict[str, Any]

Image.MAX_IMAGE_PIXELS = None  # decode() has its own limit.


def decode(file: IO[bytes], most_pixels: int) -> Array:
    """Upright RGB. A small file can declare any size, so there has to be a limit."""
    try:
        image: Image.Image = Image.open(file, formats=["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
        if image.width * image.height > most_pixels:
            raise Error(f"it has {image.width}x{image.height} pixels, and the limit is {most_pixels}")
        if image.mode in ("F", "I"):
            kind = "floats" if image.mode == "F" else "signed or 32-bit integers"
            raise Error(f"its pixels are {kind}, which have no set black and white: save it with 8 or 16 unsigned bits")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):
            image = _eight_bits(image)
        return np.asarray(image.convert("RGB"))
    except UnidentifiedImageError:
        raise Error("it is not a JPEG, PNG, BMP, TIFF or WebP picture") from None
    except Exception as error:  # Each of Pillow's readers has exceptions of its own.
        raise Error(str(error)) from None


def _eight_bits(grey: Image.Image) -> Image.Image:
    """Pillow would clip it. A TIFF in this mode may also have 12 bits, or white at zero."""
    tags = getattr(grey, "tag_v2", {})
    (bits, *_), inverted = tags.get(BITSPERSAMPLE, [16]), tags.get(PHOTOMETRIC_INTERPRETATION) == 0
    values = (np.asarray(grey) >> (bits - 8)).astype(np.uint8)
    return Image.fromarray(~values if inverted else values)


class Finder:
    """A detector whose result for a picture does not depend on the others in its batch."""

    def __init__(self, recipe: Recipe) -> None:
        model = recipe.model()
        self.detector = recipe.detector(model)
        # A dynamic model pads a batch to its largest picture, and padding changes what it finds.
        fixed = all(-1 not in info.shape[1:] for info in model.inputs)
        self.mixes_sizes = fixed or "square" in recipe.detector_options

    def run_all(self, pictures: Sequence[Array]) -> list[Outcome]:
        groups: dict[object, list[int]] = {}
        for index, picture in enumerate(pictures):
            groups.setdefault(self.mixes_sizes or picture.shape, []).append(index)
        return run_groups(self._run, pictures, groups.values())

    def _run(self, pictures: Sequence[Array]) -> list[Result]:
        sizes = [picture.shape[:2] for picture in pictures]
        return [
            {"width": width, "height": height, "detections": [_fields(found, height, width) for found in objects]}
            for (height, width), objects in zip(sizes, self.detector.detect_batch(pictures), strict=True)
        ]


def _rounded(value: float, digits: int) -> float | None:
    return round(value, digits) if np.isfinite(value) else None


def _place(values: Sequence[float]) -> list[float | None]:
    """Pixels, and then a score or an angle."""
    return [*(_rounded(value, 2) for value in values[:-1]), _rounded(values[-1], 5)]


def _fields(found: Detection, height: int, width: int) -> Result:
    box = [_rounded(value, 2) for value in found.box]
    fields: Result = {"box": box, "class": found.class_id, "label": found.label, "score": _rounded(found.score, 5)}
    if found.mask is not None:
        (left, top), (rows, columns) = found.mask_origin, found.mask.shape
        whole = np.zeros((height, width), np.uint8, order="F")
        whole[top : top + rows, left : left + columns] = found.mask
        fields["mask"] = {"size": [height, width], "counts": pycocotools.mask.encode(whole)["counts"].decode()}
    if found.keypoints is not None:
        fields["keypoints"] = [_place(point) for point in found.keypoints.tolist()]
    if found.oriented:
        fields["oriented"] = _place(found.oriented)
    return fields
