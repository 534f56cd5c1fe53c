from xml.etree import ElementTree

import pytest

from tests.standins.containers import produce

pytestmark = pytest.mark.slow


def test_the_picture_has_both_curves_and_their_difference(demos_image):
    files = {
        f"tmp/{name}.log": "".join(f"step {n}  loss {1 / n + gap}  1 images/s\n" for n in (1, 2, 3))
        for name, gap in (("fp8", 0.004), ("bf16", 0))
    }
    files["tmp/matplotlibrc"] = "svg.fonttype: none\n"
    script = "cd /tmp && /workspace/tools/compare_loss.py fp8.log bf16.log --plot loss.svg"
    picture = produce(demos_image, ["bash", "-ec", script], "/tmp/loss.svg", files)
    labels = set(ElementTree.fromstring(picture).itertext())
    assert {"FP8: fp8.log", "16-bit: bf16.log", "FP8 minus 16-bit"} <= labels
