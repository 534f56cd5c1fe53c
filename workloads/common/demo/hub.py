"""python3 -m demo.hub REPOSITORY FOLDER: downloads from Hugging Face, or from HF_ENDPOINT."""

import argparse
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import snapshot_download


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("folder")
    parser.add_argument("--dataset", action="store_true")
    parser.add_argument("--revision")
    parser.add_argument("--only", nargs="+", metavar="GLOB", help="just these files")
    parser.add_argument("--require", nargs="+", metavar="GLOB", default=[], help="fail without")
    arguments = parser.parse_args()
    try:
        snapshot_download(
            arguments.repository,
            repo_type="dataset" if arguments.dataset else "model",
            revision=arguments.revision,
            allow_patterns=arguments.only,
            local_dir=arguments.folder,
        )
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"could not download {arguments.repository}\n  {error}\n"
            "  fix: set HF_TOKEN for a gated repository, or HF_ENDPOINT for a mirror"
        ) from None
    folder = Path(arguments.folder)
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    names = [name for name in names if not name.startswith(".")]
    for glob in arguments.require:  # the client is content when a pattern matches nothing
        if not any(fnmatch(name, glob) for name in names):
            raise SystemExit(
                f"{arguments.repository} gave no {glob}\n"
                "  fix: choose a repository that has such a file"
            )


if __name__ == "__main__":
    main()
