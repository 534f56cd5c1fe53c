"""lift_cublas.py VERSION FOLDER

Replaces libcublas and libcublasLt in a toolkit's FOLDER, and their headers, with those of the wheel
in /.inputs. The two go together: one of each release loads, and then multiplies wrongly.
"""

import glob
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path, PurePosixPath


def extract(wheel, name, target):
    with wheel.open(name) as source, open(target, "wb") as file:
        shutil.copyfileobj(source, file)


def main(version, folder):
    folder, major = Path(folder), version.split(".")[0]
    [path] = glob.glob("/.inputs/*.whl")
    with zipfile.ZipFile(path) as wheel:
        members = {PurePosixPath(name).name: name for name in wheel.namelist()}
        for stem in ("libcublas", "libcublasLt"):
            for old in folder.glob(f"{stem}.so*"):
                old.unlink()
            extract(wheel, members[f"{stem}.so.{major}"], folder / f"{stem}.so.{version}")
            (folder / f"{stem}.so.{major}").symlink_to(f"{stem}.so.{version}")
            (folder / f"{stem}.so").symlink_to(f"{stem}.so.{major}")
        for header in (folder.parent / "include").glob("cublas*.h"):
            if header.name in members:
                extract(wheel, members[header.name], header)
    subprocess.run(["ldconfig"], check=True)
    subprocess.run(["/.tools/tidy"], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
