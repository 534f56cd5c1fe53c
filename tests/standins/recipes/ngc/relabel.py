"""Makes wheels unpacked on the host look as if NGC had installed them. Runs inside the image."""

import base64
import csv
import hashlib
import json
import re
import sys
from pathlib import Path

SITE = Path(sys.argv[1])
LOCAL_BUILDS = ("apex", "flash_attn", "opencv", "torch", "torchtext", "torchvision")


def substitute(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), flags=re.MULTILINE)
    if not count:
        raise SystemExit(f"{path} has no {pattern}")
    path.write_text(text)


def rename(old, name, version):
    (info,) = SITE.glob(f"{old}-*.dist-info")
    substitute(info / "METADATA", r"^Name: .*", f"Name: {name}")
    substitute(info / "METADATA", r"^Version: .*", f"Version: {version}")
    return info.rename(SITE / f"{name}-{version}.dist-info")


def move_scripts():
    for script in (SITE / "bin").iterdir():
        text = script.read_text()
        # Under a long path, the host's interpreter is named in a three-line shell preamble.
        body = text.split("\n", 3 if text.startswith("#!/bin/sh") else 1)[-1]
        script.write_text(f"#!/usr/bin/python\n{body}")
        script.rename(Path("/usr/local/bin") / script.name)
    (SITE / "bin").rmdir()


def record(info, added=()):
    """Rewrites RECORD to name the files that are there now."""
    with (info / "RECORD").open() as file:
        names = {re.sub("^bin/", "../../../bin/", row[0]) for row in csv.reader(file)}
    names |= {str(path.relative_to(SITE)) for path in [*info.iterdir(), *added]}
    with (info / "RECORD").open("w") as file:
        for name in sorted(names):
            path = SITE / name
            if path == info / "RECORD":
                csv.writer(file).writerow([name, "", ""])
            elif path.is_file():
                with path.open("rb") as content:
                    digest = hashlib.file_digest(content, "sha256").digest()
                encoded = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
                csv.writer(file).writerow([name, f"sha256={encoded}", path.stat().st_size])


torch = rename("torch", "torch", "2.3.0a0+40ec155e58.nv24.3")
metadata = (torch / "METADATA").read_text()
(torch / "METADATA").write_text(re.sub(r"(?m)^Requires-Dist: (nvidia-|triton).*\n", "", metadata))
substitute(
    SITE / "torch/version.py", r"^__version__ .*", "__version__ = '2.3.0a0+40ec155e58.nv24.03'"
)
substitute(SITE / "torch/version.py", r"^cuda\b.*", "cuda = '12.4'")
vision = rename("torchvision", "torchvision", "0.18.0a0")
substitute(vision / "METADATA", r"^Requires-Dist: torch\b.*", "Requires-Dist: torch")
substitute(SITE / "torchvision/version.py", r"^__version__ .*", "__version__ = '0.18.0a0'")
rename("opencv_python_headless", "opencv", "4.7.0")
move_scripts()

for info in SITE.glob("*.dist-info"):
    (info / "INSTALLER").write_text("pip\n")
    for host_trace in ("direct_url.json", "uv_cache.json"):
        (info / host_trace).unlink(missing_ok=True)
    if info.name.partition("-")[0] in LOCAL_BUILDS:
        url = f"file:///tmp/pip/{info.stem}-cp311-cp311-linux.whl".replace("+", "%2B")
        (info / "direct_url.json").write_text(json.dumps({"url": url, "archive_info": {}}))
    record(info, (SITE / "torch/lib").glob("*.so*") if info == torch else ())
