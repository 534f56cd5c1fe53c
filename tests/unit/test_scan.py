import base64
import io
import tarfile

import pytest
import zstandard

from imgforge.scan.layer import scan_layer
from imgforge.scan.secrets import in_settings

# Made up, and put together here so that no scanner takes this file for a leak.
KEY = b"-----BEGIN OPENSSH " + b"PRIVATE KEY-----\n" + b"b3Bl" * 30 + b"\n"
TOKEN = b"hf_" + b"aB" * 17


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (KEY, "a private key"),
        (KEY.replace(b"\n", b"\\n"), "a private key"),
        (base64.b64encode(KEY), "a private key, in base64"),
        (b"echo " + base64.b64encode(TOKEN) + b" | base64 -d", "a Hugging Face token, in base64"),
        (b"index-url = https://ci:k3j4h5g6@pkg.test/simple", "a password in a URL"),
        (b"|1 DEPLOY_TOKEN=k3j4h5g6l7 /bin/sh -c make", "a value for DEPLOY_TOKEN"),
        (b'{"auths": {"r.test": {"auth": "Y2k6azNqNGg1ZzY="}}}', "a value for auth"),
    ],
)
def test_a_secret_is_named_and_not_repeated(text, kind):
    found = list(in_settings(text))
    assert kind in found
    assert not any("k3j4" in line or "aBaB" in line for line in found)


@pytest.mark.parametrize(
    "text",
    [
        b"TOKENIZERS_PARALLELISM=false",
        b"HF_TOKEN_PATH=/run/secrets/hf",
        b"GPG_KEY=A035C8C19219BA821ECEA86B64E628F8D684696D",
        b"RUN --mount=type=secret,id=token TOKEN=$(cat /run/secrets/token) make",
        b"https://user:${PASSWORD}@pkg.test/simple https://user:password@pkg.test",
        b'HEADER = "-----BEGIN RSA ' + b'PRIVATE KEY-----"',
        b"AKIAIOSFODNN7" + b"EXAMPLE",
        b"ssh://git@code.test:2222/team/repo",
    ],
)
def test_what_only_resembles_one(text):
    assert list(in_settings(text)) == []


@pytest.mark.parametrize("pack", [bytes, zstandard.compress])
def test_a_layer(pack):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name in ("root/.ssh/id", "usr/lib/python3/dist-packages/web/test/test.key"):
            member = tarfile.TarInfo(name)
            member.size, member.gid = len(KEY), 300000
            tar.addfile(member, io.BytesIO(KEY))
    scan = scan_layer(io.BufferedReader(io.BytesIO(pack(buffer.getvalue()))))
    assert scan["secrets"] == [["/root/.ssh/id", "a private key"]]
    assert scan["owners"] == [[300000, "/root/.ssh/id"]]
    assert scan["zstd"] is (pack is not bytes)


def _tar(files, format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_what_follows_a_skipped_file_is_read(format):
    long = "opt/" + "deep/" * 40 + "notes"
    files = {"big": bytes(5_000_001), "binary": bytes(20000), long: b" " * 8180 + TOKEN}
    scan = scan_layer(io.BufferedReader(io.BytesIO(_tar(files, format))))
    assert scan["secrets"] == [[f"/{long}", "a Hugging Face token"]]


@pytest.mark.parametrize("size", [20000, 5_000_000])
def test_a_layer_that_is_cut_short_is_not_passed(size):
    cut = _tar({"first": b"x" * size, "key": KEY})[: size // 2]
    with pytest.raises(tarfile.ReadError):
        scan_layer(io.BufferedReader(io.BytesIO(cut)))
