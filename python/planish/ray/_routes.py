"""The HTTP side of the server: routes, bounds and metrics.

It stands in for Serve's proxy, which takes in a body of any size before a deployment can refuse it, and under load
sheds health checks with the rest.
"""

import asyncio
import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import prometheus_client as prometheus
from ray.exceptions import RayActorError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from planish import Error, __version__
from planish.ray._protocol import JSON_LENGTH, VERSION, Signature

REQUESTS = prometheus.Counter("planish_requests", "Requests to run the model", ["route", "status"])
SECONDS = prometheus.Histogram("planish_request_seconds", "From a request's headers to its result", ["route"])
BATCH = prometheus.Histogram(
    "planish_batch_requests", "The requests in the run of each", ["route"], buckets=[2**n for n in range(9)]
)
QUEUE = prometheus.Gauge("planish_queue_requests", "Requests under way")
WORKERS = prometheus.Gauge("planish_workers", "Replicas that are running")


class Bounds(NamedTuple):
    queue: int
    body_bytes: int
    seconds: float


class Front:
    def __init__(
        self,
        replicas: DeploymentHandle[Any],
        count_running: Callable[[], int],
        signature: Signature,
        no_detector: Error | None,
        bounds: Bounds,
    ) -> None:
        self.replicas, self.count_running = replicas, count_running
        self.signature, self.no_detector, self.bounds = signature, no_detector, bounds
        self.under_way = 0
        QUEUE.set_function(lambda: self.under_way)
        WORKERS.set_function(count_running)

    def application(self) -> Starlette:
        server = {"name": "planish", "version": __version__, "extensions": ["binary_tensor_data"]}
        routes = [
            Route("/v2", self.constant(server)),
            Route("/v2/health/live", self.constant({"live": True})),
            Route("/v2/health/ready", self.ready),
            Route("/metrics", metrics),
        ]
        if self.signature.name != "stats":
            routes.append(Route("/v2/models/stats", no_statistics))
        for model in "/v2/models/{model}", "/v2/models/{model}/versions/{version}":
            routes += [
                Route(model, self.constant(self.signature.metadata())),
                Route(f"{model}/config", self.constant(self.signature.config())),
                Route(f"{model}/ready", self.ready),
                Route(f"{model}/stats", no_statistics),
                Route(f"{model}/infer", self.infer, methods=["POST"]),
                Route(f"{model}/detect", self.detect, methods=["POST"]),
            ]
        return Starlette(routes=routes, exception_handlers={HTTPException: refusal, Exception: fault})

    def check_model(self, request: Request) -> None:
        name = self.signature.name
        asked = request.path_params.get("model", name), request.path_params.get("version", VERSION)
        if asked != (name, VERSION):
            raise HTTPException(404, f'this server has version {VERSION} of "{name}", not {asked[1]} of "{asked[0]}"')

    def constant(self, content: object) -> Callable[[Request], Response]:
        def answer(request: Request) -> Response:
            self.check_model(request)
            return JSONResponse(content)

        return answer

    def ready(self, request: Request) -> Response:
        self.check_model(request)
        if not self.count_running():
            raise HTTPException(503, "no worker is running")
        return JSONResponse({"name": self.signature.name, "ready": True})

    async def infer(self, request: Request) -> Response:
        self.check_model(request)
        return await self.admit(request, "infer", request.headers.get(JSON_LENGTH))

    async def detect(self, request: Request) -> Response:
        self.check_model(request)
        if self.no_detector:
            raise HTTPException(400, f"the model is not served as a detector: {self.no_detector}")
        if request.query_params:
            raise HTTPException(400, "this route has no parameters: thresholds are flags of the server")
        return await self.admit(request, "detect")

    async def admit(self, request: Request, route: str, *arguments: object) -> Response:
        """Takes a place in the queue before it reads the body, so that the queue bounds memory too."""
        status, start, full = 500, time.perf_counter(), self.under_way >= self.bounds.queue
        self.under_way += 1
        try:
            if full:
                raise HTTPException(429, f"the queue is full, with {self.bounds.queue} requests", {"Retry-After": "1"})
            response = await self.forward(route, await self.read(request), *arguments)
            status = response.status_code
            SECONDS.labels(route).observe(time.perf_counter() - start)
            return response
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self.under_way -= 1
            REQUESTS.labels(route, status).inc()

    async def read(self, request: Request) -> bytes:
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise HTTPException(415, f"the Content-Encoding is {encoding}, and not gzip or deflate")
        self.check_size(int(request.headers.get("Content-Length", 0)))
        try:
            body = await asyncio.wait_for(self.receive(request), self.bounds.seconds)
        except (asyncio.TimeoutError, ClientDisconnect):  # noqa: UP041  Python 3.10 has two TimeoutErrors.
            raise HTTPException(408, f"the body did not arrive within {self.bounds.seconds} s") from None
        return body if encoding == "identity" else await asyncio.to_thread(self.inflate, body)

    async def receive(self, request: Request) -> bytes:
        chunks, size = [], 0
        async for chunk in request.stream():
            chunks.append(chunk)
            self.check_size(size := size + len(chunk))
        return b"".join(chunks)

    def inflate(self, body: bytes) -> bytes:
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either header.
        try:
            body = inflater.decompress(body, self.bounds.body_bytes + 1)
        except zlib.error as error:
            raise HTTPException(400, f"cannot decompress the body: {error}") from None
        self.check_size(len(body))
        if not inflater.eof:
            raise HTTPException(400, "cannot decompress the body: it is cut short")
        return body

    def check_size(self, size: int) -> None:
        if size > self.bounds.body_bytes:
            raise HTTPException(413, f"the body is over the limit of {self.bounds.body_bytes} bytes")

    async def forward(self, route: str, *arguments: object) -> Response:
        try:
            answer = await asyncio.wait_for(getattr(self.replicas, route).remote(*arguments), self.bounds.seconds)
        except asyncio.TimeoutError:  # noqa: UP041
            raise HTTPException(503, f"no worker answered within {self.bounds.seconds} s") from None
        except (RayActorError, RayServeException):
            raise HTTPException(503, "the worker was lost: send the request again", {"Retry-After": "1"}) from None
        if isinstance(answer, Error):
            raise HTTPException(400, str(answer))
        BATCH.labels(route).observe(answer.together)
        return Response(answer.body, headers=answer.headers)


def metrics(_: Request) -> Response:
    return Response(prometheus.generate_latest(), media_type=prometheus.CONTENT_TYPE_LATEST)


def no_statistics(_: Request) -> Response:
    raise HTTPException(404, "this server lacks Triton's statistics extension: its statistics are at /metrics")


async def refusal(request: Request, error: Any) -> Response:
    from_router = error.detail in ("Not Found", "Method Not Allowed")
    cause = f"there is no route {request.method} {request.url.path}" if from_router else error.detail
    return JSONResponse({"error": cause}, error.status_code, error.headers)


async def fault(_: Request, error: Exception) -> Response:
    return JSONResponse({"error": f"the server failed with {type(error).__name__}: see its log"}, 500)
