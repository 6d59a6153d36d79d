"""`planish ray detect`. Workers only compute, and this process writes, so Ray may repeat any of their work."""

import argparse
import hashlib
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray.data

from planish import Error, Graph
from planish.ray import _cluster, _pictures
from planish.ray._errors import failure_to_start, printable, report
from planish.ray._recipe import Recipe
from planish.ray._results import Results

# As `planish detect` has them. HEIC cannot be read, which is better reported than passed over.
EXTENSIONS = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic"}
MOST_PIXELS = 2**28
PART = 256  # Pictures in a task, and in a file: what a killed worker loses.
PARTS_FOR_EACH_WORKER = 8  # At least, so that they end together.
OUTCOME = pa.schema({"line": pa.string(), "problem": pa.string(), "fatal": pa.string()})


class FolderWorker:
    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.batch, self.folder, self.fatal = recipe.batch, folder, ""
        try:
            folder.stat()
            self.finder = _pictures.Finder(recipe)
        except (Error, OSError, ValueError) as error:  # Ray would bury a raised one in pages of tracebacks.
            self.fatal = failure_to_start(error)

    def __call__(self, part: pa.Table) -> pa.Table:
        if self.fatal:
            return pa.Table.from_pylist([{"fatal": self.fatal}], OUTCOME)
        names = part["item"].to_pylist()
        batches = (names[first : first + self.batch] for first in range(0, len(names), self.batch))
        return pa.Table.from_pylist(
            [
                {"problem": f"{printable(name)}: {getattr(result, 'strerror', None) or result}"}
                if isinstance(result, Exception)
                else {"line": json.dumps({"source": printable(name)} | result, ensure_ascii=False)}
                for batch in batches
                for name, result in self.detect(batch)
            ],
            OUTCOME,
        )

    def detect(self, names: list[bytes]) -> Iterator[tuple[bytes, _pictures.Result | Exception]]:
        pictures = {}
        for name in names:
            try:
                # A pipe with a picture's name must not hold the job up.
                with open(os.open(self.folder / os.fsdecode(name), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                    pictures[name] = _pictures.decode(file, MOST_PIXELS)
            except (Error, OSError) as error:
                yield name, error
        for name, outcome in zip(pictures, self.finder.run_all(list(pictures.values())), strict=True):
            yield name, outcome.value


def list_pictures(folder: Path) -> tuple[list[bytes], list[OSError]]:
    """Their paths within it, and the folders that could not be read."""
    names: list[bytes] = []
    problems: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=problems.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        place = Path(parent).relative_to(folder)
        paths = (place / name for name in files if not name.startswith("."))
        names += (os.fsencode(path) for path in paths if path.suffix.lower() in EXTENSIONS)
    if not names:
        raise problems[0] if problems else Error(f"the folder {folder} holds no picture")
    return sorted(names), problems


def digest_of(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def contents_of_model(recipe: Recipe) -> Iterator[bytes]:
    """Its own file, and what it takes from others: external data, Darknet's weights, or an nvinfer config's model."""
    yield Path(recipe.path).read_bytes()
    try:
        yield Graph(recipe.path, weights=recipe.weights).to_bytes(check=False)
    except Error:  # It cannot be one ONNX file, as when it is over 2 GiB.
        model = recipe.model()
        yield from (model.weight(name).tobytes() for name in sorted(model.weights))


def settings_of(recipe: Recipe, folder: Path) -> dict[str, Any]:
    """What must stay the same for results to belong together. A file counts by its contents, wherever it lies."""
    labels = recipe.check_detector().labels
    return recipe.detector_options | {
        "model": digest_of(contents_of_model(recipe)),
        "names": digest_of(label.encode() for label in labels),
        "plugin": [digest_of([Path(plugin).read_bytes()]) for plugin in recipe.plugins],
        "folder": str(folder),
        "precision": recipe.engine_options.get("precision"),
    }


def outcomes(recipe: Recipe, folder: Path, names: list[bytes], flags: argparse.Namespace) -> Iterator[pa.Table]:
    share = _cluster.share_out(_cluster.join(flags.address), flags.device, flags.workers, flags.threads)
    parts = max(math.ceil(len(names) / PART), min(share.workers * PARTS_FOR_EACH_WORKER, len(names) // recipe.batch))
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.max_consecutive_actor_init_deaths = 3  # By default, a worker that is lost while it tunes ends the job.
    work = ray.data.from_items(names, override_num_blocks=parts).map_batches(
        FolderWorker,
        fn_constructor_args=(recipe.on(share.device, share.threads), folder),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=min(share.workers, parts)),
        **share.resources,
    )
    yield from work.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)


def run(recipe: Recipe, flags: argparse.Namespace) -> int:
    folder = flags.folder.resolve()
    settings = settings_of(recipe, folder)
    names, unlisted = list_pictures(folder)
    for error in unlisted:
        report(error)
    results = Results(flags.output, flags.format, settings)
    done = results.sources()
    missing = [name for name in names if printable(name) not in done]
    counts = {"pictures": len(names), "skipped": len(names) - len(missing), "written": 0, "failed": 0}
    for part in outcomes(recipe, folder, missing, flags) if missing else ():
        lines, problems, fatal = (part[column].drop_null().to_pylist() for column in OUTCOME.names)
        if fatal:
            raise Error(fatal[0])
        if lines:
            results.add(lines)
        for problem in problems:
            report(problem)
        counts["written"] += len(lines)
        counts["failed"] += len(problems)
        print(f"{counts['skipped'] + counts['written']} of {len(names)} pictures are done", file=sys.stderr)
    summary = "{pictures} picture(s): {skipped} done before, {written} done now, {failed} failed".format(**counts)
    print(json.dumps(counts) if flags.json else summary, file=sys.__stdout__, flush=True)
    return int(bool(unlisted or counts["failed"]))
