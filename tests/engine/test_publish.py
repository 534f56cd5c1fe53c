import base64
import io
import json
import os
import secrets
import subprocess
import tarfile
from dataclasses import replace

import pytest

from imgforge.model.errors import ImageError, ServiceError
from imgforge.model.progress import Progress
from imgforge.model.reference import Reference
from imgforge.model.report import Finding, Report
from imgforge.publish import publish
from imgforge.registry.client import Registry
from imgforge.registry.manifest import Manifest
from tests.services.distribution import PASSWORD, USER

PASSED = Finding("rdma.provider", "pass", "the provider loads")


class Heard(Progress):
    def __init__(self):
        self.lines = []

    def say(self, line):
        self.lines.append(line)


@pytest.fixture
def built(engine):
    """Makes a small image that is unlike any other, and gives its name and a passing report."""
    names = []

    def make():
        tag = secrets.token_hex(6)
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            archive.addfile(tarfile.TarInfo(tag))
        engine.api.import_image_from_data(layer.getvalue(), "localhost/imgforge-test", tag)
        names.append(f"localhost/imgforge-test:{tag}")
        digest = engine.config_digest(engine.inspect(names[-1]))
        return names[-1], Report("train", digest, None, (PASSED,), basis="today")

    yield make
    for name in names:
        engine.remove(name)


def push(engine, image, report, repository, fingerprint="a" * 64, **options):
    return publish(
        engine,
        report,
        basis="today",
        image=image,
        repository=repository,
        fingerprint=fingerprint,
        **options,
    )


def held(repository, tag):
    """The config digest behind a tag, as an independent client reads it."""
    result = subprocess.run(
        ["skopeo", "inspect", "--raw", "--tls-verify=false", f"docker://{repository}:{tag}"],
        capture_output=True,
        text=True,
        timeout=60,
    )
    if "unknown" in result.stderr:
        return None
    document = json.loads(result.stdout)
    return document["config"]["digest"]


def test_both_tags_and_the_digest_name_the_image_that_passed(engine, built, repository):
    image, report = built()
    pinned = push(engine, image, report, repository)
    assert held(repository, "train") == held(repository, "train-aaaaaaaaaaaa") == report.image
    assert str(pinned) == f"{repository}@{pinned.digest}"
    with Registry(pinned.host) as registry:
        assert registry.digest(pinned.with_tag("train")) == pinned.digest
        assert "rootfs" in json.loads(registry.blob(pinned, report.image))
    assert engine.api.inspect_image(image)["RepoTags"] == [image]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"checks": (PASSED, Finding("nccl.env", "fail", "wrong"))}, "nccl.env: wrong"),
        ({"checks": (PASSED, Finding("workload.vit", "error", "timed out"))}, "workload.vit"),
        ({"checks": ()}, "no checks"),
        ({"basis": "yesterday"}, "changed since"),
    ],
)
def test_the_gate_refuses_a_bad_report(engine, built, repository, change, reason):
    image, report = built()
    with pytest.raises(ImageError, match=reason):
        push(engine, image, replace(report, **change), repository)
    assert held(repository, "train") is held(repository, "train-aaaaaaaaaaaa") is None


def test_the_gate_refuses_another_image_or_none(engine, built, repository):
    (_, report), (other, _) = built(), built()
    with pytest.raises(ImageError, match="the image that passed was"):
        push(engine, other, report, repository)
    with pytest.raises(ImageError, match="has no image"):
        push(engine, "localhost/imgforge-test:absent", report, repository)
    assert held(repository, "train") is None


def test_going_back_moves_the_tag_and_uploads_nothing(engine, built, repository, monkeypatch):
    old, new = built(), built()
    first = push(engine, *old, repository)
    push(engine, *new, repository, "b" * 64)
    assert held(repository, "train") == new[1].image
    monkeypatch.setattr(engine, "push", lambda *args, **options: pytest.fail("it uploaded"))
    assert push(engine, *old, repository) == first
    assert held(repository, "train") == old[1].image


def test_the_fingerprint_tag_is_written_once(engine, built, repository):
    first, second, heard = built(), built(), Heard()
    push(engine, *first, repository)
    push(engine, *second, repository, progress=heard)
    assert held(repository, "train-aaaaaaaaaaaa") == first[1].image
    assert held(repository, "train") == second[1].image
    assert "another build" in heard.lines[0]


def test_the_tag_stays_when_another_image_arrives(engine, built, repository, monkeypatch):
    ours, (other, _) = built(), built()
    tag = engine.tag
    monkeypatch.setattr(engine, "tag", lambda image, name: tag(other, name))
    with pytest.raises(ServiceError, match="not the image that passed"):
        push(engine, *ours, repository)
    assert held(repository, "train") is None


def test_an_index_is_read_past_its_attestation(engine, built, repository):
    ours, other = built(), built()
    pushed = [push(engine, *ours, repository), push(engine, *other, repository, "b" * 64)]
    platforms = [("linux", "amd64"), ("unknown", "unknown")]
    with Registry(pushed[0].host) as registry:
        entries = [
            {
                "mediaType": manifest.media_type,
                "digest": manifest.digest,
                "size": len(manifest.data),
                "platform": {"os": system, "architecture": machine},
            }
            for manifest, (system, machine) in zip(
                map(registry.manifest, pushed), platforms, strict=True
            )
        ]
        kind = "application/vnd.oci.image.index.v1+json"
        document = {"schemaVersion": 2, "mediaType": kind, "manifests": entries}
        index = Manifest.parse(json.dumps(document).encode(), kind)
        registry.put_manifest(pushed[0].with_tag("train-cccccccccccc"), index)
    assert push(engine, *ours, repository, "c" * 64).digest == index.digest


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda config: (tmp_path / "config.json").write_text(json.dumps(config))


def stored_login(host, password):
    return {"auths": {host: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}}


@pytest.mark.parametrize("source", ["auths", "credHelpers", "credsStore"])
def test_credentials_come_from_docker(engine, built, guarded_registry, configure, tmp_path, source):
    helper = tmp_path / "docker-credential-test"
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    helper.write_text(f"#!/bin/sh\n[ \"$(cat)\" = {guarded_registry} ] && echo '{answer}'\n")
    helper.chmod(0o755)
    configure(
        {
            "auths": stored_login(guarded_registry, PASSWORD),
            "credHelpers": {"credHelpers": {guarded_registry: "test"}},
            "credsStore": {"credsStore": "test"},
        }[source]
    )
    image, report = built()
    repository = f"{guarded_registry}/{source.lower()}"
    push(engine, image, report, repository)
    with Registry(guarded_registry) as registry:
        assert registry.manifest(Reference.parse(f"{repository}:train")).config == report.image


@pytest.mark.parametrize("password", [None, "not-the-password"])
def test_a_refused_login_says_what_to_run(engine, built, guarded_registry, configure, password):
    configure(stored_login(guarded_registry, password) if password else {"detachKeys": "ctrl-x"})
    with pytest.raises(ServiceError, match=f"docker login {guarded_registry}") as caught:
        push(engine, *built(), f"{guarded_registry}/train")
    assert "not-the-password" not in str(caught.value)
