"""What a worker needs to know to make its engine."""

from dataclasses import dataclass, replace
from typing import Any

from planish import Detector, Engine, Model, load, load_plugin


@dataclass(frozen=True)
class Recipe:
    path: str
    weights: str | None
    plugins: list[str]
    batch: int
    engine_options: dict[str, Any]
    detector_options: dict[str, Any]

    def model(self) -> Model:
        for plugin in self.plugins:
            load_plugin(plugin)
        return Model(self.path, weights=self.weights)

    def engine(self) -> Engine:
        return load(self.model(), **self.engine_options)

    def detector(self, model: Model) -> Detector:
        return Detector(model, batch=self.batch, **self.engine_options, **self.detector_options)

    def check_detector(self) -> Detector:
        """Raises what a worker would about the model and the flags, at once, and on a machine with no GPU."""
        return replace(self, engine_options={"device": "cpu", "tune": False}).detector(self.model())

    def on(self, device: str, threads: int) -> "Recipe":
        return replace(self, engine_options=self.engine_options | {"device": device, "threads": threads})
