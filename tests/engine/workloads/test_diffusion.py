import pytest

pytestmark = pytest.mark.slow


def test_a_hub_client_without_the_function_that_diffusers_imports(broken):
    """huggingface-hub 0.26 dropped it."""
    script = 'sed -i /cached_download/d "$SITE/huggingface_hub/__init__.py"'
    assert "cached_download" in broken("diffusion", script)


def test_pillow_without_its_jpeg_library(broken):
    assert "libjpeg" in broken("diffusion", 'rm "$SITE"/pillow.libs/libjpeg*')
