"""`detect` on video files and live streams. The clip has two circles and a square, each in a lane of its own."""

import contextlib
import fcntl
import io
import json
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from rtsp_server import CREDENTIALS, Camera
from test_detect import save_probe

MODEL = Path(__file__).resolve().parents[2] / "examples/shapes.onnx"
FLAGS = ["--json", "--no-tune", "--device", "cpu", "--threads", "1"]
FRAMES = 24

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="no ffmpeg")


def ffmpeg(*arguments, stdin=b""):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def centres(frame):
    """The circles swap sides, and the second is hidden for three frames on the way."""
    shown = {"first": (40 + 10 * frame, 40), "second": (280 - 10 * frame, 95), "square": (60 + 4 * frame, 180)}
    return {name: at for name, at in shown.items() if name != "second" or not 10 <= frame < 13}


def picture(frame):
    image = Image.new("RGB", (320, 240), (40, 60, 90))
    for name, (x, y) in centres(frame).items():
        draw = ImageDraw.Draw(image).rectangle if name == "square" else ImageDraw.Draw(image).ellipse
        draw([x - 20, y - 20, x + 20, y + 20], (250, 220, 90))
    return image


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    pixels = b"".join(picture(frame).tobytes() for frame in range(FRAMES))
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "320x240", "-r", 10, "-i", "-"]
    ffmpeg(*raw, "-pix_fmt", "yuv420p", "-bf", 0, "-movflags", "+faststart", path, stdin=pixels)
    return path


@pytest.fixture(scope="module")
def h264(clip):
    return ffmpeg("-i", clip, "-c", "copy", "-f", "h264", "-")


@pytest.fixture
def detect(planish):
    def call(*arguments, status=0, **options):
        done = planish("detect", MODEL, *FLAGS, *arguments, status=status, **options)
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    return call


@pytest.fixture
def running(program, tmp_path):
    """Starts `detect`, as a shell starts a job. Its output is a pipe of one page, so it stalls unless that is read."""
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            command = [program, "detect", MODEL, *FLAGS, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, process_group=0, text=True, **pipes))
            stack.callback(process.kill)
            watchdog = threading.Timer(120, process.kill)
            watchdog.start()
            stack.callback(watchdog.cancel)
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
            return process

        yield start


def named(result, frame):
    """Each shape's detection."""

    def at(x, y):
        [found] = [d for d in result["detections"] if np.allclose(d["box"], [x - 20, y - 20, x + 20, y + 20], atol=5)]
        return found

    assert len(result["detections"]) == len(centres(frame))
    return {name: at(*centre) for name, centre in centres(frame).items()}


def frames_of(video):
    return np.frombuffer(ffmpeg("-i", video, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), np.uint8).reshape(
        -1, 240, 320, 3
    )


@pytest.mark.parametrize("every", [1, 2])
def test_moving_shapes_keep_their_ids(every, clip, detect):
    results, _ = detect(clip, "--track", "--every", every)
    assert [(result["frame"], result["time"]) for result in results] == [(k, k / 10) for k in range(0, FRAMES, every)]
    ids = {(name, found["track"]) for r in results for name, found in named(r, r["frame"]).items()}
    assert sorted(track for _, track in ids) == [1, 2, 3]


def test_a_folder_of_frames_is_tracked(detect, tmp_path):
    for frame in range(4):
        picture(frame).save(tmp_path / f"{frame}.png")
    results, _ = detect(".", "--track")
    assert len({(name, found["track"]) for k in range(4) for name, found in named(results[k], k).items()}) == 3


def test_an_annotated_video_and_its_labels(clip, detect, tmp_path):
    shutil.copy(clip, tmp_path / "-é: 100%d.MOV")
    results, _ = detect("--save", "out", "--save-yolo", "out", "--max-frames", 5, "--", "-é: 100%d.MOV")
    assert {result["saved"] for result in results} == {"out/-é: 100%d.mp4"}
    expected = ["-é: 100%d.mp4", *(f"-é: 100%d_{k:06}.txt" for k in range(5))]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == expected
    changes = np.abs(frames_of(tmp_path / results[0]["saved"]).astype(int) - frames_of(clip)[:5]).max(3)
    for frame, changed in enumerate(changes):
        x, y = centres(frame)["square"]
        assert changed[y - 36 : y - 22, x - 20 : x + 20].mean() > 60  # The tag.
        assert np.median(changed) < 8


