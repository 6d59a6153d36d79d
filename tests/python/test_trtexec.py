"""trtexec and onnx2trt, called as the scripts that were written for TensorRT's call them."""

import json
import os
import re
import signal
import subprocess

import numpy as np
import onnx
import pytest
from google.protobuf import text_format

from tiny_detector import TENSORRT_ENGINE, expected_of, picture, strided_detector

BRIEFLY = ("--warmUp=0", "--duration=0", "--builderOptimizationLevel=0")
STAMP = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IWE]\] "


@pytest.fixture(autouse=True)
def model(tmp_path):
    onnx.save(strided_detector(), tmp_path / "m.onnx")


@pytest.fixture
def call(program, tmp_path):
    def run(name, *flags, status=0, device="cpu"):
        env = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})
        done = subprocess.run([program.with_name(name), *flags], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def trtexec(call):
    return lambda *flags, **options: call("trtexec", *BRIEFLY, *flags, **options)


def inspected(planish, engine):
    return json.loads(planish("inspect", engine, "--json").stdout)


def test_a_strided_model_builds_and_runs_with_no_shapes(call, device, planish):
    flags = ("--onnx=m.onnx", "--saveEngine=m.plan", "--fp16", "--duration=0.05")
    done = call("trtexec", *flags, device=device)
    first, *logged, last = done.stdout.splitlines()
    banner = r"TensorRT\.trtexec \[TensorRT v100900\] \[b\d+\] # \S+trtexec " + " ".join(flags)
    assert re.fullmatch("&&&& RUNNING " + banner, first) and re.fullmatch("&&&& PASSED " + banner, last)
    assert all(re.match(STAMP, line) for line in logged)
    assert re.search(r"Engine built in \S+ sec\.\n.*Created engine with size: \S+ MiB", done.stdout)
    assert re.search(r"Warmup completed [1-9]\d* queries over 200 ms", done.stdout)
    assert "Dynamic dimensions required for input: images, but no shapes were provided" in done.stderr
    assert ("runs on the CPU" in done.stderr) == (device == "cpu")
    assert inspected(planish, "m.plan")["inputs"][0]["shape"] == [-1, 3, -1, -1]


def test_the_summary_is_that_of_the_exported_times(trtexec, device, tmp_path):
    flags = ("--iterations=21", "--avgRuns=7", "--percentile=0,90,99.5", "--exportTimes=t.json", "--infStreams=2")
    text = trtexec("--onnx=m.onnx", "--shapes=images:1x3x8x8", *flags, device=device).stdout
    runs = json.loads((tmp_path / "t.json").read_text())
    count = len(runs)
    assert count >= 42 and f"Timing trace has {count} queries" in text
    assert text.count("Average on 7 runs - GPU latency: ") == count // 7
    for run in runs:
        assert run["latencyMs"] == pytest.approx(run["h2dMs"] + run["computeMs"] + run["d2hMs"])
        assert run["startH2dMs"] <= run["endH2dMs"] <= run["startEnqMs"] <= run["endEnqMs"] <= run["endD2hMs"]
    titles = {"Latency": "latencyMs", "H2D Latency": "h2dMs", "GPU Compute Time": "computeMs", "D2H Latency": "d2hMs"}
    for title, key in titles.items():
        times = np.sort([run[key] for run in runs])
        wanted = {"min": times[0], "max": times[-1], "mean": times.mean(), "median": np.median(times)}
        wanted |= {"percentile(0%)": times[0], "percentile(90%)": times[-1 - count // 10]}
        line = re.search(rf"\[I\] {title}: (.*)", text)[1]
        found = {name: float(value) for name, value in re.findall(r"(\S+) = (\S+) ms", line)}
        assert found == pytest.approx(wanted | {"percentile(99.5%)": times[-1]}, rel=1e-5)
    wall = (max(run["endD2hMs"] for run in runs) - runs[0]["startH2dMs"]) / 1e3
    assert float(re.search(r"Throughput: (\S+) qps", text)[1]) == pytest.approx(count / wall, rel=1e-5)


def test_a_loaded_engine_computes_on_loaded_inputs(trtexec, device, tmp_path):
    bounds = ("--minShapes=images:1x3x8x8", "--optShapes='images':1x3x16x16", "--maxShapes=images:4x3x32x32")
    built = trtexec("--onnx=m.onnx", "--saveEngine=m.trt", "--noTF32", *bounds, "--buildOnly", device=device)
    assert "Throughput" not in built.stdout
    (x := picture(3, 8, 24)).tofile(tmp_path / "x.bin")
    flags = ("--shapes=im*:3x3x8x24", "--loadInputs=images:x.bin", "--noDataTransfers", "--dumpRawBindingsToFile")
    done = trtexec("--loadEngine=m.trt", *flags, "--exportOutput=o.json", "--dumpOutput", device=device)
    (output,) = json.loads((tmp_path / "o.json").read_text())
    assert (output["name"], output["dimensions"]) == ("output0", "3x48x10")
    np.testing.assert_allclose(output["values"], expected_of(x).ravel(), atol=1e-5)
    assert (
        np.fromfile(tmp_path / "output0.output.3.48.10.fp32.raw", "f").tobytes()
        == np.float32(output["values"]).tobytes()
    )
    assert (tmp_path / "images.input.3.3.8.24.fp32.raw").read_bytes() == x.tobytes()
    assert "output0: (3x48x10)" in done.stdout and "H2D Latency: min = 0 ms, max = 0 ms" in done.stdout
    assert "1..4" in trtexec("--loadEngine=m.trt", "--shapes=images:5x3x8x8", status=1, device=device).stderr


def test_profiles(trtexec):
    profiles = ("--profile=0", "--optShapes=images:1x3x8x8", "--profile=1", "--optShapes=images:2x3x16x16")
    trtexec("--onnx=m.onnx", "--saveEngine=m.plan", *profiles, "--skipInference")
    assert "dimensions 2x3x16x16" in trtexec("--loadEngine=m.plan", "--useProfile=1").stdout
    assert "none of the 2 profiles" in trtexec("--loadEngine=m.plan", "--shapes=images:2x3x8x8", status=1).stderr
    assert "has 2 profile" in trtexec("--loadEngine=m.plan", "--useProfile=2", status=1).stderr


def test_types_of_inputs_and_outputs(trtexec, device, tmp_path):
    (x := picture(1, 8, 8).astype("e")).tofile(tmp_path / "x.bin")
    formats = ("--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw+hwc8", "--dumpRawBindingsToFile")
    trtexec("--onnx=m.onnx", "--shapes=images:1x3x8x8", "--loadInputs=images:x.bin", *formats, device=device)
    found = np.fromfile(tmp_path / "output0.output.1.16.10.fp16.raw", "e")
    np.testing.assert_allclose(found, expected_of(x.astype("f")).ravel(), atol=5e-3)


def test_layers_and_their_times_keep_their_names(trtexec, device, tmp_path):
    flags = ("--dumpProfile", "--exportProfile=p.json", "--exportLayerInfo=l.json", "--profilingVerbosity=detailed")
    text = trtexec("--onnx=m.onnx", "--shapes=images:1x3x8x8", "--dumpLayerInfo", *flags, device=device).stdout
    head, *timed = json.loads((tmp_path / "p.json").read_text())
    described = json.loads((tmp_path / "l.json").read_text())
    assert [layer["name"] for layer in timed] == [layer["Name"] for layer in described["Layers"]]
    assert 'the "stem"' in timed[0]["name"] and described["Bindings"] == ["images", "output0"]
    assert described["Layers"][0]["Outputs"][0]["Dimensions"] == [1, 8, 4, 4]
    assert sum(layer["percentage"] for layer in timed) == pytest.approx(100)
    assert f"=== Profile ({head['count']} iterations ) ===" in text and re.search(r" 100\.0 +Total\n", text)


def test_what_has_no_meaning_is_said(trtexec):
    flags = ["--useDLACore=0", "--sparsity=enable", "--calibProfile=0", "--explicitBatch", "--memPoolSize=dlaSRAM:1"]
    flags += ["--int8", "--staticPlugins=libmine.so", "--layerPrecisions=*:fp16,head*:fp32"]
    warnings = trtexec("--onnx=m.onnx", "--skipInference", *flags).stderr
    assert [flag for flag in flags if flag.split("=")[0] not in warnings] == ["--staticPlugins=libmine.so"]
    assert "--int8 is taken as --fp16" in warnings and "libmine.so" in warnings


def test_a_calibration_cache_gives_int8_but_for_the_layers_that_are_named(trtexec, planish, tmp_path):
    (tmp_path / "c.cache").write_text("TRT-8601-EntropyCalibration2\nimages: 3c010204\nboth: 3d010204\n")
    flags = ("--onnx=m.onnx", "--saveEngine=m.plan", "--skipInference", "--calib=c.cache")
    assert "--calib has no effect without --int8" in trtexec(*flags).stderr
    for layers, count in ("absent:fp32", 2), ("the*:fp32", 1):
        warnings = trtexec(*flags, "--int8", "--precisionConstraints=obey", f"--layerPrecisions={layers}").stderr
        assert ("no ONNX node has such a name" in warnings) == (count == 2)
        assert (
            json.loads(planish("bench", "m.plan", "--device=cpu", "--runs=1", "--json").stdout)["int8_count"] == count
        )


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--workspace=64", "--best"], {"precision": "fp16", "workspace": 64 << 20}),
        (["--memPoolSize=workspace:4096MiB", "--bf16"], {"precision": "bf16", "workspace": 4 << 30}),
        (["--memPoolSize=workspace:1.5g", "--bf16", "--fp16"], {"precision": "fp16", "workspace": 3 << 29}),
        (["--fp16", "--precisionConstraints=obey", "--layerPrecisions=*:fp16,the*:fp32"], {"pattern": "the*"}),
    ],
)
def test_the_engine_keeps_its_options(trtexec, tmp_path, flags, options):
    trtexec("--onnx=m.onnx", "--saveEngine=m.plan", "--skipInference", *flags)
    engine = (tmp_path / "m.plan").read_bytes()
    assert [key for key, value in options.items() if f'"{key}":{json.dumps(value)}'.encode() not in engine] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--onnx=m.onnx", "--FP16"], "Unknown option: --FP16"),
        (["--onnx", "m.onnx"], "--onnx=FILE"),
        (["--onnx=m.onnx", "--fp16=0"], "takes no value"),
        (["--onnx=m.onnx", "--minShapes=images:1x3x8x8"], "all of --minShapes"),
        (["--onnx=m.onnx", "--shapes=input:0:1x3x8x8"], 'no input "input:0"'),
        (["--onnx=m.onnx", "--shapes=images:1,3,8,8"], "NAME:VALUE"),
        (["--onnx=m.onnx", "--shapes=images:1x3x9x9"], "Valid shapes near these"),
        (["--onnx=m.onnx", "--shapes=images:1x3x8x8", "--loadInputs=images:m.onnx"], "takes 768"),
        (["--onnx=m.onnx", "--inputIOFormats=fp16:hwc8"], "only layout"),
        (["--onnx=m.onnx", "--memPoolSize=workspace:4X"], "not a size"),
        (["--onnx=m.onnx", "--saveEngine=m.onnx"], "the model itself"),
        (["--deploy=net.prototxt"], "Caffe"),
        (["--loadEngine=m.onnx"], "give it with --onnx"),
        (["--loadEngine=nvidia.plan"], "is a TensorRT engine"),
    ],
)
def test_a_failure_says_why(trtexec, tmp_path, flags, message):
    (tmp_path / "nvidia.plan").write_bytes(TENSORRT_ENGINE)
    done = trtexec(*flags, status=1)
    assert message in done.stderr and done.stdout.splitlines()[-1].startswith("&&&& FAILED TensorRT.trtexec")


