"""Planish under the names `tensorrt` and `onnx_tensorrt`, for scripts that were written for TensorRT.

The look-alikes lie in site/, and what pip would record of them in api8/ and api10/. Only install() puts those folders
on the path, so nothing hides a real TensorRT until it is called.
"""

import os
import sys
from pathlib import Path

__all__ = ["VERSIONS", "install", "installed_api"]

VERSIONS = {8: "8.6.1", 10: "10.9.0.34"}
_SITE = str(Path(__file__).with_name("site"))
_RECORDS = {api: str(Path(__file__).with_name(f"api{api}")) for api in VERSIONS}


def installed_api() -> int | None:
    """The generation that install() chose, in this process or in a parent."""
    apis = {folder: api for api, folder in _RECORDS.items()}
    return next((apis[entry] for entry in sys.path if entry in apis), None)


def install(api: int | None = None) -> None:
    """Makes `import tensorrt` and `import onnx_tensorrt.backend` give Planish, here and in child processes.

    `api` is the generation of TensorRT to stand in for, 8 or 10. By default it is the one already installed, else 10.
    """
    api = api or installed_api() or 10
    if api not in VERSIONS:
        raise ValueError(f"api must be 8 or 10, not {api!r}")
    if "tensorrt" in sys.modules and api != installed_api():
        raise RuntimeError(f"call install(api={api}) before anything imports tensorrt")

    def in_front(folders: list[str], entries: list[str]) -> list[str]:
        return folders + [entry for entry in entries if entry not in (*folders, *_RECORDS.values())]

    folders = [_RECORDS[api], _SITE]
    sys.path[:] = in_front(folders, sys.path)
    for variable, ours, default in ("PYTHONPATH", folders, ""), ("PATH", [f"{_SITE}/bin"], os.defpath):
        theirs = os.environ.get(variable) or default
        os.environ[variable] = os.pathsep.join(in_front(ours, theirs.split(os.pathsep) if theirs else []))
    package = Path(__file__).parents[1]  # A wheel has the program inside it, and a build folder beside python/.
    os.environ["PLANISH_COMPAT_PROGRAM"] = str(
        (package if (package / "bin").is_dir() else package.parents[1]) / "bin/planish"
    )
    if resources := sys.modules.get("pkg_resources"):  # It reads the path only when it is imported.
        for found in (found for folder in folders for found in resources.find_distributions(folder)):
            resources.working_set.add(found, insert=False, replace=True)