def test_sources_come_in_order_and_bad_ones_do_not_stop_the_rest(clip, detect, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:-1500])
    (tmp_path / "noise.mkv").write_bytes(bytes(range(256)))
    (tmp_path / "notes.txt").write_text("not a video\n" * 100)
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", tmp_path / "sound.wav")
    picture(0).save(tmp_path / "a.png")
    bad = ["cut.mp4", "noise.mkv", "notes.txt", "sound.wav", "absent.mp4"]
    results, log = detect("a.png", *bad, "a.png", "--every", 4, status=1)
    assert [result["source"] for result in results] == ["a.png", *["cut.mp4"] * (len(results) - 2), "a.png"]
    assert len(results) > 3
    errors = [line for line in log.splitlines() if "error: " in line]
    causes = ["missing or damaged", "Invalid data", "it is text", "holds no video", "No such file"]
    for line, name, cause in zip(errors, bad, causes, strict=True):
        assert f"cannot read {name}: " in line
        assert cause in line


def test_videos_are_batched_together(device, planish, tmp_path):
    model = save_probe(tmp_path / "net.onnx", ["n", 3, 32, 32])
    for colour, frames in {"red": 2, "lime": 4, "blue": 3}.items():
        ffmpeg("-f", "lavfi", "-i", f"color={colour}:s=64x64", "-frames:v", frames, tmp_path / f"{colour}.mkv")

    def order(*flags):
        done = planish("detect", *model, "red.mkv", "lime.mkv", "blue.mkv", "--json", "--device", device, *flags)
        results = [json.loads(line) for line in done.stdout.splitlines()]
        assert all("rlb"[result["detections"][0]["class"]] == result["source"][0] for result in results)
        return " ".join(f"{result['source'][0]}{result['frame']}" for result in results)

    assert order() == "r0 l0 b0 r1 l1 b1 l2 b2 l3"
    assert order("--batch", 2) == "r0 l0 r1 l1 l2 b0 l3 b1 b2"
    assert order("--batch", 1) == "r0 r1 l0 l1 l2 l3 b0 b1 b2"


def test_a_phones_video_is_turned_upright_and_keeps_its_times(clip, detect, tmp_path):
    uneven = ["-vf", r"select=lt(n\,2)+eq(n\,7),transpose=clock"]
    ffmpeg("-i", clip, *uneven, "-bf", 0, tmp_path / "side.mkv")  # Matroska keeps uneven times unasked.
    ffmpeg("-i", tmp_path / "side.mkv", "-c", "copy", tmp_path / "side.mp4")
    contents = bytearray((tmp_path / "side.mp4").read_bytes())
    matrix = contents.rindex(b"tkhd") + 44
    contents[matrix : matrix + 20] = np.array([0, -1 << 16, 0, 1 << 16, 0], ">i4").tobytes()
    (tmp_path / "side.mp4").write_bytes(contents)
    results, _ = detect("side.mp4")
    assert [result["time"] for result in results] == [0, 0.1, 0.7]
    assert named(results[2], 7)


@pytest.mark.parametrize("name", ["a.bmp", "a.TIFF", "a.webp", "webp.jpg"])
def test_other_kinds_of_picture(name, detect, tmp_path):
    stream = io.BytesIO()
    picture(0).save(stream, "WEBP" if "webp" in name else name[2:])
    (tmp_path / name).write_bytes(stream.getvalue())
    [result], _ = detect(".", "--save", "out")
    assert "frame" not in result
    assert named(result, 0)
    assert Image.open(tmp_path / result["saved"]).format == "JPEG"


def test_without_ffmpeg_the_error_says_so(clip, detect):
    assert "apt install ffmpeg" in detect(clip, status=1, env={"PATH": "/nonexistent"})[1]


def test_a_number_is_a_camera(detect, tmp_path):
    """Through a stand-in for ffmpeg, as there may be no camera, and should there be one it is not ours to open."""
    (tmp_path / "ffmpeg").write_text('#!/bin/sh\necho "[error] $*" >&2\nexit 1\n')
    (tmp_path / "ffmpeg").chmod(0o755)
    log = detect("7", status=1, env={"PATH": tmp_path})[1]
    assert "cannot read /dev/video7: " in log
    assert "-f v4l2" in log


