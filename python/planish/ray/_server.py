"""`planish ray serve`: deploys the replicas, listens until it is stopped, and takes them down."""

import argparse
import contextlib
import json
import logging
import socket
import sys
from pathlib import Path

import ray
import uvicorn
from ray import serve
from ray.serve.schema import DeploymentStatusOverview

from planish import Error
from planish.ray import _cluster
from planish.ray._errors import failure_to_start
from planish.ray._protocol import Signature
from planish.ray._recipe import Recipe
from planish.ray._replica import Replica
from planish.ray._routes import Bounds, Front


def bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()  # Until then, another server could bind the same port.
    except OSError as error:
        raise Error(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def why_no_detector(recipe: Recipe) -> Error | None:
    """Any model is served as tensors, so this is no fault unless a detector's flags were given."""
    try:
        recipe.check_detector()
    except Error as error:
        if recipe.detector_options:
            raise
        return error
    return None


def try_to_load(recipe: Recipe, detects: bool) -> str | None:
    """Why a replica would not start on this machine."""
    try:
        recipe.engine().context()
        if detects:
            recipe.detector(recipe.model())
    except (Error, OSError, ValueError) as error:
        return failure_to_start(error)
    return None


def status_of(application: str) -> DeploymentStatusOverview:
    return serve.status().applications[application].deployments[Replica.__name__]


def count_running(application: str) -> int:
    try:
        return sum(count for state, count in status_of(application).replica_states.items() if state == "RUNNING")
    except KeyError:  # Someone has taken it off the cluster.
        return 0


def run(recipe: Recipe, flags: argparse.Namespace) -> int:
    model = recipe.model()
    signature = Signature(flags.name or Path(recipe.path).stem, model.inputs, model.outputs)
    no_detector = why_no_detector(recipe)
    listener = bind(flags.host, flags.port)  # Early, to fail early. Connections wait until the workers are ready.
    host, port = listener.getsockname()[:2]
    share = _cluster.share_out(_cluster.join(flags.address), flags.device, flags.workers or 1, flags.threads)
    recipe, detects = recipe.on(share.device, share.threads), no_detector is None
    if flags.require_tuned:  # Loading is then quick. Serve would try three times, with a page of tracebacks for each.
        trial = ray.remote(max_calls=1, **share.resources)(try_to_load)  # Its process ends, and frees the GPU.
        if cause := ray.get(trial.remote(recipe, detects)):
            raise Error(cause)
    deployment = serve.deployment(
        Replica,
        num_replicas=share.workers,
        ray_actor_options=share.resources,
        max_ongoing_requests=2 * recipe.batch + 2,  # A batch that runs, one that fills, and requests on their way.
        health_check_period_s=1,
        graceful_shutdown_wait_loop_s=0.1,
        max_constructor_retry_count=3,
        logging_config={"log_level": "WARNING", "enable_access_log": False},
    ).bind(recipe, signature, detects, flags.batch_wait_ms / 1000)
    # If this process is killed, the next server on its port takes the place of what it left in the cluster.
    application = f"planish-{socket.gethostname()}-{host}-{port}"
    logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.WARNING)
    serve.start(proxy_location="Disabled", logging_config={"log_level": "WARNING"})
    try:
        try:
            replicas = serve.run(deployment, name=application, route_prefix=None)
        except RuntimeError:
            cause = status_of(application).message.strip().rpartition("\n")[2].removeprefix("planish.Error: ")
            raise Error(f"the workers did not start: {cause}") from None
        bounds = Bounds(flags.max_queue, flags.max_request_mib * 2**20, flags.timeout)
        front = Front(replicas, lambda: count_running(application), signature, no_detector, bounds)
        config = uvicorn.Config(front.application(), log_level="warning", timeout_graceful_shutdown=flags.timeout)
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        news = json.dumps({"name": signature.name, "url": url}) if flags.json else f"Serving {signature.name} at {url}"
        print(news, file=sys.__stdout__, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    finally:
        serve.delete(application)
    return 0
