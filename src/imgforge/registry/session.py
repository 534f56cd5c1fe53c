"""HTTP to one registry: its address, its CAs, authentication and retries."""

import base64
import ipaddress
import os
import re
import ssl
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from imgforge.cache import network
from imgforge.model.errors import InputError, ServiceError
from imgforge.model.reference import DOCKER_HUB
from imgforge.registry.credentials import Login, find_login

TIMEOUT = 60
RETRY_WAITS = (0.5, 1, 2, 4)
_PARAMETER = re.compile(r'(\w+)=(?:"([^"]*)"|([^\s,]+))')


class Session:
    def __init__(self, host: str) -> None:
        self.host = host
        try:
            self._url = httpx.URL(
                f"https://{'registry-1.docker.io' if host == DOCKER_HUB else host}"
            )
        except httpx.InvalidURL as error:
            raise InputError(f"{host!r} is not a registry's address", cause=str(error)) from error
        self._local = is_loopback(self._url.host)
        self._client = network.client(TIMEOUT, _trust(host), proxies=not self._local)
        self._authorizations: dict[str, str] = {}

    def close(self) -> None:
        self._client.close()

    @cached_property
    def login(self) -> Login | None:
        return find_login(self.host)

    @cached_property
    def _base(self) -> httpx.URL:
        """HTTPS, unless the registry is on loopback and does not speak it."""
        if not self._local:
            return self._url
        try:
            self._client.get(self._url.join("/v2/"))
        except httpx.HTTPError as error:
            if "CERTIFICATE" not in str(error):
                return httpx.URL(f"http://{self.host}")
        return self._url

    def request(
        self,
        method: str,
        repository: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        content: bytes | None = None,
    ) -> httpx.Response:
        """Answers one challenge. httpx drops the answer on a redirect to another origin."""
        url = self._base.join(f"/v2/{repository}/{path}")
        scope = f"repository:{repository}:{'pull' if method in ('GET', 'HEAD') else 'pull,push'}"

        def send() -> httpx.Response:
            known = self._authorizations.get(scope)
            sent = {**(headers or {}), **({"Authorization": known} if known else {})}
            return self._send(method, url, headers=sent, content=content, follow_redirects=True)

        response = send()
        challenged = response.status_code == 401 and response.url.netloc == url.netloc
        if challenged and (answer := self._answer(response, scope)):
            self._authorizations[scope] = answer
            return send()
        return response

    def refusal(self, doing: str, response: httpx.Response) -> ServiceError:
        cause = f"HTTP {response.status_code}{_explanation(response)}"
        fix = ""
        if response.status_code in (401, 403):
            fix = f"run `docker login {self.host}` with an account that has access"
        return ServiceError(f"{self.host} refused to {doing}", cause=cause, fix=fix)

    def _answer(self, response: httpx.Response, scope: str) -> str | None:
        for challenge in response.headers.get_list("WWW-Authenticate"):
            kind, _, rest = challenge.partition(" ")
            if kind.lower() == "bearer":
                parameters = {k.lower(): a or b for k, a, b in _PARAMETER.findall(rest)}
                return f"Bearer {self._token(parameters, scope)}"
            if kind.lower() == "basic" and self.login:
                pair = f"{self.login.username}:{self.login.password}"
                return f"Basic {base64.b64encode(pair.encode()).decode()}"
        return None

    def _token(self, challenge: Mapping[str, str], scope: str) -> str:
        try:
            realm = httpx.URL(challenge.get("realm", ""))
        except httpx.InvalidURL:
            realm = httpx.URL()
        if realm.scheme != "https" and not (self._local and is_loopback(realm.host)):
            raise ServiceError(
                f"{self.host} names a token service that is not HTTPS",
                cause=f"credentials would travel in the clear to {network.redact(str(realm))!r}",
            )
        query = {"service": challenge.get("service", ""), "scope": scope}
        login = self.login
        if login and login.identity_token:
            grant = {"grant_type": "refresh_token", "refresh_token": login.identity_token}
            response = self._send("POST", realm, data={**query, **grant, "client_id": "imgforge"})
        else:
            auth = (login.username, login.password) if login else None
            response = self._send("GET", realm.copy_merge_params(query), auth=auth)
        if not response.is_success:
            raise self.refusal(f"give a token for {scope}", response)
        try:
            body = response.json()
            return str(body.get("token") or body["access_token"])
        except (ValueError, KeyError, AttributeError):
            raise ServiceError(f"the token service of {self.host} sent no token") from None

    def _send(self, method: str, url: httpx.URL, **options: Any) -> httpx.Response:
        waits = list(RETRY_WAITS)
        while True:
            try:
                response = self._client.request(method, url, **options)
            except httpx.HTTPError as error:
                if not (waits and network.is_transient(error)):
                    raise ServiceError(
                        f"could not reach the registry {self.host}",
                        cause=network.describe(error),
                        fix="check its address and the proxy variables; it must serve HTTPS "
                        f"unless on loopback, and a private CA goes in {_cert_folders()[0]}/"
                        f"{self.host}/ca.crt",
                    ) from None
            else:
                if not (waits and response.status_code in network.TRANSIENT_STATUSES):
                    return response
            time.sleep(waits.pop(0))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _cert_folders() -> tuple[Path, ...]:
    """Those of a system engine, a rootless one, and Docker Desktop."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    client = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    return (Path("/etc/docker/certs.d"), Path(config, "docker/certs.d"), Path(client, "certs.d"))


def _trust(host: str) -> ssl.SSLContext:
    context = network.trust()
    for folder in (parent / host for parent in _cert_folders()):
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        try:
            for authority in sorted(folder.glob("*.crt")):
                context.load_verify_locations(authority)
            for certificate in sorted(folder.glob("*.cert")):
                context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        except OSError as error:
            raise InputError(
                f"the certificates in {folder} cannot be used",
                cause=str(error),
                fix="keep CAs there as PEM in *.crt, and a client's pair as NAME.cert and NAME.key",
            ) from error
    return context


def _explanation(response: httpx.Response) -> str:
    try:
        text = "; ".join(f"{e['code']}: {e.get('message', '')}" for e in response.json()["errors"])
    except (ValueError, KeyError, TypeError):
        return ""
    return ", " + "".join(filter(str.isprintable, text))[:500]
