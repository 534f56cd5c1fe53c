from types import SimpleNamespace

import pytest

from imgforge.engine import gpus


@pytest.mark.parametrize(
    ("host", "info", "files", "expected"),
    [
        (None, {}, ["nvidia0", "nvidia-container-runtime-hook"], True),
        (None, {}, ["nvidia0"], False),
        (None, {}, ["nvidiactl", "nvidia-container-runtime-hook"], False),
        ("ssh://builder", {}, ["nvidia0", "nvidia-container-runtime-hook"], False),
        (None, {"SecurityOptions": ["name=rootless"]}, ["nvidia0", gpus._HOOK], False),
    ],
)
def test_gpus_count_only_without_doubt(tmp_path, monkeypatch, host, info, files, expected):
    for name in files:
        (tmp_path / name).touch(0o755)
    monkeypatch.setattr(gpus, "DEVICES", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    engine = SimpleNamespace(host=host, api=SimpleNamespace(info=lambda: info))
    assert gpus.has_gpus(engine) is expected
