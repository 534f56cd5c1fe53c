"""The ELF reader, on a real extension module and on damaged copies of it."""

import platform
import random
import struct
from pathlib import Path

import pytest
import yaml._yaml

from imgforge.probe import search_path
from imgforge.probe.binaries import shared_objects
from imgforge.probe.elf import Elf, ElfError

MODULE = Path(yaml._yaml.__file__).resolve()


def read_all(path):
    with Elf(path) as elf:
        tables = (elf.needed, elf.needed_versions, elf.exports(), elf.imports())
        return (*tables, elf.soname, elf.rpath, elf.runpath, elf.defined_versions)


def test_reads_a_real_module():
    with Elf(MODULE) as elf:
        assert elf.machine == platform.machine()
        assert "libc.so.6" in elf.needed
        assert all(version.startswith("GLIBC_") for version in elf.needed_versions["libc.so.6"])
        assert "PyInit__yaml" in elf.exports() - elf.imports()
        assert "PyErr_Occurred" in elf.imports() - elf.exports()
        start, size = elf.section(".dynstr")
        assert b"PyInit__yaml" in elf.data[start : start + size]
        assert elf.section(".nv_fatbin") is None


def test_section_headers_are_not_needed(tmp_path):
    data = bytearray(MODULE.read_bytes())
    data[40:48], data[60:64] = bytes(8), bytes(4)
    (tmp_path / "bare.so").write_bytes(data)
    assert read_all(tmp_path / "bare.so") == read_all(MODULE)


@pytest.mark.parametrize("length", [0, 10, 64, 700, 50_000])
def test_a_cut_file_is_refused(tmp_path, length):
    (tmp_path / "cut.so").write_bytes(MODULE.read_bytes()[:length])
    with pytest.raises(ElfError):
        read_all(tmp_path / "cut.so")


def test_damage_raises_nothing_but_elf_errors(tmp_path):
    chance, refused = random.Random(1), 0
    for _ in range(100):
        data = bytearray(MODULE.read_bytes())
        for _ in range(8):
            data[chance.randrange(6, 700)] = chance.randrange(256)
        (tmp_path / "damaged.so").write_bytes(data)
        try:
            read_all(tmp_path / "damaged.so")
        except ElfError:
            refused += 1
    assert refused


def test_compiled_files_have_their_owners():
    owners = {entry.path: entry.distribution for entry in shared_objects()}
    assert owners[str(MODULE)] == "pyyaml"


def test_the_loaders_cache_is_read_up_to_any_damage():
    header = b"glibc-ld.so.cache1.1" + struct.pack("<I24x", 2)
    data = header + struct.pack("<4xII12x", 96, 106) + struct.pack("<4xII12x", 999, 999)
    data += b"liba.so.1\0/opt/liba.so.1\0"
    assert search_path.parse_cache(data) == {"liba.so.1": ["/opt/liba.so.1"]}
    assert search_path.parse_cache(b"other") == {}


def test_configured_folders_follow_includes_in_order(tmp_path):
    (tmp_path / "main").write_text("include *.conf\n/last/ # a remark\n")
    (tmp_path / "b.conf").write_text("/second\n")
    (tmp_path / "00-a.conf").write_text("#/off\n/first\n")
    found = search_path.configured_folders(str(tmp_path / "main"))
    assert [folder for folder, _ in found] == ["/first", "/second", "/last"]
