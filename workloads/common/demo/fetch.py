"""python3 -m demo.fetch URL FILE: downloads one file, unless it is there already."""

import argparse
import http.client
import os
import shutil
import urllib.request
from pathlib import Path

SILENCE_LIMIT = 60


def fetch(url, target):
    """The file gets its name only when it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        with urllib.request.urlopen(url, timeout=SILENCE_LIMIT) as reply:
            with open(partial, "wb") as file:
                shutil.copyfileobj(reply, file)
            promised, size = reply.headers.get("Content-Length"), partial.stat().st_size
        if promised and int(promised) != size:
            raise OSError(f"the transfer ended after {size} of {promised} bytes")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    if arguments.file.exists():
        print(f"keeping {arguments.file}")
        return
    try:
        fetch(arguments.url, arguments.file)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise SystemExit(
            f"could not download {arguments.file.name}\n  {error}\n"
            f"  fix: run this again, set https_proxy, or put the file at {arguments.file}"
        ) from None
    print(f"downloaded {arguments.file}")


if __name__ == "__main__":
    main()
