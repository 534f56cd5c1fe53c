"""Git repositories that a plain web server can serve."""

import subprocess


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, timeout=60
    )
    return done.stdout.decode().strip()


def commit(folder, files):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "change")
    git(folder, "update-server-info")
    return git(folder, "rev-parse", "HEAD")
