"""HTTP to one registry: its address, authentication, redirects and retries."""

import base64
import ipaddress
import random
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from http.cookiejar import DefaultCookiePolicy

import httpx

from imgforge.cache import network
from imgforge.model.errors import InputError, ServiceError
from imgforge.model.reference import DOCKER_HUB
from imgforge.registry import certificates
from imgforge.registry.credentials import Login, find_login

TIMEOUT = 60
RETRY_WAITS = (0.5, 1, 2, 4)
LONGEST_WAIT = 120
MAX_REDIRECTS = 10
MAX_ANSWER = 16 << 20
_PARAMETER = re.compile(r'(\w+)=(?:"([^"]*)"|([^\s,]+))')
_TOKEN = re.compile(r"[!-~]+")


class UnreachableError(ServiceError):
    """The connection failed in a way that might not last."""


@dataclass(frozen=True)
class Call:
    """A request. A `content` that is a function is called each time the body is sent."""

    method: str
    url: httpx.URL
    scopes: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    content: bytes | Callable[[], Iterable[bytes]] | None = field(default=None, repr=False)
    timeout: float = TIMEOUT


class Backoff:
    """The waits between the attempts at one thing."""

    def __init__(self) -> None:
        self._waits = list(RETRY_WAITS)

    def wait(self, response: httpx.Response | None = None) -> bool:
        """False, at once, when it is time to give up."""
        asked = _retry_after(response) if response else 0
        if not self._waits or asked > LONGEST_WAIT:
            return False
        # Runners that were turned away together should not come back together.
        time.sleep(max(asked, self._waits.pop(0) * random.uniform(1, 1.25)))
        return True


