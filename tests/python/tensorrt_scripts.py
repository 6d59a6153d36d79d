"""The calls that well-known scripts make of TensorRT, in their order, with a check of what comes back.

    python -m planish.compat [--api 8] tensorrt_scripts.py DEVICE NAME

Each runs in a process of its own, as the generation of the API is chosen once.
"""

import contextlib
import ctypes
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorrt as trt
from onnx import numpy_helper, parser

import planish
from tiny_detector import TENSORRT_ENGINE, expected_of, picture, strided_detector

IS_10 = int(trt.__version__.split(".")[0]) >= 10
EXPLICIT_BATCH = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.text = ""

    def log(self, severity, msg):
        print(severity, msg)
        self.text += f"{severity.name}: {msg}\n"


class Host:
    """Where there is no GPU, addresses are the host's."""

    stream = 0

    def __init__(self):
        self.arrays = []

    def upload(self, array):
        self.arrays.append(array.copy())
        return self.arrays[-1].ctypes.data

    def download(self, address, shape, dtype="f"):
        return np.frombuffer(ctypes.string_at(address, np.empty(shape, dtype).nbytes), dtype).reshape(shape)


class Gpu:
    """Through the driver: in the primary context as PyTorch works, or in a context of its own as PyCUDA does."""

    def __init__(self, own_context=False):
        self.driver, self.context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        if own_context:
            self.call("cuCtxCreate_v2", ctypes.byref(self.context), 0, 0)
        else:
            self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), 0)
            self.call("cuCtxSetCurrent", self.context)
        self.call("cuStreamCreate", ctypes.byref(stream), 1)
        self.stream = stream.value

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def upload(self, array):
        address, size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(array.ctypes.data), size)
        self.call("cuCtxSynchronize")
        return address.value

    def download(self, address, shape, dtype="f"):
        array, stream = np.empty(shape, dtype), ctypes.c_void_p(self.stream)
        host, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
        self.call("cuMemcpyDtoHAsync_v2", host, ctypes.c_void_p(address), size, stream)
        self.call("cuStreamSynchronize", stream)
        return array

    def captured(self, enqueue):
        """What torch.cuda.graph() does. The result replays it."""
        stream, graph, executable = ctypes.c_void_p(self.stream), ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuStreamSynchronize", stream)
        self.call("cuStreamBeginCapture_v2", stream, 0)
        assert enqueue()
        self.call("cuStreamEndCapture", stream, ctypes.byref(graph))
        self.call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_ulonglong(0))
        return lambda: self.call("cuGraphLaunch", executable, stream)


def parsed(model, logger=None):
    builder = trt.Builder(logger or Recorder())
    network, config = builder.create_network(EXPLICIT_BATCH), builder.create_builder_config()
    config.builder_optimization_level = 0
    parser = trt.OnnxParser(network, builder.logger)
    assert parser.parse_from_file(model) if isinstance(model, str) else parser.parse(model.SerializeToString())
    return builder, network, config


def loaded(data, logger=None):
    with trt.Runtime(logger or trt.Logger(trt.Logger.INFO)) as runtime:
        return runtime.deserialize_cuda_engine(data)


def built(model):
    builder, network, config = parsed(model)
    return loaded(builder.build_serialized_network(network, config))


def check(memory, address, images, model=None):
    wanted = expected_of(images, model)
    np.testing.assert_allclose(memory.download(address, wanted.shape), wanted, atol=5e-3)


def room(memory, shape, dtype="f"):
    return memory.upload(np.zeros(shape, dtype))


def yolov5_v6(memory):
    logger = trt.Logger(trt.Logger.INFO)
    logger.min_severity = trt.Logger.Severity.VERBOSE
    builder, network, config = parsed("fixed.onnx", logger)
    config.max_workspace_size = 4 << 30
    tensors = [network.get_input(0), network.get_output(network.num_outputs - 1)]
    described = [f"{one.name} {one.shape} {one.dtype}" for one in tensors]
    assert described == ["images (1, 3, 16, 16) DataType.FLOAT", "output0 (1, 64, 10) DataType.FLOAT"]
    assert builder.platform_has_fast_fp16
    config.set_flag(trt.BuilderFlag.FP16)
    with builder.build_engine(network, config) as engine, open("m.engine", "wb") as file:
        file.write(engine.serialize())

    engine = loaded(Path("m.engine").read_bytes())
    addresses = {}
    for index in range(engine.num_bindings):
        assert trt.nptype(engine.get_binding_dtype(index)) is np.float32
        addresses[engine.get_binding_name(index)] = room(memory, tuple(engine.get_binding_shape(index)))
    context = engine.create_execution_context()
    for seed in range(4):  # Each frame has an address of its own.
        addresses["images"] = memory.upload(picture(1, 16, 16, seed))
        assert context.execute_v2(list(addresses.values()))
        check(memory, addresses["output0"], picture(1, 16, 16, seed))


