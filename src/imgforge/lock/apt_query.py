"""Puts a question to the base's apt: in a container, or through mmdebstrap before a bootstrap."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from imgforge.cache.network import netrc_login, redact
from imgforge.cache.temporary import temporary_folder
from imgforge.cache.tools import TIMEOUT, run_tool
from imgforge.engine.container import EXCHANGE, Job, run
from imgforge.lock.base import base_image
from imgforge.lock.session import Session
from imgforge.model.errors import ServiceError
from imgforge.model.lock import LockedBase

SUITES = {"debian12": "bookworm", "debian13": "trixie"}
_SCRIPT = Path(__file__).parent / "data" / "apt.sh"


@dataclass(frozen=True)
class Answer:
    ok: bool
    messages: str
    files: Mapping[str, str]  # what apt.sh left in out/

    def archives(self) -> list[tuple[str, str]]:
        """Each archive's name and its address, which ends in a slash."""
        pairs = (line.partition(" ") for line in self.files["archives"].splitlines())
        return [(name, uri.rstrip("/") + "/") for name, _, uri in pairs if uri]


def ask_apt(
    base: LockedBase, platform: str, question: Mapping[str, bytes | Path], session: Session
) -> Answer:
    """`question` holds the files that apt.sh describes."""
    files = {"apt.sh": _SCRIPT, **question}
    mirrors = session.host.apt_mirrors
    files |= {f"mirrors/{name}": redact(uri).encode() for name, uri in mirrors.items()}
    files["auth.conf"] = "".join(map(_login, mirrors.values())).encode()
    if session.host.ca_bundle:
        files["ca.pem"] = session.host.ca_bundle
    answer = (_in_container if base.digest else _on_host)(base, platform, files, session)
    if "archives" not in answer.files or "unreachable" in answer.files:
        raise ServiceError(
            f"apt could not read the package lists of {base.name}",
            cause=answer.messages,
            fix="check this machine's network, and its proxy and mirror settings",
        )
    return answer


def _login(mirror: str) -> str:
    """In apt's auth.conf. Within an address, apt misreads a password that holds / or @."""
    parts = urlsplit(mirror)
    stated = parts.username and (unquote(parts.username), unquote(parts.password or ""))
    login = stated or netrc_login(parts.hostname or "")
    if not login:
        return ""
    password = f" password {login[1]}" if login[1] else ""
    return f"machine {redact(mirror).rstrip('/')}/ login {login[0]}{password}\n"


def _in_container(
    base: LockedBase, platform: str, files: Mapping[str, bytes | Path], session: Session
) -> Answer:
    job = Job(
        base_image(base, platform, session),
        ["/bin/sh", f"{EXCHANGE}/apt.sh"],
        timeout=TIMEOUT,
        files={f"{EXCHANGE}/{name}": content for name, content in files.items()},
        env=session.host.proxies,
        network=True,
        user="0",
    )
    outcome = run(session.engine, job)
    results = {name: data.decode(errors="replace") for name, data in outcome.results.items()}
    return Answer(outcome.exit_code == 0, redact(outcome.tail()), results)


def _on_host(
    base: LockedBase, platform: str, files: Mapping[str, bytes | Path], session: Session
) -> Answer:
    """mmdebstrap sets up apt for an empty system. In this mode it needs no privilege."""
    with temporary_folder() as name:
        folder = Path(name)
        (folder / "out").mkdir()
        for file, content in files.items():
            (folder / file).parent.mkdir(exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, folder / file)
            else:
                (folder / file).write_bytes(content)
        done = run_tool(
            [
                "mmdebstrap",
                "--mode=chrootless",
                "--variant=extract",
                "--skip=check/chrootless,update",
                f"--architectures={platform.split('/')[1]}",
                '--setup-hook=sh "$IMGFORGE_HOOK" "$1"',
                SUITES[base.name],
                str(folder / "root"),
            ],
            env={**os.environ, **session.host.proxies, "IMGFORGE_HOOK": str(folder / "apt.sh")},
        )
        results = {
            path.name: path.read_text(errors="replace") for path in (folder / "out").iterdir()
        }
    noise = ("I: ", "W: listening", "E: setup failed", "E: mmdebstrap failed")
    lines = [line for line in done.stderr.splitlines() if not line.startswith(noise)]
    return Answer(done.returncode == 0, "\n".join(lines[-15:]), results)
