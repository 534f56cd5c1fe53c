import pytest

pytestmark = pytest.mark.slow


def test_an_optimizer_that_forgets_its_state(broken):
    line = "AdamW.load_state_dict = lambda self, state: None"
    said = broken("resume", f'echo "{line}" >> "$SITE/torch/optim/__init__.py"')
    assert "after a kill: final loss" in said
    assert "on fewer ranks: final loss" in said


def test_a_torchrun_that_never_restarts(broken):
    agent = "$SITE/torch/distributed/elastic/agent/server/api.py"
    said = broken("resume", f"sed -i 's/if self._remaining_restarts > 0:/if False:/' \"{agent}\"")
    assert "the killed run exits with code 1" in said
