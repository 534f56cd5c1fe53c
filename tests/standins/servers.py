"""A file server and a Python package index, both on loopback."""

import base64
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from packaging.utils import canonicalize_name

from tests.standins.wheels import write_wheel


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        owner = self.server.owner
        owner.requests.append(self.path)
        if owner.token is None or self._password() == owner.token:
            return super().send_head()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="stand-in"')
        self.send_header("Content-Length", "0")
        self.end_headers()
        return None

    def _password(self):
        scheme, _, encoded = self.headers.get("Authorization", "").partition(" ")
        return base64.b64decode(encoded).decode().partition(":")[2] if scheme == "Basic" else None

    def log_message(self, *_):
        pass


class FileServer:
    """Serves `folder` at `url`, which has no final slash. `requests` lists the paths asked for.

    Once `token` is set, a client must send it as the basic-auth password, under any user name.
    """

    def __init__(self, folder, token=None):
        self.folder = folder
        self.token = token
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class WheelIndex(FileServer):
    """A PEP 503 index. `url` ends in `/simple`, as `--index-url` wants it."""

    def __init__(self, folder, token=None):
        super().__init__(folder, token)
        self.url += "/simple"
        (folder / "simple").mkdir()

    def add(self, name, version, requires=(), files=None):
        """Publishes a wheel and returns its path."""
        path = write_wheel(self.folder, name, version, requires, files)
        return self.publish(name, path.name, path.read_bytes())

    def publish(self, name, file, content):
        """Publishes any file of a project and returns its path."""
        project = self.folder / "simple" / canonicalize_name(name)
        project.mkdir(exist_ok=True)
        path = project / file
        path.write_bytes(content)
        links = "".join(_link(entry) for entry in sorted(project.glob("*-*")))
        (project / "index.html").write_text(f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>")
        return path


def _link(wheel):
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return f'<a href="{quote(wheel.name)}#sha256={digest}">{wheel.name}</a>\n'
