"""The pictures that `detect` reads and writes. With --conf 1 nothing is drawn, so --save shows what was decoded."""

import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL, PICTURE = EXAMPLES / "shapes.onnx", EXAMPLES / "shapes.png"
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="no ffmpeg")


@pytest.fixture
def detect(planish):
    def call(*arguments, status=0):
        done = planish("detect", MODEL, "--json", "--no-tune", "--device", "cpu", *arguments, status=status)
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    return call


@pytest.fixture
def decoded(detect, tmp_path):
    """The pixels that Planish sees in a file. It is named .png whatever it holds, so that they come back intact."""

    def call(contents):
        (tmp_path / "a.png").write_bytes(contents)
        detect("a.png", "--conf", 1, "--save", "out")
        return np.asarray(Image.open(tmp_path / "out/a.png"), int)

    return call


def small():
    return Image.open(PICTURE).resize((83, 61))


def encoded(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def assert_same_as_pillow(found, contents):
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGBA"), int)[..., :3]
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 1


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("PNG", "P", {"transparency": 3}),
    ],
)
def test_each_kind_of_file(kind, mode, options, decoded):
    image = small().convert(mode)
    if mode in ("RGBA", "LA", "CMYK"):
        image = Image.merge(mode, [*image.split()[:-1], Image.linear_gradient("L").resize(image.size)])
    contents = encoded(image, kind, **options)
    assert_same_as_pillow(decoded(contents), contents)


def test_a_png_of_16_bits(decoded):
    grey = np.asarray(small().convert("L"))
    assert (decoded(encoded(Image.fromarray(grey.astype(np.uint16) * 257), "PNG")) == grey[..., None]).all()


@pytest.mark.parametrize(("kind", "orientation"), [*(("JPEG", k) for k in range(10)), ("PNG", 6)])
def test_exif_orientation(kind, orientation, decoded):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    contents = encoded(small(), kind, exif=exif)
    assert_same_as_pillow(decoded(contents), contents)


def put(path, contents=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(small(), "JPEG") if contents is None else contents)


def test_a_folder_is_read_in_order_and_bad_files_do_not_stop_it(detect, tmp_path):
    for name in ('b "é".JPG', "a.jpeg", "sub/z.jpg", os.fsdecode(b"y\xff.jpg")):
        put(tmp_path / "in" / name)
    put(tmp_path / "in/cut.jpg", encoded(small(), "JPEG")[:-200])
    put(tmp_path / "in/._a.jpeg", b"what macOS leaves behind")
    put(tmp_path / "in/labels.txt", b"0 0.5 0.5 1 1")
    (tmp_path / "in/loop").symlink_to(".")
    results, errors = detect("absent.jpg", "in", status=1)
    assert [result["source"] for result in results] == ["in/a.jpeg", 'in/b "é".JPG', "in/sub/z.jpg", "in/y\ufffd.jpg"]
    [absent, cut] = [line for line in errors.splitlines() if "error" in line]
    assert "absent.jpg" in absent
    assert "in/cut.jpg: its JPEG data is truncated" in cut


def test_a_name_in_brackets_is_a_name(detect, tmp_path):
    put(tmp_path / "[May,June]/a.jpg")
    assert [result["source"] for result in detect("[May,June]")[0]] == ["./[May,June]/a.jpg"]


def test_globs_and_the_folders_of_results(detect, tmp_path):
    for name in ("in/a1.jpg", "in/b1.jpg", "in/[x]/a2.JPG", "in/[x]/y/a3.png", "in/a.txt"):
        put(tmp_path / name)
    (tmp_path / "in/loop").symlink_to(".")
    results, errors = detect("in/**/a*", "in/c*", status=1)
    assert [result["source"] for result in results] == ["in/[x]/a2.JPG", "in/[x]/y/a3.png", "in/a1.jpg"]
    assert "no file in/c*" in errors
    saved = [result["saved"] for result in detect("in", "--save", "out")[0]]
    assert saved == ["out/[x]/a2.JPG", "out/[x]/y/a3.png", "out/a1.jpg", "out/b1.jpg"]


def test_many_threads_keep_the_order(detect, tmp_path):
    widths = [900 if k % 5 == 0 else 20 + k for k in range(30)]
    for k, width in enumerate(widths):
        put(tmp_path / f"in/{k:02}.jpg", encoded(Image.new("RGB", (width, width)), "JPEG"))
    assert [result["width"] for result in detect("in", "--threads", 4)[0]] == widths


def test_an_empty_folder_is_an_error(detect, tmp_path):
    (tmp_path / "in").mkdir()
    assert "in holds no" in detect("in", status=1)[1]


def test_saved_pictures_never_collide(detect, tmp_path):
    names = ["p/a.jpg", "q/a.jpg", "q/a-2.jpg", "r/a.jpg", "r/a"]
    for name in names:
        put(tmp_path / name)
    results, _ = detect(*names, "--save", "new/out")
    saved = [Path(result["saved"]).name for result in results]
    assert saved == ["a.jpg", "a-2.jpg", "a-2-2.jpg", "a-3.jpg", "a-4.jpg"]
    assert {Image.open(tmp_path / "new/out" / name).format for name in saved} == {"JPEG"}


def test_a_source_is_never_overwritten(detect, tmp_path):
    put(tmp_path / "in/a.png", PICTURE.read_bytes())
    (tmp_path / "alias").symlink_to("in")
    for source, folder in [("in/a.png", "in"), ("in", "alias"), ("in", "in/new/..")]:
        assert "overwrite" in detect(source, "--save", folder, status=1)[1]
    assert (tmp_path / "in/a.png").read_bytes() == PICTURE.read_bytes()


def test_saved_pictures_are_not_sources_of_the_next_run(detect, tmp_path):
    put(tmp_path / "in/a.png", PICTURE.read_bytes())
    for _ in range(2):
        [result], _ = detect("in", "--save", "in/out")
    changed = (np.asarray(Image.open(tmp_path / "in/out/a.png")) != np.asarray(Image.open(PICTURE))).any(2)
    for x1, y1, x2, y2 in (detection["box"] for detection in result["detections"]):
        assert changed[round((y1 + y2) / 2), round(x1) + 1]
        assert changed[round(y2) - 2, round((x1 + x2) / 2)]
    assert 0 < changed.mean() < 0.2


@needs_ffmpeg
@pytest.mark.parametrize(
    ("kind", "options"), [("TIFF", {}), ("TIFF", {"compression": "tiff_lzw"}), ("WEBP", {"lossless": True})]
)
def test_pictures_that_ffmpeg_decodes_are_turned_upright_too(kind, options, decoded):
    image = Image.fromarray(np.random.RandomState(0).randint(0, 256, (150, 201, 3), np.uint8))  # Over 64 KiB.
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert np.array_equal(decoded(encoded(image, kind, exif=exif, **options)), np.rot90(image, -1))


@needs_ffmpeg
def test_a_name_is_no_pattern_and_a_heic_photo_is_reported(detect, tmp_path):
    (tmp_path / "in").mkdir()
    small().save(tmp_path / "in/my%20dog.webp")
    small().save(tmp_path / "in/still.bmp", "GIF")
    (tmp_path / "in/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    results, errors = detect("in", status=1)
    assert [(x["source"], x["width"]) for x in results] == [("in/my%20dog.webp", 83), ("in/still.bmp", 83)]
    assert "IMG_1.HEIC: it is a HEIC photo" in errors
