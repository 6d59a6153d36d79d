"""Starts or joins a cluster, and shares its cores and GPUs out among workers."""

import logging
import math
import signal
import socket
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ray

from planish import Error


class Share(NamedTuple):
    workers: int
    device: str
    threads: int
    gpus: float

    @property
    def resources(self) -> dict[str, Any]:
        return {"num_cpus": self.threads, "num_gpus": self.gpus}


def join(address: str | None) -> list[dict[str, float]]:
    """Returns the resources of each node. From here on, SIGTERM is as Ctrl-C."""
    if address not in (None, "auto"):
        _knock(str(address))
    ray.init(address or "local", include_dashboard=False, logging_level=logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _knock(address: str) -> None:
    """Ray would try a wrong address for many minutes, deaf to signals."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"--address is HOST:PORT or auto, and not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise Error(f"cannot reach a Ray cluster at {address}: {error}") from None


def share_out(nodes: Sequence[Mapping[str, float]], device: str, workers: int | None, threads: int | None) -> Share:
    """Refuses what does not fit, for which Ray would wait without end."""
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    if device == "cuda" and not gpus:
        raise Error("--device cuda, but Ray finds no GPU in the cluster")
    if gpus and device != "cpu":
        workers = workers or gpus
        share = Share(workers, "cuda", threads or 1, math.floor(1000 / math.ceil(workers / gpus)) / 1000)
        cores = [int(node.get("CPU", 0)) for node in nodes if node.get("GPU")]
    else:
        workers = workers or max(1, sum(count // (threads or 1) for count in cores))
        fitting = (n for n in range(max(cores, default=0), 0, -1) if sum(count // n for count in cores) >= workers)
        share = Share(workers, "cpu", threads or next(fitting, 1), 0)
    if sum(count // share.threads for count in cores) < workers:
        raise Error(
            f"{workers} worker(s) of {share.threads} thread(s) do not fit on nodes of {cores} cores: "
            "lower --workers or --threads"
        )
    return share
