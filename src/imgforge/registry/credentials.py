"""The login that Docker's own configuration, or one of its helpers, holds for a registry."""

import threading
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeout
from dataclasses import dataclass, field
from typing import Any

import docker.auth
import docker.errors

from imgforge.model.errors import ServiceError

HELPER_TIMEOUT = 120


@dataclass(frozen=True)
class Login:
    """A name and password, or else a token that the registry's token service exchanges."""

    username: str = ""
    password: str = field(default="", repr=False)
    identity_token: str = field(default="", repr=False)


def find_login(host: str) -> Login | None:
    entry = {key.lower(): value for key, value in _entry(host).items()}
    if entry.get("identitytoken"):
        return Login(identity_token=entry["identitytoken"])
    return Login(entry["username"], entry.get("password", "")) if entry.get("username") else None


def _entry(host: str) -> dict[str, Any]:
    answer: Future[dict[str, Any]] = Future()

    def ask() -> None:
        try:
            answer.set_result(docker.auth.load_config().resolve_authconfig(host) or {})
        except Exception as error:  # the SDK lets through whatever a malformed file causes
            answer.set_exception(error)

    # The SDK gives a helper no time limit.
    threading.Thread(target=ask, daemon=True).start()
    try:
        return answer.result(HELPER_TIMEOUT)
    except docker.errors.InvalidConfigFile:
        return {}  # how the SDK reports a file that has settings and no logins
    except FutureTimeout:
        cause = f"the credential helper gave no answer in {HELPER_TIMEOUT} s"
    except docker.errors.DockerException as error:
        cause = str(error)
    except Exception as error:
        cause = f"the configuration or a helper's answer is malformed ({type(error).__name__})"
    raise ServiceError(
        f"could not read Docker's credentials for {host}",
        cause=cause,
        fix="check auths, credsStore and credHelpers in Docker's config.json",
    )
