"""`planish ray serve`, through Triton's own client and plain HTTP."""

import contextlib
import gzip
import http.client
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import tritonclient.http as triton
from commands import SCENE, SHAPES, detect_alone, processes, run, started, wait_for
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

QUEUE = 8
REPLICA = "ray::ServeReplica"
INFER = "/v2/models/net/infer"
MODEL = """
    <ir_version: 8, opset_import: ["": 17]>
    net (float[n, w] x, int64[n, 1] k) => (float[n, w] y, bool[n, 1] positive) <int64 zero = {0}> {
        factor = Cast<to = 1>(k)
        y = Mul(x, factor)
        positive = Greater(k, zero)
    }"""


class Server:
    def __init__(self, process):
        self.process = process
        self.address = json.loads(process.stdout.readline())["url"].removeprefix("http://")

    def client(self):
        return triton.InferenceServerClient(self.address)

    def ask(self, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics")[1].decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )

    def status_of(self, number):
        """Of a request whose answer, if there is one, must be right."""
        inputs = {"x": np.full((1 + number % 2, 3), number, "f"), "k": np.full((1 + number % 2, 1), 2)}
        outputs = [triton.InferRequestedOutput("y", binary_data=False)]
        body, _ = triton.InferenceServerClient.generate_request_body(tensors(inputs, binary=False), outputs)
        status, answer = self.ask(INFER, body)
        if status == 200:
            assert json.loads(answer)["outputs"][0]["data"] == [2 * number] * inputs["x"].size
        else:
            assert json.loads(answer)["error"]
        return status


def tensors(arrays, binary=True):
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
        for name, array in arrays.items()
    ]


def the_replica():
    (replica,) = wait_for(lambda: processes(REPLICA))  # Ray rewrites its title at each call, so one look can miss it.
    return replica


def listening():
    return {line.split()[3] for line in subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()}


@pytest.fixture(scope="class")
def server(tmp_path_factory):
    """On a Ray instance of its own."""
    model = tmp_path_factory.mktemp("model") / "net.onnx"
    onnx.save(onnx.parser.parse_model(MODEL), model)
    ports = listening()
    flags = ["--port", 0, "--batch", 4, "--max-queue", QUEUE, "--max-request-mib", 1, "--threads", 1]
    with started("serve", model, *flags) as process:
        server = Server(process)
        server.ports = listening() - ports
        yield server
        process.terminate()
        assert process.wait(60) == 0
    wait_for(lambda: not processes("ray::Serve") and not listening() & server.ports)