class Session:
    """Any thread may use it."""

    def __init__(self, host: str) -> None:
        self.host = host
        try:
            self._url = httpx.URL(
                f"https://{'registry-1.docker.io' if host == DOCKER_HUB else host}"
            )
        except httpx.InvalidURL as error:
            raise InputError(f"{host!r} is not a registry's address", cause=str(error)) from error
        self._local = is_loopback(self._url.host)
        self._scheme_known = not self._local
        self._clients: dict[bool, httpx.Client] = {}
        self._authorizations: dict[tuple[str, ...], str] = {}
        self._logins: dict[str, Login | None] = {}
        self._lock, self._clients_lock = threading.RLock(), threading.Lock()
        if not self._local:
            self._client(trusting=True)  # bad settings show now, and not after a build

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    @property
    def login(self) -> Login | None:
        with self._lock:
            if self.host not in self._logins:
                self._logins[self.host] = find_login(self.host)
            return self._logins[self.host]

    def url(self, repository: str, path: str) -> httpx.URL:
        """HTTPS, unless the registry is on loopback and does not speak it."""
        if not self._scheme_known:
            with self._lock:
                self._retrying(self._find_scheme, True)
        return self._url.join(f"/v2/{repository}/{path}")

    def request(self, call: Call, *, limit: int = MAX_ANSWER, retry: bool = True) -> httpx.Response:
        """The whole answer, which may hold at most `limit` bytes."""
        return self._retrying(lambda: self._read(self.open(call), limit), retry)

    def open(self, call: Call) -> httpx.Response:
        """One attempt, whose body is the caller's to read and close. Answers a challenge."""
        sent = self._authorizations.get(call.scopes)
        response = self._follow(call, self._url, sent)
        if response.status_code != 401 or not call.scopes or not _same(response.url, self._url):
            return response
        response = self._read(response, MAX_ANSWER)
        with self._lock:
            answer = self._authorizations.get(call.scopes)
            if answer == sent:  # or else another thread has renewed it
                answer = self._answer(response, call.scopes, renewing=sent is not None)
            if not answer:
                return response
            self._authorizations[call.scopes] = answer
        return self._follow(call, self._url, answer)

    def pieces(self, response: httpx.Response) -> Iterator[bytes]:
        with closing(response):
            try:
                yield from response.iter_bytes()
            except httpx.HTTPError as error:
                raise self._failure(error, response.url) from None

    def target(self, response: httpx.Response, location: str) -> httpx.URL:
        """Where a Location or Link leads."""
        try:
            url = response.url.join(location) if location else httpx.URL()
        except (httpx.InvalidURL, ValueError):
            url = httpx.URL()
        if not self._is_private(url):
            raise ServiceError(
                f"{self.host} points to an address that is not HTTPS",
                cause=f"it is {network.redact(location)!r}",
                fix="behind a proxy, the registry needs X-Forwarded-Proto or its public URL",
            )
        return url

    def refusal(self, doing: str, response: httpx.Response) -> ServiceError:
        response = self._read(response, MAX_ANSWER)
        cause = f"HTTP {response.status_code}{_explanation(response)}"
        fix = ""
        if response.status_code in (401, 403):
            fix = f"run `docker login {self.host}` with an account that has access"
        elif response.status_code == 413:
            fix = "raise the limit on a request's size in the registry or the proxy before it"
        elif response.status_code == 429:
            wait = _retry_after(response)
            fix = f"it limits requests: try again {f'in {wait:.0f} s' if wait else 'later'}"
        return ServiceError(f"{self.host} refused to {doing}", cause=cause, fix=fix)

    def _client(self, *, trusting: bool) -> httpx.Client:
        """CAs are slow to load, so plain HTTP has a client with none, which refuses any TLS."""
        with self._clients_lock:
            if trusting not in self._clients:
                context = (
                    certificates.trust(self.host)
                    if trusting
                    else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                )
                client = network.client(TIMEOUT, context, proxies=not self._local)
                # A cookie is a credential too, and one that ignores ports.
                client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))
                self._clients[trusting] = client
            return self._clients[trusting]

    def _find_scheme(self) -> httpx.Response:
        if not self._scheme_known:
            try:
                with self._client(trusting=False).stream("GET", self._url.join("/v2/")):
                    pass
            except httpx.HTTPError as error:
                # A registry that is down says nothing of what it will speak.
                if "refused" in str(error):
                    raise self._failure(error, self._url) from None
                if "CERTIFICATE" not in str(error):  # only TLS has one to object to
                    self._url = httpx.URL(f"http://{self.host}")
            self._scheme_known = True
        return httpx.Response(200)

    def _retrying(self, attempt: Callable[[], httpx.Response], retry: bool) -> httpx.Response:
        backoff = Backoff()
        while True:
            try:
                response = attempt()
            except UnreachableError:
                if not (retry and backoff.wait()):
                    raise
            else:
                if not (retry and is_busy(response) and backoff.wait(response)):
                    return response

    def _follow(self, call: Call, origin: httpx.URL, authorization: str | None) -> httpx.Response:
        """Follows redirects. Only `origin` is shown the authorization."""
        url = call.url
        for _ in range(MAX_REDIRECTS):
            headers = dict(call.headers)
            if authorization and _same(url, origin):
                headers["Authorization"] = authorization
            content = call.content() if callable(call.content) else call.content
            client = self._client(trusting=url.scheme == "https")
            request = client.build_request(
                call.method, url, headers=headers, content=content, timeout=call.timeout
            )
            try:
                response = client.send(request, stream=True)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise self._failure(error, url) from None
            if not response.has_redirect_location:
                return response
            response.close()
            url = self.target(response, response.headers["Location"])
            if not call.scopes and call.content and not _same(url, origin):
                raise ServiceError(
                    f"the token service of {self.host} redirects to another host",
                    cause=f"the login would go to {url.netloc.decode()}",
                )
        raise ServiceError(f"{self.host} redirects a request without end")

    def _read(self, response: httpx.Response, limit: int) -> httpx.Response:
        data = bytearray()
        with closing(response):
            for piece in self.pieces(response):
                data += piece
                if len(data) > limit:
                    raise ServiceError(
                        f"{self.host} sent more than {limit >> 20} MiB for {response.url.path}",
                        cause="that is too much to hold in memory",
                    )
        headers = response.headers.copy()
        headers.pop("Content-Encoding", None)
        return httpx.Response(
            response.status_code, headers=headers, content=bytes(data), request=response.request
        )

    def _failure(self, error: Exception, url: httpx.URL) -> ServiceError:
        kind = UnreachableError if network.is_transient(error) else ServiceError
        elsewhere = "" if _same(url, self._url) else f"at {url.netloc.decode()}: "
        return kind(
            f"could not reach the registry {self.host}",
            cause=elsewhere + network.describe(error),
            fix="check its address and the proxy variables; it must serve HTTPS unless on "
            f"loopback, and a private CA goes in {certificates.folders()[0]}/{self.host}/ca.crt",
        )

    def _is_private(self, url: httpx.URL) -> bool:
        plain = url.scheme == "http" and self._local and is_loopback(url.host)
        return plain or (url.scheme == "https" and bool(url.host))

    def _answer(
        self, response: httpx.Response, scopes: tuple[str, ...], *, renewing: bool
    ) -> str | None:
        if renewing:
            self._logins.clear()  # what a helper gives may expire too
        for challenge in response.headers.get_list("WWW-Authenticate"):
            kind, _, rest = challenge.partition(" ")
            if kind.lower() == "bearer":
                parameters = {k.lower(): a or b for k, a, b in _PARAMETER.findall(rest)}
                return f"Bearer {self._token(parameters, scopes)}"
            if kind.lower() == "basic" and self.login:
                return _basic(self.login)
        return None

    def _token(self, challenge: Mapping[str, str], scopes: tuple[str, ...]) -> str:
        try:
            realm = httpx.URL(challenge.get("realm", ""))
        except httpx.InvalidURL:
            realm = httpx.URL()
        if not self._is_private(realm):
            raise ServiceError(
                f"{self.host} names a token service that is not HTTPS",
                cause=f"credentials would travel in the clear to {network.redact(str(realm))!r}",
            )
        # A registry may know a repository by another name than the one in the path.
        ours = {scope.rpartition(":")[0] for scope in scopes}
        theirs = [s for s in challenge.get("scope", "").split() if s.rpartition(":")[0] not in ours]
        wanted, service, login = [*scopes, *theirs], challenge.get("service", ""), self.login
        basic = None
        if login and login.identity_token:
            form = httpx.QueryParams(
                service=service,
                scope=" ".join(wanted),
                grant_type="refresh_token",
                refresh_token=login.identity_token,
                client_id="imgforge",
            )
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            call = Call("POST", realm, headers=headers, content=str(form).encode())
        else:
            call = Call("GET", realm.copy_merge_params({"service": service, "scope": wanted}))
            basic = _basic(login) if login else None
        response = self._retrying(
            lambda: self._read(self._follow(call, realm, basic), MAX_ANSWER), True
        )
        if not response.is_success:
            raise self.refusal(f"give a token for {' and '.join(scopes)}", response)
        try:
            body = response.json()
            if _TOKEN.fullmatch(token := body.get("token") or body["access_token"]):
                return str(token)
        except (ValueError, KeyError, AttributeError, TypeError):
            pass
        raise ServiceError(f"the token service of {self.host} sent no token")


def pull(repository: str) -> tuple[str, ...]:
    return (f"repository:{repository}:pull",)


def push(repository: str) -> tuple[str, ...]:
    return (f"repository:{repository}:pull,push",)


def is_busy(response: httpx.Response) -> bool:
    return response.status_code in network.TRANSIENT_STATUSES


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _same(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _basic(login: Login) -> str:
    return f"Basic {base64.b64encode(f'{login.username}:{login.password}'.encode()).decode()}"


def _retry_after(response: httpx.Response) -> float:
    """The header holds either seconds or a date."""
    text = response.headers.get("Retry-After", "")
    try:
        date = parsedate_tz(text)
        return max(0.0, mktime_tz(date) - time.time() if date else int(text))
    except (ValueError, OverflowError):
        return 0


def _explanation(response: httpx.Response) -> str:
    try:
        text = "; ".join(f"{e['code']}: {e.get('message', '')}" for e in response.json()["errors"])
    except (ValueError, KeyError, TypeError):
        return ""
    return ", " + "".join(filter(str.isprintable, text))[:500]
