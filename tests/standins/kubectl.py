"""A stand-in for kubectl, with `get pods` and `exec`. It refuses what the real one would.

It differs in that it has no server: its kubeconfig is a JSON list of pods, as `pod` makes them.
A container is a process of this machine, with the `env` of its spec.
"""

import json
import os
import shlex
import sys

FLAGS = {"get": ("selector", "output"), "exec": ("container", "stdin")}
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def pod(name, image, image_id, env=None, labels=None):
    """In the namespace `train`, behind a sidecar. With no `image_id`, it is still pending."""
    variables = [{"name": key, "value": str(value)} for key, value in (env or {}).items()]
    sidecar = {"name": "proxy", "image": "registry.example.com/proxy:1"}
    statuses = [
        {**sidecar, "imageID": f"registry.example.com/proxy@sha256:{'f' * 64}"},
        {"name": "trainer", "image": image, "imageID": image_id},
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "train",
            "labels": labels or {"job": "llama"},
            "annotations": {DEFAULT_CONTAINER: "trainer"},
        },
        "spec": {"containers": [sidecar, {"name": "trainer", "image": image, "env": variables}]},
        "status": (
            {"phase": "Running", "containerStatuses": statuses}
            if image_id
            else {"phase": "Pending"}
        ),
    }


def install(folder, pods):
    """Puts `kubectl` in the folder, and gives its kubeconfig."""
    (folder / "kubectl").write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", __file__])} "$@"\n'
    )
    (folder / "kubectl").chmod(0o755)
    (folder / "kubeconfig").write_text(json.dumps(pods))
    return folder / "kubeconfig"


def matching(pods, namespace, selector):
    wanted = dict(term.split("=") for term in selector.split(",") if term)
    here = [each for each in pods if each["metadata"]["namespace"] == namespace]
    return [each for each in here if wanted.items() <= each["metadata"]["labels"].items()]


def environment(found, name):
    """None if the pod has no such container."""
    for container in found["spec"]["containers"]:
        if container["name"] == name:
            return {**os.environ, **{v["name"]: v["value"] for v in container.get("env", [])}}
    return None


def _get(pods, words, flags):
    if words != ["pods"]:
        sys.exit(f"error: the server doesn't have a resource type {json.dumps(' '.join(words))}")
    if flags.get("output") == "json":
        print(json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    elif flags.get("output") == "name":
        print(*(f"pod/{each['metadata']['name']}\n" for each in pods), sep="", end="")
    else:
        sys.exit("error: unable to match a printer suitable for the output format")


def _exec(pods, words, flags, command):
    if len(words) != 1 or not command:
        sys.exit(
            "error: exec [POD] [COMMAND] is not supported anymore. Use exec [POD] -- [COMMAND]"
        )
    name = words[0].removeprefix("pod/")
    found = next((each for each in pods if each["metadata"]["name"] == name), None)
    if not found:
        sys.exit(f'Error from server (NotFound): pods "{name}" not found')
    if found["status"]["phase"] != "Running":
        sys.exit(f"Error from server (BadRequest): pod {name} does not have a host assigned")
    container = flags.get("container") or found["metadata"]["annotations"][DEFAULT_CONTAINER]
    env = environment(found, container)
    if env is None:
        sys.exit(
            f"Error from server (BadRequest): container {container} is not valid for pod {name}"
        )
    if "stdin" not in flags:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        os.execvpe(command[0], command, env)
    except FileNotFoundError:
        sys.exit(f'error: exec: "{command[0]}": executable file not found in $PATH')


def main(verb, *arguments):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    words = [word for word in arguments[:cut] if not word.startswith("-")]
    flags = dict(word[2:].partition("=")[::2] for word in arguments[:cut] if word not in words)
    for name in flags.keys() - {"kubeconfig", "namespace", *FLAGS[verb]}:
        sys.exit(f"error: unknown flag: --{name}")
    with open(flags["kubeconfig"]) as file:
        pods = matching(
            json.load(file), flags.get("namespace", "default"), flags.get("selector", "")
        )
    if verb == "get":
        _get(pods, words, flags)
    else:
        _exec(pods, words, flags, arguments[cut + 1 :])


if __name__ == "__main__":
    main(*sys.argv[1:])