def yolov5_and_ultralytics_dynamic(memory):
    builder, network, config = parsed("m.onnx")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 4 << 30)
    assert network.get_input(0).shape == (-1, 3, -1, -1)
    profile = builder.create_optimization_profile()
    profile.set_shape("images", min=(1, 3, 2, 2), opt=(2, 3, 16, 16), max=(2, 3, 32, 32))  # The least is not valid.
    config.add_optimization_profile(profile)
    with builder.build_serialized_network(network, config) as data:
        header = json.dumps({"task": "detect"}).encode()
        engine = loaded(len(header).to_bytes(4, "little") + header + memoryview(data))

    context = engine.create_execution_context()
    assert hasattr(engine, "num_bindings") != IS_10 and list(engine) == ["images", "output0"]
    if IS_10:
        assert [engine.get_tensor_mode(name) for name in engine] == [trt.TensorIOMode.INPUT, trt.TensorIOMode.OUTPUT]
        bounds = engine.get_tensor_profile_shape("images", 0)
        assert engine.get_profile_shape("images", 0) == bounds and -1 in engine.get_tensor_shape("images")
        reshape, output_shape = context.set_input_shape, context.get_tensor_shape
        images, output = "images", "output0"
    else:
        images, output = map(engine.get_binding_index, engine)
        assert engine.binding_is_input(images) and not engine.binding_is_input(output)
        bounds, reshape, output_shape = (
            engine.get_profile_shape(0, 0),
            context.set_binding_shape,
            context.get_binding_shape,
        )
    assert bounds == [(1, 3, 2, 2), (2, 3, 16, 16), (2, 3, 32, 32)]
    assert not context.all_binding_shapes_specified and not context.execute_v2([1, 1])
    assert reshape(images, bounds[2]) and output_shape(output) == (2, 256, 10)
    result = room(memory, output_shape(output))
    for x in picture(1, 8, 32), picture(2, 32, 32), picture(1, 8, 32, 1):
        assert reshape(images, x.shape) and output_shape(output) == expected_of(x).shape
        assert not reshape(images, (3, 3, 8, 8)) and not reshape(images, (1, 3, 9, 9))
        assert context.execute_v2([memory.upload(x), result])
        check(memory, result, x)


def ultralytics_static(memory):
    engine = built("fixed.onnx")
    context = engine.create_execution_context()
    images, result = memory.upload(picture(1, 16, 16)), room(memory, context.get_tensor_shape("output0"))
    assert context.set_tensor_address("images", images) and not context.execute_async_v3(memory.stream)
    assert context.set_tensor_address("output0", result) and context.execute_async_v3(memory.stream)
    check(memory, result, picture(1, 16, 16))
    if isinstance(memory, Gpu):
        context.set_tensor_address("output0", result := room(memory, (64, 10)))
        memory.captured(lambda: context.execute_async_v3(memory.stream))()
        check(memory, result, picture(1, 16, 16))


def yolov7(memory):
    flags = EXPLICIT_BATCH | 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_PRECISION)
    logger = trt.Logger()
    assert trt.init_libnvinfer_plugins(logger, namespace="")
    with (
        trt.Builder(logger) as builder,
        builder.create_network(flags) as network,
        builder.create_builder_config() as config,
        trt.OnnxParser(network, logger) as parser,
    ):
        config.max_workspace_size, config.builder_optimization_level = 2**30, 0
        for name in "GPU_FALLBACK", "REFIT", "DEBUG", "STRICT_TYPES", "FP16":
            config.set_flag(getattr(trt.BuilderFlag, name))
        assert parser.parse(strided_detector("batch, 3, 16, 16").SerializeToString())
        for batch in 1, 8:
            profile, shape = builder.create_optimization_profile(), (batch, *network.get_input(0).shape[1:])
            profile.set_shape("images", min=shape, opt=shape, max=shape)
            assert profile.get_shape("images") == [shape] * 3
            config.add_optimization_profile(profile)
        with builder.build_engine(network, config) as engine:
            engine = loaded(engine.serialize())

    context = engine.create_execution_context()
    assert context.set_optimization_profile_async(1, memory.stream) and not context.set_input_shape(
        "images", (1, 3, 16, 16)
    )
    addresses = [memory.upload(picture(8, 16, 16)), room(memory, context.get_tensor_shape("output0"))]
    if not IS_10:
        assert (engine.num_bindings, engine.get_binding_index("output0 [profile 1]")) == (4, 3)
    assert context.execute_v2(addresses if IS_10 else [0, 0, *addresses])
    check(memory, addresses[1], picture(8, 16, 16))


