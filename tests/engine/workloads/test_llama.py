import pytest

pytestmark = pytest.mark.slow


def test_llama_fails_where_transformers_has_switched_torch_off(broken):
    """Without torch's metadata both still import, and every model class is a dummy."""
    assert "PyTorch" in broken("llama", 'rm -r "$SITE"/torch-*.dist-info')


def test_mixtral_fails_where_transformers_lacks_its_code(broken):
    script = 'rm "$SITE/transformers/models/mixtral/modeling_mixtral.py"'
    assert "modeling_mixtral" in broken("mixtral", script)
