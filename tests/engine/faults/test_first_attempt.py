"""An image from a plain Dockerfile that builds, passes `pip check` and is broken in six ways."""

import os
import platform
import ssl
from pathlib import Path

import pytest

from tests.project import Project, blocking
from tests.standins.containers import derive

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3000)]

HERE = Path(__file__).parent / "first_attempt"
PIP = (
    "PIP_CERT=/opt/build/certificates.pem PIP_CONFIG_FILE=/dev/null "
    "python3 -m pip install --break-system-packages --no-cache-dir"
)


@pytest.fixture(scope="module")
def first_attempt(public_image):
    """Containers do not know the host's certificate authorities, so the build is given them."""
    lines = (HERE / "Dockerfile").read_text().partition("FROM $BASE\n")[2].splitlines()
    certificates = Path(os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile)
    files = {"resolved.txt": HERE / "resolved.txt", "certificates.pem": certificates.read_bytes()}
    with derive(public_image, lines, files, network="host") as image:
        yield image


@pytest.fixture(scope="module")
def second_attempt(first_attempt):
    """The first's faults hide others. This one has cv2's libraries and older frameworks."""
    lines = [
        "RUN apt-get update && apt-get install -y --no-install-recommends libgl1 libglib2.0-0",
        f"RUN {PIP} transformers==4.40.2 diffusers==0.27.2 huggingface-hub==0.26.0",
    ]
    with derive(first_attempt, lines, network="host") as image:
        yield image


@pytest.fixture(scope="module")
def report(first_attempt, tmp_path_factory):
    """As a user would ask: no matrix, a profile, every check."""
    return verify(first_attempt, tmp_path_factory.mktemp("user"))


def verify(image, folder, *options):
    arguments = ("--image", image, "--cluster", "hccpnv6", "--no-gpus", *options)
    [report] = Project(folder).json("verify", *arguments, expect=1)
    return report


def failures(report, check):
    """What each failure of the check says, by subject."""
    failed = [c for c in report["checks"] if c["id"] == check and c["status"] == "fail"]
    return {c["subject"]: "\n".join([c["summary"], *c["evidence"]]) for c in failed}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="torch 2.3.0 has no cuBLAS on arm64")
def test_a_later_install_undid_the_cublas_override(report):
    assert "12.1.3.1" in "".join(failures(report, "cublas.version").values())


@pytest.mark.parametrize(
    ("framework", "evidence"),
    [
        ("transformers", "Trainer is a dummy"),
        ("diffusers", "UNet2DConditionModel is a dummy"),
        ("deepspeed", "'BUFSIZE' from 'numpy'"),
        ("peft", "'clear_device_cache' from 'accelerate"),
        ("mmcv", "without its compiled ops"),
        ("mmengine", "No module named 'pkg_resources'"),
        ("opencv-python", "libGL.so.1"),
    ],
)
def test_each_symptom_is_a_failure_with_its_cause(report, framework, evidence):
    assert evidence in failures(report, "python.frameworks")[framework]


def test_metadata_shows_none_of_it_and_the_known_limits_do(report):
    assert "python.requirements" not in blocking(report)
    assert failures(report, "python.limits").keys() == {"deepspeed", "mmengine"}


def test_the_symptoms_behind_those(second_attempt, tmp_path):
    report = verify(second_attempt, tmp_path, "--only", "python.*")
    failed = failures(report, "python.frameworks")
    assert "'cached_download' from 'huggingface_hub'" in failed["diffusers"]
    assert "huggingface-hub<0.26" in failures(report, "python.limits")["diffusers"]
    assert "mmdet.models" in failed["mmdet"] and "mmcv._ext" in failed["mmdet"]
    assert "opencv-python" not in failed


def test_with_working_pins_only_the_missing_ops_remain(second_attempt, tmp_path):
    pins = "numpy==1.26.4 peft==0.10.0 huggingface-hub==0.23.4 setuptools==69.5.1"
    left_over = "RUN python3 -m pip uninstall --break-system-packages --yes kernels"
    with derive(second_attempt, [f"RUN {PIP} {pins}", left_over], network="host") as mended:
        report = verify(mended, tmp_path, "--only", "python.*")
    assert blocking(report) == {"python.frameworks"}, failures(report, "python.requirements")
    assert failures(report, "python.frameworks").keys() == {"mmcv", "mmdet"}
