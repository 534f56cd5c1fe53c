"""The part of the OCI distribution API that imgforge uses."""

import httpx

from imgforge.model.errors import ServiceError
from imgforge.model.reference import DIGEST, Reference
from imgforge.registry.credentials import Login
from imgforge.registry.manifest import MEDIA_TYPES, Manifest, digest_of
from imgforge.registry.session import Session

_ACCEPT = {"Accept": ", ".join(MEDIA_TYPES)}


class Registry:
    """One registry, as a context manager. What is asked for by digest is checked against it."""

    def __init__(self, host: str) -> None:
        self._session = Session(host)

    def __enter__(self) -> "Registry":
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    @property
    def login(self) -> Login | None:
        return self._session.login

    def digest(self, name: Reference) -> str | None:
        """What the name points at, if anything. A HEAD, which pull limits do not count."""
        response = self._request("HEAD", name, _manifest_path(name))
        if response.status_code == 404:
            return None
        stated: str = response.headers.get("Docker-Content-Digest", "")
        if response.is_success and DIGEST.fullmatch(stated):
            return stated
        manifest = self.manifest(name)  # a GET also carries the reason for a refusal
        return manifest.digest if manifest else None

    def manifest(self, name: Reference) -> Manifest | None:
        response = self._request("GET", name, _manifest_path(name))
        if response.status_code == 404:
            return None
        data = self._content(name, response)
        return Manifest.parse(data, response.headers.get("Content-Type", "").partition(";")[0])

    def configs(self, name: Reference, manifest: Manifest) -> tuple[str, ...]:
        """The config digest of each image that a manifest or index can give to a pull."""
        if manifest.config:
            return (manifest.config,)
        found: list[str] = []
        for _, digest in manifest.images:
            child = self.manifest(name.with_digest(digest))
            if child is None:
                raise ServiceError(f"the index of {name} lists {digest}, which the registry lacks")
            found += self.configs(name, child)
        return tuple(found)

    def put_manifest(self, name: Reference, manifest: Manifest) -> None:
        response = self._session.request(
            "PUT",
            name.path,
            _manifest_path(name),
            {"Content-Type": manifest.media_type},
            manifest.data,
        )
        if not response.is_success:
            raise self._session.refusal(f"write {name}", response)

    def blob(self, name: Reference, digest: str) -> bytes:
        """A blob that fits in memory, such as a config."""
        name = name.with_digest(digest)
        return self._content(name, self._request("GET", name, f"blobs/{digest}"))

    def _request(self, method: str, name: Reference, path: str) -> httpx.Response:
        if name.host != self._session.host:
            raise ValueError(f"{name} is not on {self._session.host}")
        return self._session.request(method, name.path, path, _ACCEPT)

    def _content(self, name: Reference, response: httpx.Response) -> bytes:
        if not response.is_success:
            raise self._session.refusal(f"serve {name}", response)
        if name.digest and (found := digest_of(response.content)) != name.digest:
            raise ServiceError(
                f"the registry served the wrong bytes for {name}", cause=f"they hash to {found}"
            )
        return response.content


def _manifest_path(name: Reference) -> str:
    return f"manifests/{name.digest or name.tag or 'latest'}"
