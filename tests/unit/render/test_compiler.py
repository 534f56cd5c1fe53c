"""The wrapper around GCC in a source build, with the real GCC and a stand-in for torch's header."""

import platform
import shutil
import subprocess
import sys

import pytest

from tests.project import ROOT

GCC = shutil.which("gcc")
on_amd64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these flags are x86's")
with_cxx = pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")


@pytest.fixture
def gcc(tmp_path):
    def run(*arguments, expect=0, **env):
        tool = [sys.executable, "-IS", ROOT / "templates/tools/compiler.py", tmp_path, GCC]
        done = subprocess.run(
            [*tool, *arguments],
            cwd=tmp_path,
            env={"PATH": "/usr/bin:/bin", **env},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == expect, done.stderr
        return done.stdout + done.stderr

    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/types.h").write_text(
        "#pragma once\n#ifndef SIZE\n#define SIZE 1\n#endif\nconstexpr int size = SIZE;\n"
    )
    return run


def macros(gcc, *flags, **env):
    return set(gcc(*flags, "-dM", "-E", "-x", "c", "/dev/null", **env).split())


@on_amd64
def test_native_means_one_level_whatever_the_machine(gcc):
    found = macros(gcc, "-march=native", "-D__AVX512__")
    assert {"__haswell__", "__AVX256__"} <= found
    assert not {"__AVX512F__", "__AVX512__"} & found


@on_amd64
def test_a_user_chooses_the_level(gcc):
    flags = ("-march=native", "-D__AVX256__")
    assert {"__AVX512F__", "__AVX512__"} <= macros(gcc, *flags, IMGFORGE_MARCH="skylake-avx512")
    assert not {"__AVX2__", "__AVX256__"} & macros(gcc, *flags, IMGFORGE_MARCH="x86-64")
    assert "__AVX512F__" in macros(gcc, "-march=skylake-avx512")


@pytest.mark.parametrize(("env", "kept"), [({}, False), ({"CFLAGS": "-O1 -g"}, True)])
def test_debug_information_is_kept_only_on_request(gcc, tmp_path, env, kept):
    (tmp_path / "a.c").write_text("int f(void) { return 1; }\n")
    gcc("-g", "-c", "a.c", "-o", "a.o", **env)
    assert (b".debug_info" in (tmp_path / "a.o").read_bytes()) == kept


@with_cxx
def test_a_header_is_precompiled_only_where_that_changes_nothing(gcc, tmp_path):
    def uses_it(text, *flags):
        (tmp_path / "a.cpp").write_text(text)
        return ".gch\n" in gcc(
            "-H", "-I.", "-MMD", "-MF", "a.d", *flags, "-c", "a.cpp", "-o", "a.o"
        )

    (tmp_path / "own.h").write_text(
        "// a\n#ifndef OWN\n#define OWN\n#include <torch/types.h>\n#endif"
    )
    text = '#include "own.h"\nstatic_assert(size == {}, "");\n'
    assert [uses_it(text.format(1)) for _ in range(3)] == [False, True, True]
    assert not uses_it("#define SIZE 2\n" + text.format(2))
    assert [uses_it(text.format(3), "-DSIZE=3") for _ in range(2)] == [False, True]


@with_cxx
def test_an_error_in_the_header_is_the_compilers_to_report(gcc, tmp_path):
    (tmp_path / "a.cpp").write_text("#include <torch/absent.h>\n")
    for _ in range(3):
        assert "a.cpp:1" in gcc("-c", "a.cpp", expect=1)
