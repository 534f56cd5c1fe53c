import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.workspace import lay_out


@dataclass
class Workspace:
    folder: Path

    def run(self, script, *arguments, expect=0, cwd=None, **env):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            [self.folder / script, *map(str, arguments)],
            cwd=cwd or (self.folder / script).parent,
            env={"PATH": path, **{name: str(value) for name, value in env.items()}},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    def printed(self, script, *arguments, **env):
        """The words of each command that the script would run."""
        lines = self.run(script, *arguments, DRY_RUN=1, **env).stdout.splitlines()
        return [shlex.split(line) for line in lines]


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return Workspace(lay_out(tmp_path_factory.mktemp("workspace")))
