"""python3 -m demo.hub REPOSITORY FOLDER: downloads from Hugging Face, or from HF_ENDPOINT."""

import argparse

from huggingface_hub import snapshot_download


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("folder")
    parser.add_argument("--dataset", action="store_true")
    parser.add_argument("--revision")
    parser.add_argument("--only", nargs="+", metavar="GLOB", help="just these files")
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


if __name__ == "__main__":
    main()
