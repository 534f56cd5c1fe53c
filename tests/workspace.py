"""The bundled workloads, laid out on the host as they are in an image."""

import shutil

import yaml

from tests.project import ROOT


def manifests():
    found = sorted(ROOT.glob("workloads/*/workload.yaml"))
    return {path.parent.name: yaml.load(path.read_text(), yaml.BaseLoader) for path in found}


def lay_out(folder):
    ignored = shutil.ignore_patterns("workload.yaml", "__pycache__")
    for name, manifest in manifests().items():
        target = folder / manifest.get("workspace", name)
        shutil.copytree(ROOT / "workloads" / name, target, ignore=ignored, dirs_exist_ok=True)
    return folder
