import pytest

pytestmark = pytest.mark.slow


def test_an_optimizer_that_takes_no_step(broken):
    script = 'echo "AdamW.step = lambda self: None" >> "$SITE/torch/optim/__init__.py"'
    assert "the loss does not fall" in broken("vit", script)


def test_torchvision_without_its_compiled_part(broken):
    assert "torchvision::nms does not exist" in broken("vit", 'rm "$SITE/torchvision/_C.so"')