def pycuda(memory):
    """As NVIDIA's samples of 8 go, with the shape set on the network."""
    memory = Gpu(own_context=True) if isinstance(memory, Gpu) else memory
    builder, network, config = parsed("m.onnx")
    builder.max_batch_size = 1
    network.get_input(0).shape = [2, 3, 8, 8]
    engine = builder.build_engine(network, config)
    sizes = [trt.volume(engine.get_binding_shape(binding)) * engine.max_batch_size for binding in engine]
    assert sizes == [384, 320]
    shape = engine.get_binding_shape(0)
    shape[0] = 5
    assert "%s" % shape == "(5, 3, 8, 8)" and (2,) + shape[1:] == engine.get_binding_shape(0)  # noqa: RUF005, UP031
    with engine.create_execution_context() as context:
        for seed in range(3):
            addresses = [memory.upload(picture(2, 8, 8, seed)), room(memory, sizes[1])]
            assert context.execute_async_v2(bindings=addresses, stream_handle=memory.stream)
            check(memory, addresses[1], picture(2, 8, 8, seed))
    if isinstance(memory, Gpu):
        memory.call("cuCtxGetCurrent", ctypes.byref(current := ctypes.c_void_p()))
        assert current.value == memory.context.value
        memory.call("cuCtxDestroy_v2", memory.context)  # As pycuda.autoinit does at exit, with the engine still alive.
        assert not context.execute_v2(addresses) and "has been destroyed" in builder.logger.text
        successor = Gpu(own_context=True)  # It may get the same handle and addresses.
        kept = [successor.upload(picture(2, 8, 8)) for _ in range(8)]
        del context, engine
        assert all(np.array_equal(successor.download(at, (2, 3, 8, 8)), picture(2, 8, 8)) for at in kept)


def refitting(memory):
    engine, logger = built("fixed.onnx"), Recorder()
    context, x = engine.create_execution_context(), picture(1, 16, 16)
    addresses = [memory.upload(x), room(memory, (64, 10))]
    refitter, model = trt.Refitter(engine, logger), strided_detector()
    assert "head_bias" in refitter.get_all_weights() and not refitter.get_missing_weights()
    bias = refitter.get_named_weights("head_bias") + 1
    assert not refitter.set_named_weights("bias", bias) and not refitter.set_named_weights("head_bias", bias[1:])
    assert 'no weight "bias"' in logger.text and "float32[10], not float32[9]" in logger.text
    assert refitter.set_named_weights("head_bias", trt.Weights(bias)) and context.execute_v2(addresses)
    check(memory, addresses[1], x)
    assert refitter.refit_cuda_engine() and context.execute_v2(addresses)
    model.graph.initializer[-1].CopyFrom(numpy_helper.from_array(bias, "head_bias"))
    check(memory, addresses[1], x, model)

    retrained = strided_detector(seed=1)
    assert trt.OnnxParserRefitter(refitter, logger).refit_from_bytes(retrained.SerializeToString())
    assert refitter.refit_cuda_engine() and loaded(engine.serialize()).create_execution_context().execute_v2(addresses)
    check(memory, addresses[1], x, retrained)


def timing_cache(memory):
    caches = [b"TensorRT's own"]
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]> g (float[1, 64, 32, 32] x) => (float y) { y = Conv(x, w) }""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((64, 64, 3, 3), "f"), "w"))
    for _ in range(2):
        builder, network, config = parsed(model)
        config.builder_optimization_level = 1
        assert config.set_timing_cache(config.create_timing_cache(caches[-1]), ignore_mismatch=True)
        engine = builder.build_engine(network, config)
        assert ("not Planish's" in builder.logger.text) == (len(caches) == 1)
        caches.append(bytes(config.get_timing_cache().serialize()))
    layers = json.loads(engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON))
    (tactic,) = (layer["TacticName"] for layer in layers["Layers"] if layer["LayerType"] == "Conv")
    assert tactic.encode() in caches[1] and caches[2] == caches[1]


