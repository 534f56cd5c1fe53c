"""Small images, and stand-ins for what surrounds a registry."""

import base64
import gzip
import io
import json
import os
import subprocess
import tarfile
import time
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import httpx

from imgforge.registry.client import Registry
from imgforge.registry.manifest import OCI_MANIFEST, Manifest, describe, digest_of, encode
from tests.services.loopback import Request


def put_image(registry, name, architecture="amd64"):
    tar, entry = io.BytesIO(), tarfile.TarInfo("weights")
    entry.size = 1000
    with tarfile.open(fileobj=tar, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(os.urandom(entry.size)))
    layer = gzip.compress(tar.getvalue())
    rootfs = {"type": "layers", "diff_ids": [digest_of(tar.getvalue())]}
    config = encode({"os": "linux", "architecture": architecture, "rootfs": rootfs})
    for blob in (layer, config):
        registry.put_blob(name, blob)
    manifest = Manifest.of(
        OCI_MANIFEST,
        config=describe("application/vnd.oci.image.config.v1+json", config),
        layers=[describe("application/vnd.oci.image.layer.v1.tar+gzip", layer)],
    )
    registry.put_manifest(name.with_digest(manifest.digest), manifest)
    return manifest


def send(registry, name, data, between=lambda: None):
    """Uploads in pieces, and checks that each byte was reported once."""
    counts = []

    def read():
        for start in range(0, len(data), 1 << 18):
            yield data[start : start + (1 << 18)]
            between()

    registry.upload(name, digest_of(data), len(data), read, counts.append)
    assert sum(counts) == len(data)
    return digest_of(data)


class _AnyMethod(Request):
    do_PATCH = do_DELETE = Request.do_GET


class Front:
    """A stand-in for a proxy before the real registry. A test replaces its `answer`."""

    def __init__(self, serve, home):
        self.client = httpx.Client(base_url=f"http://{home.host}", trust_env=False, verify=False)
        self.answer = self.forward
        self.server = serve(lambda request: self.answer(request))
        self.server.RequestHandlerClass = _AnyMethod
        self.home = replace(home, host=self.server.host)
        self.registry = Registry(self.server.host)

    def forward(self, request, change=lambda headers: headers, cut=None):
        sent = {k: v for k, v in request.headers.items() if k != "Host"}
        got = self.client.request(request.command, request.path, headers=sent, content=request.body)
        headers = {k.title(): v for k, v in got.headers.items() if k != "transfer-encoding"}
        request.reply(got.status_code, got.content, change(headers), cut)

    def seen(self, method):
        return [request for request in self.server.requests if request.command == method]


class Tokens:
    """A stand-in for a token service, whose signed tokens the real registry checks."""

    LEEWAY = 60  # Distribution accepts a token for this long after it expires

    def __init__(self, serve, folder):
        self.life, self.denied, self.asked, self.expiry = 600, set(), [], 0
        self._key, certificate = folder / "tokens.key", folder / "tokens.crt"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tokens"
        _run(*command.split(), "-out", certificate, "-keyout", self._key)
        self._chain = ["".join(certificate.read_text().splitlines()[1:-1])]
        self.settings = {
            "REGISTRY_AUTH": "token",
            "REGISTRY_AUTH_TOKEN_REALM": serve(self._grant).url,
            "REGISTRY_AUTH_TOKEN_SERVICE": "tests",
            "REGISTRY_AUTH_TOKEN_ISSUER": "tests",
            "REGISTRY_AUTH_TOKEN_ROOTCERTBUNDLE": str(certificate),
        }

    def _grant(self, request):
        scopes = parse_qs(urlsplit(request.path).query)["scope"]
        self.asked.append(scopes)
        access = [
            {"type": kind, "name": name, "actions": actions.split(",")}
            for kind, name, actions in (scope.split(":") for scope in scopes)
            if name not in self.denied
        ]
        self.expiry = int(time.time()) + self.life
        claims = {
            "iss": "tests",
            "aud": "tests",
            "exp": self.expiry - self.LEEWAY,
            "access": access,
        }
        header = {"typ": "JWT", "alg": "RS256", "x5c": self._chain}
        signed = b".".join(_base64(encode(part)) for part in (header, claims))
        signature = _base64(_run("openssl", "dgst", "-sha256", "-sign", self._key, data=signed))
        request.reply(200, json.dumps({"token": (signed + b"." + signature).decode()}).encode())


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _run(*command, data=None):
    return subprocess.run(command, input=data, check=True, capture_output=True, timeout=60).stdout
