"""The Ray Serve deployment: from the body of a request to that of its response."""

import asyncio
import io
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import ray
from ray import serve
from ray._common.network_utils import build_address
from ray.serve._private import replica as host

from planish import Error
from planish.ray import _batching, _pictures
from planish.ray._batching import Outcome
from planish.ray._protocol import Arrays, Signature
from planish.ray._recipe import Recipe

MOST_PIXELS = 2**26


class Answer(NamedTuple):
    body: bytes
    headers: Mapping[str, str]
    together: int  # The requests in its run.


def listen_as_the_node_does() -> None:
    """Serve has no setting for the gRPC port that it opens in each replica, on every interface."""
    add_port, address = host.add_port_to_grpc_server, build_address(ray.util.get_node_ip_address(), 0)
    host.add_port_to_grpc_server = lambda server, _: add_port(server, address)


class Replica:
    """A bad request's Error is returned, since Serve would log a raised one as a fault of the replica."""

    def __init__(self, recipe: Recipe, signature: Signature, detects: bool, batch_wait_s: float) -> None:
        listen_as_the_node_does()
        self.signature, self.batch = signature, recipe.batch
        self.context = recipe.engine().context()
        if detects:
            self.finder = _pictures.Finder(recipe)
        self.runner = ThreadPoolExecutor(1)  # One run at a time, while the event loop gathers the next batch.
        batched: Any
        for batched in self.run_tensors, self.run_pictures:
            batched.set_max_batch_size(recipe.batch)
            batched.set_batch_wait_timeout_s(batch_wait_s)

    async def infer(self, body: bytes, json_length: str | None) -> Answer | Error:
        try:
            request = self.signature.decode(body, json_length)
        except Error as error:
            return error
        value, together = await self.run_tensors(request.inputs)
        return value if isinstance(value, Error) else Answer(*self.signature.encode(request, value), together)

    async def detect(self, body: bytes) -> Answer | Error:
        try:
            picture = await asyncio.to_thread(_pictures.decode, io.BytesIO(body), MOST_PIXELS)
        except Error as error:
            return Error(f"cannot read the body: {error}")
        value, together = await self.run_pictures(picture)
        if isinstance(value, Error):
            return value
        return Answer(json.dumps(value, ensure_ascii=False).encode(), {"Content-Type": "application/json"}, together)

    @serve.batch
    async def run_tensors(self, requests: list[Arrays]) -> list[Outcome]:
        return await asyncio.wrap_future(self.runner.submit(_batching.run_all, self.context, requests, self.batch))

    @serve.batch
    async def run_pictures(self, pictures: list[_pictures.Array]) -> list[Outcome]:
        return await asyncio.wrap_future(self.runner.submit(self.finder.run_all, pictures))
