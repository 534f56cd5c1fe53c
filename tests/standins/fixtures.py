"""The stand-ins as pytest fixtures. Those that need an engine take it from `engine`."""

import pytest

from tests.standins import debian
from tests.standins.containers import derive
from tests.standins.servers import FileServer, WheelIndex

__all__ = ["debian_standin", "derive", "file_server", "wheel_index"]


@pytest.fixture(scope="session")
def debian_standin(engine):
    return debian.image()


@pytest.fixture(scope="session")
def file_server(tmp_path_factory):
    with FileServer(tmp_path_factory.mktemp("files")) as server:
        yield server


@pytest.fixture
def wheel_index(tmp_path_factory):
    with WheelIndex(tmp_path_factory.mktemp("index")) as index:
        yield index