@pytest.mark.parametrize(
    ("library", "flags"),
    [("58. 29", "-stimeout -vsync"), ("59. 16", "-timeout -vsync"), ("63.  1", "-timeout -fps_mode")],
)
def test_each_ffmpeg_gets_the_flags_that_it_knows(library, flags, detect, tmp_path):
    script = (
        f'case "$*" in *-version) echo ffmpeg; echo "libavformat    {library}.100";; *) echo "[error] $*" >&2;; esac'
    )
    (tmp_path / "ffmpeg").write_text(f"#!/bin/sh\n{script}\nexit 1\n")
    (tmp_path / "ffmpeg").chmod(0o755)
    words = detect("rtsp://127.0.0.1:9/", status=1, env={"PATH": tmp_path})[1].split()
    assert {"-stimeout", "-timeout", "-vsync", "-fps_mode"} & set(words) == set(flags.split())


def test_a_live_stream_drops_old_frames_and_resumes_after_a_restart(h264, running, tmp_path):
    camera = Camera(h264 * 10)
    process = running(camera.url, "--save", "out", "--save-coco", "coco.json")
    camera.wait_until_the_client_has_left()
    sent = 10 * FRAMES
    results = [json.loads(process.stdout.readline())]
    while results[-1]["frame"] < sent - 1:
        results.append(json.loads(process.stdout.readline()))
    assert len(results) < 30  # What the pipe and the queues hold.

    Camera(h264 * 3, camera.port, hang_up=False)
    results.append(json.loads(process.stdout.readline()))
    process.send_signal(signal.SIGINT)
    results += map(json.loads, process.stdout)
    log = process.stderr.read()
    assert process.wait() == 0, log
    assert results[-1]["frame"] >= sent
    assert all(named(result, result["frame"] % FRAMES) for result in results)

    assert f"lost rtsp://***@127.0.0.1:{camera.port}/live" in log
    assert "hunter2" not in log + json.dumps(results) + (tmp_path / "coco.json").read_text()
    assert len(json.loads((tmp_path / "coco.json").read_text())["images"]) == len(results)
    [video] = (tmp_path / "out").iterdir()
    assert len(frames_of(video)) >= len(results)


def test_a_stream_that_stalls_is_lost_and_the_others_go_on(h264, detect):
    stalling, ending = Camera(h264 * 3, hang_up=False), Camera(h264 * 3)
    results, log = detect(stalling.url, ending.url, "--timeout", 2, "--retry", 0, status=1)
    assert len({result["source"] for result in results}) == 2
    assert f"{stalling.port}/live: it sent no frame for 2 s" in log
    assert f"{ending.port}/live: the stream ended" in log


@pytest.mark.parametrize(("credentials", "query"), [("admin:s3@cr:et", ""), ("s3cret", "?channel=1&Password=s3cret")])
def test_a_wrong_password_is_reported_and_not_printed(credentials, query, h264, detect):
    log = detect(Camera(h264).url.replace(CREDENTIALS, credentials) + query, status=1)[1]
    assert "401" in log
    assert not any(secret in log for secret in ("s3", "cr:et", "admin"))


def test_ctrl_c_leaves_whole_files(clip, running, tmp_path):
    ffmpeg("-stream_loop", 20, "-i", clip, "-c", "copy", tmp_path / "long.mp4")
    process = running("long.mp4", "--save", "out", "--save-coco", "out/coco.json")
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    count = 1 + len(process.stdout.readlines())
    assert "interrupted" in process.stderr.read()
    assert process.wait() == 1
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["coco.json", "long.mp4"]
    assert len(json.loads((tmp_path / "out/coco.json").read_text())["images"]) == count
    assert len(frames_of(tmp_path / "out/long.mp4")) == count < 100


def test_a_kill_ends_ffmpeg_and_leaves_no_video(h264, running, tmp_path):
    camera = Camera(h264 * 3, hang_up=False)
    process = running(camera.url, "--save", "out", "--save-coco", "out/coco.json", "--timeout", 300)
    while json.loads(process.stdout.readline())["frame"] < FRAMES:
        pass
    process.kill()
    camera.wait_until_the_client_has_left()
    assert all(path.match(".planish-*.tmp") for path in (tmp_path / "out").iterdir())
