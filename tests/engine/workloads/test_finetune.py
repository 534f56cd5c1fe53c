"""Seeded breaks in what the Baichuan2 and ChatGLM3 workloads depend on."""

import pytest

pytestmark = pytest.mark.slow


def test_baichuan2_fails_where_peft_is_newer_than_accelerate_allows(broken):
    script = """
    echo 'from accelerate.utils.memory import clear_device_cache' >> "$SITE/peft/utils/other.py"
    """
    assert "clear_device_cache" in broken("baichuan2", script)


def test_baichuan2_fails_where_an_adapter_is_lost_on_loading(broken):
    script = """
    echo 'Linear.get_delta_weight = lambda self, name: 0 * self.weight' \
      >> "$SITE/peft/tuners/lora/layer.py"
    """
    assert "expected It is green." in broken("baichuan2", script)


def test_chatglm3_fails_where_deepspeed_cannot_import(broken):
    """DeepSpeed 0.13.4 imports a name that numpy 2 has dropped."""
    script = """echo 'del BUFSIZE' >> "$SITE/numpy/__init__.py" """
    assert "BUFSIZE" in broken("chatglm3", script)


def test_chatglm3_fails_without_the_library_of_its_tokenizer(broken):
    assert "_sentencepiece" in broken("chatglm3", 'rm "$SITE"/sentencepiece/_sentencepiece*.so')
