"""The completion scripts, in real shells."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from imgforge.cli import COMMANDS

MATRIX = """\
version: 1
clusters: {home: {}}
images: {a: {base: "b:1", matrix: {n: [1, 2]}, tag: "train{{ n }}"}}
"""
BASH = """
eval "$(imgforge completion bash)"
read -ra registered < <(complete -p imgforge)
for line; do
  read -ra COMP_WORDS <<< "imgforge $line"
  [[ $line == *" " ]] && COMP_WORDS+=("")
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
  "${registered[-2]}" imgforge
  echo "${COMPREPLY[*]}"
done
"""
# zsh completes only on a terminal, so this types into one until the shell runs the line.
ZSH = r"""
zmodload zsh/zpty
zpty user zsh -f -i
zpty -w user 'autoload compinit; compinit -u -D; eval "$(imgforge completion zsh)"'
zpty -w user $'imgforge run --cluster ho\t\C-aprint -r GOT:$((6*7)) '
zpty -r user seen '*GOT:42*'$'\n'
print -r -- $seen
"""


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "matrix.yaml").write_text(MATRIX)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def run(*command):
        env = {**os.environ, "PATH": path, "HOME": str(tmp_path), "EDITOR": "", "VISUAL": ""}
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def test_bash(shell, tmp_path):
    (tmp_path / "broken.yaml").write_text("images: [")
    offers = {
        "s": " ".join(name for name in COMMANDS if name.startswith("s")),
        "show --j": "--json",
        "show ": "train1 train2",
        "cluster check --cluster h": "h100-ib hccpnv6 home",
        "cluster check --cluster = ho": "home",  # as bash splits --cluster=ho
        "--file = broken.yaml show --j": "--json",
        "explain rdma.prov": "rdma.provider",
        "-f broken.yaml show ": "",
    }
    assert shell("bash", "-c", BASH, "bash", *offers).splitlines() == list(offers.values())


@pytest.mark.slow
def test_zsh(shell):
    assert "GOT:42 imgforge run --cluster home" in shell("zsh", "-f", "-c", ZSH)


@pytest.mark.slow
def test_fish(shell):
    script = "imgforge completion fish | source; complete -C 'imgforge build tr'"
    assert shell("fish", "--no-config", "-c", script).split() == ["train1", "train2"]


def test_help_loads_neither_completion_nor_the_matrix(shell):
    script = "import sys; from imgforge.cli import imgforge as main"
    script += "; main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = shell(sys.executable, "-c", script).split()
    assert "click" in loaded and not {"click.shell_completion", "imgforge.matrix"} & set(loaded)