class TestOnItsOwn:
    def test_every_port_is_on_loopback(self, server):
        assert server.address in server.ports
        assert {port.rpartition(":")[0] for port in server.ports} <= {"127.0.0.1", "[::ffff:127.0.0.1]"}

    def test_tritons_client_reads_health_and_metadata(self, server):
        client = server.client()
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("net", "1")
        assert not client.is_model_ready("other") and not client.is_model_ready("net", "2")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        assert client.get_model_metadata("net")["inputs"][1] == {"name": "k", "datatype": "INT64", "shape": [-1, 1]}
        assert client.get_model_config("net")["output"][0] == {"name": "y", "data_type": "TYPE_FP32", "dims": [-1, -1]}

    @pytest.mark.parametrize("model", [(), ("net",), ("net", "1")], ids=str)
    def test_tritons_client_is_told_where_statistics_are(self, server, model):
        with pytest.raises(InferenceServerException, match=r"^\[404\].* at /metrics"):
            server.client().get_inference_statistics(*model)

    @pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
    @pytest.mark.parametrize("binary_output", [None, False, True])
    @pytest.mark.parametrize("binary_input", [False, True])
    def test_tritons_client_gets_right_answers(self, server, binary_input, binary_output, compression):
        inputs = {"k": np.array([[3], [-1]]), "x": np.random.default_rng(0).random((2, 5), "f")}
        outputs = [triton.InferRequestedOutput("positive", False), triton.InferRequestedOutput("y", binary_output)]
        result = server.client().infer(
            "net",
            tensors(inputs, binary_input),
            outputs=None if binary_output is None else outputs,
            request_id="007",
            request_compression_algorithm=compression,
        )
        assert result.get_response()["id"] == "007"
        assert ("data" in result.get_output("y")) == (binary_output is False)
        np.testing.assert_array_equal(result.as_numpy("y"), inputs["x"] * inputs["k"].astype("f"), strict=True)
        np.testing.assert_array_equal(result.as_numpy("positive"), inputs["k"] > 0, strict=True)

    def test_tritons_client_gets_the_engines_refusal(self, server):
        with pytest.raises(InferenceServerException, match=r"^\[400\].*\bk\b"):
            server.client().infer("net", tensors({"x": np.ones((2, 3), "f"), "k": np.ones((2, 1, 1), int)}))

    @pytest.mark.parametrize(
        ("path", "body", "headers", "status", "cause"),
        [
            (INFER, b"{", {}, 400, "Invalid JSON"),
            (INFER, b"{}", {"Inference-Header-Content-Length": "3"}, 400, "from 1 to the body's 2 bytes"),
            (INFER, bytes(2**20 + 1), {}, 413, "limit of 1048576 bytes"),
            (INFER, [bytes(2**19)] * 3, {}, 413, "limit of"),  # In chunks, with no length.
            (INFER, gzip.compress(bytes(2**24)), {"Content-Encoding": "gzip"}, 413, "limit of"),
            (INFER, gzip.compress(b"{}")[:-4], {"Content-Encoding": "gzip"}, 400, "cut short"),
            (INFER, b"{}", {"Content-Encoding": "br"}, 415, "gzip or deflate"),
            (INFER, None, {}, 405, "no route GET"),
            ("/v2/models/other/infer", b"{}", {}, 404, 'of "net"'),
            ("/v1", None, {}, 404, "no route GET /v1"),
            ("/v2/models/net/detect", b"", {}, 400, "not served as a detector"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_a_bad_request_is_told_its_cause(self, server, path, body, headers, status, cause):
        got, answer = server.ask(path, body, headers)
        assert got == status and cause in json.loads(answer)["error"]
        assert server.status_of(1) == 200

    def test_what_overflows_the_queue_is_shed_and_the_rest_is_batched(self, server):
        replica = the_replica()
        with ThreadPoolExecutor(2 * QUEUE) as pool:
            os.kill(replica, signal.SIGSTOP)
            try:
                statuses = pool.map(server.status_of, range(2 * QUEUE))
                wait_for(lambda: server.metric("planish_requests_total", status="429") == QUEUE)
                assert server.metric("planish_queue_requests") == QUEUE and server.ask("/v2/health/live")[0] == 200
            finally:
                os.kill(replica, signal.SIGCONT)
            assert sorted(statuses) == [200] * QUEUE + [429] * QUEUE
            assert set(pool.map(server.status_of, range(1000))) <= {200, 429}
        assert server.metric("planish_batch_requests_sum") > server.metric("planish_batch_requests_count")
        assert server.metric("planish_queue_requests") == 0

    def test_a_killed_replica_comes_back(self, server):
        replica = the_replica()
        os.kill(replica, signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            status = pool.submit(server.status_of, 1)
            wait_for(lambda: server.metric("planish_queue_requests") == 1)
            os.kill(replica, signal.SIGKILL)
        assert status.result() in (200, 503)
        wait_for(lambda: set(processes(REPLICA)) - {replica} and server.ask("/v2/health/ready")[0] == 200)
        assert server.status_of(2) == 200 and server.metric("planish_workers") == 1

    def test_a_port_in_use_is_refused(self, server):
        assert "already in use" in run("serve", SHAPES, "--port", server.address.split(":")[1], status=1).stderr


def test_a_cluster_that_is_not_there_is_an_error():
    assert "cannot reach a Ray cluster" in run("serve", SHAPES, "--address", "127.0.0.1:9", status=1).stderr


def test_a_server_can_require_tuning(cluster, tuned_engine):
    flags = ["--address", cluster, "--port", 0, "--require-tuned"]
    assert "cannot start: --require-tuned: " in run("serve", SHAPES, *flags, status=1).stderr
    with started("serve", tuned_engine, *flags, "--name", "stats") as process:
        server = Server(process)
        assert server.client().get_model_metadata("stats")["name"] == "stats"
        assert server.ask("/v2/models/stats/detect", SCENE.read_bytes())[0] == 200
        process.terminate()
        assert process.wait(60) == 0
    wait_for(lambda: not processes(REPLICA))


def test_a_detector_on_a_cluster(cluster):
    flags = ["--address", cluster, "--workers", 2, "--port", 0, "--name", "a.b", "--class-conf", "circle:1"]
    with started("serve", SHAPES, *flags) as process:
        server, route = Server(process), "/v2/models/a.b/detect"
        (expected,) = detect_alone(SHAPES, SCENE, "--class-conf", "circle:1")
        assert {found["label"] for found in expected["detections"]} == {"square", "triangle"}
        status, answer = server.ask(route, SCENE.read_bytes())
        assert status == 200 and json.loads(answer) | {"source": str(SCENE)} == expected
        status, answer = server.ask(route, SCENE.read_bytes()[:500])
        assert status == 400 and b"truncated" in answer
        assert server.ask(route + "?conf=0.5", SCENE.read_bytes())[0] == 400

        inputs = {"images": np.random.default_rng(0).random((1, 3, 320, 320), "f")}
        output = server.client().infer("a.b", tensors(inputs)).as_numpy("output0")
        np.testing.assert_allclose(output, onnxruntime.InferenceSession(SHAPES).run(None, inputs)[0], 1e-3, 1e-3)

        assert server.metric("planish_workers") == 2
        process.terminate()
        assert process.wait(60) == 0
    wait_for(lambda: not processes(REPLICA))
