"""What every test shares."""

import signal
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytest_plugins = ["tests.standins.fixtures"]

# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def test_cache():
    """Keeps downloads from run to run, apart from the user's own. `make clean` removes them."""
    folder = ROOT / ".test_cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IMGFORGE_CACHE", str(folder))
        yield folder