def integers_and_shapes_from_data(memory):
    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory_so_far, size, alignment):
            self.address = room(memory, size, "B")
            return self.address

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        g (int64[4] ids) => (int64[1, n] found) { found = NonZero(ids) }""")
    engine, dtype = built(model), np.int64 if IS_10 else np.int32
    assert [trt.nptype(engine.get_tensor_dtype(name)) for name in engine] == [dtype, dtype]
    context, allocator = engine.create_execution_context(), Allocator()
    assert context.get_tensor_shape("found") == (1, -1) and context.set_output_allocator("found", allocator)
    for ids, found in ([0, 7, 0, -1], [1, 3]), ([5, 0, 5, 5], [0, 2, 3]):
        context.set_tensor_address("ids", memory.upload(np.array(ids, dtype)))
        assert context.execute_async_v3(memory.stream) and context.get_tensor_shape("found") == allocator.shape
        assert memory.download(allocator.address, allocator.shape, dtype).tolist() == [found]


def calibrates(memory):
    class Calibrator(trt.IInt8MinMaxCalibrator):
        def __init__(self, batches, cache=None):
            trt.IInt8MinMaxCalibrator.__init__(self)
            self.batches, self.cache = batches, cache

        def get_batch_size(self):
            return 2

        def get_batch(self, names):
            assert names == ["images"]
            return [memory.upload(self.batches.pop())] if self.batches else None

        def read_calibration_cache(self):
            return self.cache

        def write_calibration_cache(self, cache):
            self.cache = bytes(cache)

    def outputs_with(calibrator):
        builder, network, config = parsed("m.onnx")
        profile = builder.create_optimization_profile()
        profile.set_shape("images", (1, 3, 8, 8), (2, 3, 16, 16), (4, 3, 32, 32))
        config.add_optimization_profile(profile)
        config.set_flag(trt.BuilderFlag.INT8)
        config.int8_calibrator = calibrator
        engine = planish.load(bytes(builder.build_serialized_network(network, config)), device="cpu", tune=False)
        assert sum(layer["int8"] for layer in engine.report["layers"]) == 2
        return engine.run({"images": images})["output0"]

    images = picture(2, 16, 16)
    fresh = Calibrator([images / 2, images, images / 4])
    np.testing.assert_allclose(outputs_with(fresh), expected_of(images), atol=0.02)
    first, *lines = fresh.cache.decode().splitlines()
    scale = np.uint32(int(dict(line.split(": ") for line in lines)["images"], 16)).view("f")
    assert first.endswith("-MinMaxCalibration") and scale == pytest.approx(images.max() / 127, rel=1e-3)
    cached = Calibrator([images], fresh.cache)
    np.testing.assert_allclose(outputs_with(cached), expected_of(images), atol=0.04)
    assert len(cached.batches) == 1

    # The usual calibrator gets Planish's default method.
    usual = Calibrator([images])
    usual.get_algorithm = trt.IInt8EntropyCalibrator2().get_algorithm
    outputs_with(usual)
    np.save("images.npy", images)
    planish.load("m.onnx", device="cpu", tune=False, precision="int8", calib="images.npy", calib_cache="own.cache")
    assert usual.cache == Path("own.cache").read_bytes()


def failures(memory):
    logger = Recorder()
    assert loaded(TENSORRT_ENGINE, logger) is None
    assert "ERROR" in logger.text and "is a TensorRT engine" in logger.text and "from the ONNX model" in logger.text

    builder, model = trt.Builder(logger), strided_detector()
    network, config = builder.create_network(), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    model.graph.node[0].op_type = "Novel"
    assert not parser.parse(model.SerializeToString()) and not parser.parse_from_file("missing.onnx")
    assert parser.num_errors == 2 and "Novel" in parser.get_error(0).desc() and "missing" in str(parser.get_error(1))
    assert builder.build_serialized_network(network, config) is None and "network is empty" in logger.text

    builder, network, config = parsed("fixed.onnx", logger)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = trt.IInt8EntropyCalibrator2()
    assert builder.build_engine(network, config) is None and "neither a cache nor a batch" in logger.text
    config.int8_calibrator = None
    engine = builder.build_engine(network, config)
    assert "WARNING: BuilderFlag.INT8 with no calibrator is taken as FP16" in logger.text
    for attempt in (
        lambda: network.add_convolution_nd,
        lambda: trt.IPluginV3,
        lambda: trt.BuilderFlag.NOVEL,
        lambda: setattr(config, "algorithm_selector", None),
    ):
        with pytest.raises(NotImplementedError, match="is not implemented by Planish"):
            attempt()
    with pytest.raises(AttributeError, match="--api 8") if IS_10 else contextlib.nullcontext():
        assert engine.get_binding_name(0) == "images"


if __name__ == "__main__":
    onnx.save(strided_detector(), "m.onnx")
    onnx.save(strided_detector("1, 3, 16, 16"), "fixed.onnx")
    globals()[sys.argv[2]](Gpu() if sys.argv[1] == "cuda" else Host())
