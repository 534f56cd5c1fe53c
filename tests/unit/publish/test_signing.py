"""Against the real cosign and Distribution. Nothing here signs without a key."""

import os
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

from imgforge.model.errors import ImageError, InputError, ServiceError
from imgforge.model.reference import Reference
from imgforge.publish import signing
from tests.services import distribution
from tests.services.tools import tool

NOWHERE = Reference("127.0.0.1:1", "train", digest="sha256:" + "0" * 64)


@pytest.fixture
def outside(monkeypatch):
    """What was asked of any host but loopback. This proxy notes it, and passes nothing on."""
    asked = []

    class Noting(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Noting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_address[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        yield asked
        server.shutdown()


@pytest.fixture(scope="module")
def program():
    return tool("cosign")


@pytest.fixture
def cosign(program, outside, tmp_path, monkeypatch):
    """Runs it in a folder that holds the key pairs `ours` and `other`."""
    monkeypatch.setenv("PATH", f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COSIGN_PASSWORD", "test-password")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=120)

    for name in ("ours", "other"):
        assert run("generate-key-pair", f"--output-key-prefix={name}").returncode == 0
    return run


@pytest.mark.slow
@pytest.mark.parametrize("guarded", [False, True], ids=["open", "tls-and-login"])
def test_a_key_signs_once_and_nothing_leaves_the_machine(
    cosign, outside, tmp_path, monkeypatch, guarded
):
    with distribution.serving(tmp_path / "registry", tls=guarded, login=guarded) as server:
        monkeypatch.setenv("DOCKER_CONFIG", server.env["DOCKER_CONFIG"])
        image = distribution.put_image(server.address)
        with pytest.raises(ImageError, match="has no signature"):
            signing.verify_signature(image, "ours.pub")
        signing.sign(image, "ours.key")
        stored = set(server.storage.rglob("*"))
        signing.sign(image, "ours.key")
        assert set(server.storage.rglob("*")) == stored
        signing.verify_signature(image, "ours.pub")
        with pytest.raises(ImageError, match="has no signature"):
            signing.verify_signature(image, "other.pub")
        assert outside == []

        if guarded:
            monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        for key, accepted in (("ours.pub", True), ("other.pub", False)):
            done = cosign("verify", "--insecure-ignore-tlog", "--key", key, str(image))
            assert (done.returncode == 0) == accepted, done.stderr

        signing.sign(image, "other.key")
        for key in ("ours.pub", "other.pub"):
            signing.verify_signature(image, key)
        with pytest.raises(InputError, match="cannot verify with"):
            signing.verify_signature(image, "ours.key")
        server.kill()
        with pytest.raises(ServiceError, match="could not read the signatures"):
            signing.verify_signature(image, "ours.pub")


@pytest.mark.slow
def test_a_key_that_cannot_sign_is_found_early(cosign, monkeypatch):
    signing.check_signer("ours.key")
    with pytest.raises(InputError, match="cannot sign with"):
        signing.check_signer("ours.pub")
    monkeypatch.delenv("COSIGN_PASSWORD")
    with pytest.raises(InputError, match="COSIGN_PASSWORD"):
        signing.check_signer("ours.key")


@pytest.fixture
def key(tmp_path, monkeypatch):
    """A file, on a machine with no cosign."""
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "cosign.key").touch()
    return str(tmp_path / "cosign.key")


def test_an_absent_cosign_is_named(key):
    with pytest.raises(ServiceError, match="cosign, which is not on PATH"):
        signing.sign(NOWHERE, key)


def test_an_absent_key_is_named_and_a_pasted_one_is_not_shown(key):
    with pytest.raises(InputError, match="no key file"):
        signing.sign(NOWHERE, f"{key}.typo")
    with pytest.raises(InputError) as raised:
        signing.sign(NOWHERE, "-----BEGIN hush")
    assert "hush" not in str(raised.value)


def test_a_cosign_that_hangs_is_ended(key, tmp_path, monkeypatch):
    standin = tmp_path / "cosign"
    standin.write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    standin.chmod(0o755)
    monkeypatch.setattr(signing, "TIMEOUT", 0.1)
    with pytest.raises(ServiceError, match="did not finish"):
        signing.sign(NOWHERE, key)
