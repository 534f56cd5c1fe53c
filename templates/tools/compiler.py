"""compiler.py CACHE COMPILER [ARGUMENT...]

Stands before GCC during a source build. The wheel runs on other machines than the one that builds
it, so `native` becomes a fixed CPU level. For speed, debug information is left out and torch's
headers, which take most of the time of a small file, are parsed once for each set of flags.
"""

import fcntl
import hashlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

LEVELS = {"x86_64": "haswell", "aarch64": "armv8-a"}
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
GUARD = re.compile(r"\s*(#\s*pragma\s+once|#\s*ifndef\s+(\w+)\s+#\s*define\s+\2\b)")
INCLUDE = re.compile(r'\s*#\s*include\s*(?:<([^>\n]+)>|"([^"\n]+)")')


def portable(compiler, arguments):
    level = os.environ.get("IMGFORGE_MARCH") or LEVELS.get(platform.machine(), "native")
    if level == "native":
        return arguments
    swaps = {
        "-march=native": f"-march={level}",
        "-mcpu=native": f"-march={level}",
        "-mtune=native": "-mtune=generic",
    }
    if "-march=native" in arguments and platform.machine() == "x86_64":
        # DeepSpeed also picks its vector width by the machine that it is built on.
        widths = {"-D__AVX512__", "-D__AVX256__", "-D__SCALAR__"}.intersection(arguments)
        swaps.update((width, vector_width(compiler, level)) for width in widths)
    return [swaps.get(argument, argument) for argument in arguments]


def vector_width(compiler, level):
    ask = [compiler, f"-march={level}", "-dM", "-E", "-x", "c", os.devnull]
    macros = subprocess.run(ask, capture_output=True, check=False, timeout=60).stdout
    if b"__AVX512F__" in macros:
        return "-D__AVX512__"
    return "-D__AVX256__" if b"__AVX2__" in macros else "-D__SCALAR__"


def opening(source, folders, depth=0):
    """The header of torch's that `source` reads before anything else, if there is one.

    Only then does reading it ahead of the file change nothing.
    """
    text = COMMENT.sub(" ", source.read_text(encoding="latin-1"))
    guard = GUARD.match(text) if depth else None
    found = INCLUDE.match(text, guard.end() if guard else 0)
    if not found or depth > 8:
        return None
    system, own = found.groups()
    if system:
        return system if system.startswith(("torch/", "ATen/")) else None
    header = next((f / own for f in (source.parent, *folders) if (f / own).is_file()), None)
    return header and opening(header, folders, depth + 1)


def shared_flags(arguments, source):
    """Without those that name one file's input and outputs."""
    words = iter(arguments)
    for word in words:
        if word in ("-o", "-MF", "-MT", "-MQ"):
            next(words, None)
        elif word not in ("-c", "-MD", "-MMD", "-MP", source):
            yield word


def precompiled(cache, compiler, arguments):
    """The flags that bring in a precompiled header. It is made when a second file wants it."""
    sources = [word for word in arguments if word.endswith((".cpp", ".cc", ".cxx"))]
    own_order = any(word.startswith(("-include", "-imacros", "-x", "@")) for word in arguments)
    if "-c" not in arguments or len(sources) != 1 or own_order or not os.path.isfile(sources[0]):
        return []
    folders = [Path(word[2:]) for word in arguments if word.startswith("-I")]
    name = opening(Path(sources[0]), folders)
    if not name:
        return []
    command = [compiler, *shared_flags(arguments, sources[0])]
    header = Path(cache, hashlib.sha256(repr([os.getcwd(), name, command]).encode()).hexdigest())
    result, tried = header.with_suffix(".gch"), header.with_suffix(".tried")
    with header.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not header.exists():
            header.write_text(f"#include <{name}>\n")
        elif not tried.exists():
            tried.touch()
            command += ["-c", "-x", "c++-header", str(header), "-o", str(result)]
            if subprocess.run(command, capture_output=True, check=False).returncode:
                result.unlink(missing_ok=True)  # the file's own compile will say what is wrong
        return ["-include", str(header)] if result.exists() else []


def main(cache, compiler, *given):
    arguments = portable(compiler, list(given))
    own_flags = f"{os.environ.get('CFLAGS', '')} {os.environ.get('CXXFLAGS', '')}".split()
    if "-c" in arguments and not any(flag.startswith("-g") for flag in own_flags):
        arguments.append("-g0")
    os.execv(compiler, [compiler, *precompiled(cache, compiler, arguments), *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
