"""A stand-in for a Kubernetes API server, for the real kubectl, 1.30 or later, to talk to.

It has discovery, pods and their `exec` over a WebSocket, and no authentication. A container is a
process of this machine.
"""

import base64
import hashlib
import json
import subprocess
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from tests.standins.kubectl import environment, matching

STDIN, STDOUT, STDERR, STATUS, CLOSE = 0, 1, 2, 3, 255  # the channels of v5.channel.k8s.io
_PODS = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["get"]}
_DISCOVERY = {
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [_PODS]},
}


def kubeconfig(url):
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": url}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        }
    )


def api(pods):
    """An answer for `tests.services.loopback.serving`."""

    def answer(request):
        url = urlsplit(request.path)
        query, body = parse_qs(url.query), _DISCOVERY.get(url.path)
        if url.path.startswith("/api/v1/namespaces/"):
            namespace, _, *rest = url.path.split("/")[4:]
            items = matching(pods, namespace, query.get("labelSelector", [""])[0])
            body = {"kind": "PodList", "apiVersion": "v1", "items": items}
            if rest:
                body = next((each for each in items if each["metadata"]["name"] == rest[0]), None)
            if body and rest[1:] == ["exec"]:
                return _exec(request, query["command"], environment(body, query["container"][0]))
        if body is None:
            return request.reply(404)
        return request.reply(200, json.dumps(body).encode(), {"Content-Type": "application/json"})

    return answer


def _exec(request, command, env):
    key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    request.wfile.write(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Accept: {accept}\r\n"
        "Sec-WebSocket-Protocol: v5.channel.k8s.io\r\n\r\n".encode()
    )
    guard, pipe = threading.Lock(), subprocess.PIPE

    def send(frame):
        with guard, suppress(OSError):
            request.wfile.write(frame)

    def relay(channel, stream):
        while data := stream.read(120):  # a longer frame has another header
            send(_frame(channel, data))

    def finish(process):
        errors = threading.Thread(target=relay, args=(STDERR, process.stderr))
        errors.start()
        relay(STDOUT, process.stdout)
        errors.join()
        status = {"status": "Failure" if process.wait() else "Success"}
        send(_frame(STATUS, json.dumps(status).encode()) + b"\x88\x02\x03\xe8")  # a normal closure

    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as job:
        output = threading.Thread(target=finish, args=(job,))
        output.start()
        with suppress(OSError):
            for message in _messages(request.rfile):
                if message[0] == STDIN:
                    job.stdin.write(message[1:])
                elif message == bytes([CLOSE, STDIN]):
                    job.stdin.close()
        job.stdin.close()
        output.join()


def _frame(channel, data):
    return bytes([0x82, len(data) + 1, channel]) + data


def _messages(stream):
    message = b""
    while head := stream.read(2):
        kind, size = head[0] & 0x0F, head[1] & 0x7F
        if size > 125:
            size = int.from_bytes(stream.read(2 if size == 126 else 8), "big")
        mask = stream.read(4)
        data = bytes(byte ^ mask[index % 4] for index, byte in enumerate(stream.read(size)))
        if kind == 8:
            return
        if kind < 8:  # not a ping
            message += data
            if head[0] & 0x80:
                yield message
                message = b""
