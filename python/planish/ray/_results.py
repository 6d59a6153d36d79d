"""A folder of results. It has one writer, and each file appears whole, so the files alone say what has been done."""

import fcntl
import io
import json
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from planish import Error

# Readers of Parquet folders pass over names that start with "_" or ".".
SETTINGS = "_settings.json"
UNFINISHED = ".unfinished"

NUMBERS = pa.list_(pa.float64())
DETECTION = {
    "box": NUMBERS,
    "class": pa.int32(),
    "label": pa.string(),
    "score": pa.float64(),
    "mask": pa.struct({"size": pa.list_(pa.int32()), "counts": pa.string()}),
    "keypoints": pa.list_(NUMBERS),
    "oriented": NUMBERS,
}
SCHEMA = pa.schema(
    {"source": pa.string(), "width": pa.int32(), "height": pa.int32(), "detections": pa.list_(pa.struct(DETECTION))}
)


class Results:
    def __init__(self, folder: Path, file_format: str, settings: Mapping[str, Any]) -> None:
        """Takes the folder until the process ends. Refuses one whose results were made with other settings."""
        self.folder, self.format = folder, file_format
        if folder.is_file():
            raise Error(f"{folder} is a file, and -o takes a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"another run is writing to {folder}") from None
        settings = {**settings, "format": file_format}
        if not set(os.listdir(folder)) - {SETTINGS, UNFINISHED}:
            self._write(SETTINGS, json.dumps(settings, indent=2).encode())
        try:
            before = json.loads((folder / SETTINGS).read_bytes())
        except (FileNotFoundError, ValueError):
            raise Error(f"{folder} holds other files, and no readable {SETTINGS}: give a new folder to -o") from None
        changes = [
            f"{name} was {json.dumps(before.get(name))} and is now {json.dumps(settings.get(name))}"
            for name in sorted({*before, *settings})
            if before.get(name) != settings.get(name)
        ]
        if changes:
            raise Error(f"{folder} holds the results of another job: {'; '.join(changes)}. Give a new folder to -o")

    def sources(self) -> set[str]:
        done: set[str] = set()
        for part in self.folder.glob(f"part-*.{self.format}"):
            try:
                with part.open("rb") as file:
                    if self.format == "jsonl":
                        done.update(json.loads(line)["source"] for line in file)
                    else:
                        done.update(pyarrow.parquet.ParquetFile(file).read(["source"])["source"].to_pylist())
            except (ValueError, KeyError, TypeError) as error:
                raise Error(f"{part} is damaged ({error}): delete it, and its pictures will be done again") from None
        return done

    def add(self, lines: Sequence[str]) -> None:
        """Each is a JSON object."""
        data = "".join(line + "\n" for line in lines).encode()
        if self.format == "parquet":
            reading = pyarrow.json.ReadOptions(block_size=len(data))  # No line may be longer than a block.
            table = pyarrow.json.read_json(io.BytesIO(data), reading, pyarrow.json.ParseOptions(explicit_schema=SCHEMA))
            pyarrow.parquet.write_table(table, buffer := io.BytesIO())
            data = buffer.getvalue()
        self._write(f"part-{uuid.uuid4().hex}.{self.format}", data)

    def _write(self, name: str, data: bytes) -> None:
        try:
            with (self.folder / UNFINISHED).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            (self.folder / UNFINISHED).rename(self.folder / name)
        except OSError as error:
            raise Error(f"cannot write to {self.folder}: {error.strerror}") from None
