"""Where this machine gets its packages. None of it reaches a lock or a layer."""

import configparser
import os
import shutil
import ssl
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import tomli

from imgforge.lock.tools import run_tool
from imgforge.model.errors import InputError, Place

_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
_ARCHIVES = {"Debian": "debian", "Debian-Security": "debian-security", "Ubuntu": "ubuntu"}


class Host:
    """Reads each setting when it is first needed."""

    @cached_property
    def python_index(self) -> str | None:
        """The default index as uv, or else pip, is set up. None leaves it to uv."""
        for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"):
            if os.environ.get(name):
                return os.environ[name]
        return _uv_index() or os.environ.get("PIP_INDEX_URL") or _pip_index()

    @cached_property
    def apt_mirrors(self) -> Mapping[str, str]:
        """The mirrors that this machine's apt uses, by the archive's name."""
        if not shutil.which("apt-get"):
            return {}
        listed = run_tool(["apt-get", "indextargets", "--format", "$(LABEL) $(REPO_URI)"])
        mirrors: dict[str, str] = {}
        for line in listed.stdout.splitlines():
            label, _, uri = line.rpartition(" ")
            if label in _ARCHIVES and uri.startswith(("http://", "https://")):
                ports = label == "Ubuntu" and os.uname().machine != "x86_64"
                mirrors.setdefault("ubuntu-ports" if ports else _ARCHIVES[label], uri)
        return mirrors

    @cached_property
    def proxies(self) -> Mapping[str, str]:
        """The proxy variables in the lower case that apt reads, or else apt's own setting."""
        found = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in _PROXIES}
        for scheme in ("http", "https") if shutil.which("apt-config") else ():
            query = ["apt-config", "dump", "--format", "%v%n", f"Acquire::{scheme}::Proxy"]
            value = run_tool(query).stdout.partition("\n")[0]
            if "://" in value and not found[f"{scheme}_proxy"]:
                found[f"{scheme}_proxy"] = value
        return {name: value for name, value in found.items() if value}

    @cached_property
    def ca_bundle(self) -> Path | None:
        names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        paths = [*map(os.environ.get, names), ssl.get_default_verify_paths().cafile]
        return next((Path(path) for path in paths if path and os.path.isfile(path)), None)


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _uv_index() -> str | None:
    named = os.environ.get("UV_CONFIG_FILE")
    for path in (
        [Path(named)] if named else [_config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")]
    ):
        try:
            settings = tomli.loads(path.read_text(encoding="utf-8"))
        except OSError:
            continue
        except ValueError as error:
            raise InputError(f"uv's settings: {error}", place=Place(str(path))) from error
        urls = [index.get("url") for index in settings.get("index", []) if index.get("default")]
        urls += [settings.get("pip", {}).get("index-url"), settings.get("index-url")]
        if url := next(filter(None, urls), None):
            return str(url)
    return None


def _pip_index() -> str | None:
    settings = configparser.RawConfigParser(strict=False)
    try:
        settings.read(
            [
                "/etc/xdg/pip/pip.conf",
                "/etc/pip.conf",
                Path.home() / ".pip/pip.conf",
                _config_home() / "pip/pip.conf",
                os.environ.get("PIP_CONFIG_FILE", os.devnull),
            ]
        )
    except configparser.Error as error:
        raise InputError("pip's settings cannot be read", fix="see `pip config debug`") from error
    for section in ("install", "global"):
        for key in ("index-url", "index_url"):
            if url := settings.get(section, key, fallback=None):
                return url
    return None
