"""A stand-in for a node's own Docker: the tests' one engine, with `--net=host` meaning that node.

The container is real, and so is its traffic. It differs from a node's in that it starts with
CAP_SYS_ADMIN, to enter the network namespace of whoever called `docker`.
"""

import os
import shlex
import shutil

_SCRIPT = """#!/bin/bash
export DOCKER_HOST={host}
[[ $1 == run ]] || exec {docker} "$@"
shift
exec {docker} run --label={label} --cap-add=SYS_ADMIN --security-opt=apparmor=unconfined \\
  --volume=/proc/$$/ns/net:/run/node-net --entrypoint=/run/enter \\
  --volume={folder}/enter:/run/enter:ro "$@"
"""


def install(folder, engine, label):
    """Gives a PATH with that `docker` first. Its containers carry `label`."""
    folder.mkdir(parents=True)
    scripts = {
        "docker": _SCRIPT.format(
            host=shlex.quote(engine.host or ""),
            docker=shutil.which("docker", path=f"/usr/bin:{os.environ['PATH']}"),
            label=label,
            folder=shlex.quote(str(folder)),
        ),
        "enter": '#!/bin/sh\nexec nsenter --net=/run/node-net "$@"\n',
    }
    for name, text in scripts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"
