"""planish doctor."""

import json

import pytest

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
OPS = {"Conv", "MatMul", "Attention", "Norm", "Pool", "Reduce", "Softmax", "Resize", "Pointwise", "Gather", "Nms"}
OPS |= {"TopK", "Letterbox", "BestClass", "Suppress"}


@pytest.fixture
def doctor(planish):
    def call(env=None, status=0):
        report = json.loads(planish("doctor", "--json", env=env, status=status).stdout)
        assert report["ok"] == (status == 0)
        return {finding["subject"]: finding for finding in report["findings"]}

    return call


def test_each_family_of_kernels_is_checked(device, doctor):
    found = doctor(NO_GPU if device == "cpu" else None)["cpu" if device == "cpu" else "cuda:0"]
    assert [check for check in found["kernels"] if check["problem"]] == []
    assert {check["op"] for check in found["kernels"]} >= OPS
    assert any(check["error"] > 0 for check in found["kernels"])  # They are not the references themselves.
    if found["kind"] == "sm_90a":
        assert {"sm90", "mma", "stem", "depthwise"} <= {check["tactic"].split("_")[0] for check in found["kernels"]}
        # Of floats and of integers, each inside a network and as a head.
        assert sum(check["tactic"].startswith("sm90") for check in found["kernels"]) == 4


def test_a_gpu_without_nvrtc_is_not_at_fault(gpu, doctor):
    found = doctor({"PLANISH_NVRTC": "none"})["cuda:0"]
    assert (found["status"], found["kernels"]) == ("ok", []) and f"--target {found['kind']}" in found["remedy"]


def test_what_is_absent_is_not_wrong(doctor, planish, tmp_path):
    bare = NO_GPU | {"PLANISH_NVRTC": "none", "PLANISH_WORKER": "none", "PATH": tmp_path}
    bare |= {"PLANISH_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": ""}
    findings = doctor(bare)
    assert findings.pop("cpu")["status"] == "ok"
    assert list(findings) == ["driver", "nvrtc", "worker", "ffmpeg", "cache"]
    assert all(finding["status"] == "absent" and finding["remedy"] for finding in findings.values())
    assert "apt install ffmpeg" in planish("doctor", env=bare).stdout


@pytest.mark.parametrize(
    ("subject", "variable"),
    [
        ("cpu", "PLANISH_CPU_ISA"),
        ("nvrtc", "PLANISH_NVRTC"),
        ("worker", "PLANISH_WORKER"),
        ("cache", "PLANISH_CACHE_DIR"),
    ],
)
def test_a_bad_setting_is_wrong_and_named(subject, variable, doctor, tmp_path):
    (tmp_path / "file").write_text("")
    findings = doctor(NO_GPU | {variable: tmp_path / "file"}, status=1)
    [wrong] = [finding for finding in findings.values() if finding["status"] == "wrong"]
    assert wrong["subject"] == subject and variable in f"{wrong['detail']} {wrong['remedy']}"


def test_it_leaves_nothing_in_the_cache(doctor, tmp_path):
    assert doctor(NO_GPU | {"PLANISH_CACHE_DIR": tmp_path / "new"})["cache"]["detail"] == str(tmp_path / "new")
    assert list((tmp_path / "new").iterdir()) == []