def test_an_endless_run_ends_with_its_summary(program, tmp_path):
    command = [program, "trtexec", "--onnx=m.onnx", "--shapes=images:1x3x8x8", *BRIEFLY, "--duration=-1"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "Starting inference" in line)
        process.send_signal(signal.SIGINT)
        assert "Throughput" in process.stdout.read() and process.wait() == 0


def test_onnx2trt_writes_an_engine_and_the_model(call, device, run_model, tmp_path):
    flags = ("-o", "m.trt", "-d", "16", "-b", "4", "-w", "100000000", "-l", "-T", "all.txt", "-t", "brief.txt")
    done = call("onnx2trt", "m.onnx", *flags, "-m", "copy.onnx", device=device)
    assert 'the "stem"' in done.stdout and "-b has no effect" in done.stderr
    ((found,),), _ = run_model("m.trt", [{"images": picture(2, 8, 8)}], "--device", device)
    np.testing.assert_allclose(found, expected_of(picture(2, 8, 8)), atol=1e-2)
    whole, brief = (text_format.Parse((tmp_path / n).read_text(), onnx.ModelProto()) for n in ("all.txt", "brief.txt"))
    for copy in (whole, onnx.load(tmp_path / "copy.onnx")):
        np.testing.assert_array_equal(expected_of(picture(1, 8, 8), copy), expected_of(picture(1, 8, 8)))
    assert brief.graph.node == whole.graph.node and brief.ByteSize() < whole.ByteSize()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["-h"], 0),
        ([], 255),
        (["m.onnx", "-x"], 255),
        (["m.onnx", "-d", "8"], 254),
        (["missing.onnx"], 253),
        (["m.onnx", "-o", "m.onnx"], 250),
    ],
)
def test_the_status_of_onnx2trt_says_how_far_it_got(planish, arguments, status):
    done = planish("onnx2trt", *arguments, status=status)
    assert "error" in done.stderr if status else "Usage" in done.stdout
