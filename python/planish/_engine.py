"""Engines, and making them."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from planish import _core
from planish._context import Context
from planish._detector import Detection, Detector
from planish._graph import Path
from planish._model import Model, Source, infos_of, model_of
from planish._options import Profile, Progress, words_of

MOST_DETECTORS = 4


class Layer(NamedTuple):
    op: str
    output: str  # "float16[1,64,80,80]"
    nodes: list[str]  # The model's nodes that were fused into it.
    tactic: str
    fallback: bool  # It runs the slow reference, on the host.
    flops: int
    bytes: int


class Engine:
    """A model compiled for one device, for any number of threads. load() and build() make one."""

    def __init__(self, core: _core.Engine) -> None:
        self._core = core
        self.report: dict[str, Any] = json.loads(core.report())
        self.device: str = self.report["device"]
        self.precision: str = self.report["precision"]
        self.inputs = infos_of(core.inputs())
        self.outputs = infos_of(core.outputs())
        self._idle: list[Context] = []
        self._detectors: dict[tuple[bytes, ...], Detector] = {}

    @functools.cached_property
    def model(self) -> Model:
        return Model(self._core.model())

    @property
    def layers(self) -> list[Layer]:
        return [Layer(*(layer[field] for field in Layer._fields)) for layer in self.report["layers"]]

    def run(self, inputs: Any = ()) -> dict[str, Any]:
        """From arrays by name, in order, or a single one, to new arrays by name.

        The results belong to the library and the device of the first input that is on the GPU, or else of the first
        input. On the GPU the work goes to that library's current stream, and this does not wait for it.
        """
        try:
            context = self._idle.pop()
        except IndexError:
            context = Context(self)
        try:
            return context.run(inputs)
        finally:
            self._idle.append(context)

    def context(self) -> Context:
        return Context(self)

    def detect(self, image: Any, *, bgr: bool = False, **options: Any) -> list[Detection]:
        """As Detector(self.model, **options).detect(image). The detector is built once for the same options."""
        key = tuple(sorted(words_of(options)))
        detector = self._detectors.get(key)
        if detector is None:
            detector = Detector(self.model, **options)
            self._detectors = dict([*self._detectors.items(), (key, detector)][-MOST_DETECTORS:])
        return detector.detect(image, bgr=bgr)

    def refit(self, weights: Mapping[str, Any]) -> "Engine":
        """Another engine with the same tactics, and these arrays in place of the weights of those names."""
        return load(self.model.with_weights(weights), tune=False)

    def save(self, path: Path) -> None:
        self._core.save(os.fsencode(path))

    def to_bytes(self) -> bytes:
        return self._core.to_bytes()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {dtype}{list(shape)}" for name, dtype, shape in side)
            for side in (self.inputs, self.outputs)
        )
        return f"<planish.Engine on {self.device} in {self.precision}: ({inputs}) -> ({outputs})>"


def load(
    source: Source,
    *,
    device: str | None = None,
    precision: str | None = None,
    profiles: Sequence[Profile] | None = None,
    tune: str | bool | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Engine:
    """Opens an engine, or builds one from a model: a path, bytes, a Model, a Graph or an onnx.ModelProto.

    `profiles` is a list of {input: (min, opt, max)}. Any other flag of `planish build` is a keyword too, such as
    `threads=2` or `shape={"images": (8, 3, 640, 640)}`. `progress(stage, done, total)` may raise, to cancel.
    """
    model = model_of(source, options)
    options |= {"device": device, "precision": precision, "profiles": profiles, "tune": tune}
    return Engine(_core.Engine(model._core, words_of(options), progress))


def build(source: Source, output: Path | None = None, **options: Any) -> Engine:
    """As load(), but it tunes even an engine for this machine, and saves the result if `output` is given."""
    engine = load(source, **{"tune": True} | options)
    if output is not None:
        engine.save(output)
    return engine
