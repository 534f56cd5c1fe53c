"""Any lock survives being written and read, and one that is cut short is refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imgforge.lock.lockfile import dumps, loads
from imgforge.model import lock as model
from imgforge.model.errors import InputError

WORD = st.sampled_from(["a", "sha256", "1:2.3~rc1+b2", "2!1.0", "x%3a_y-z"])
PATH = st.sampled_from(["/usr/bin/python3", "pool/main/g/g++"])
TEXT = st.sampled_from(["", "sha256", 'a "b" \\', "é中\t", "null"])
HASH = st.binary(min_size=32, max_size=32).map(bytes.hex)
DIGEST = st.none() | HASH.map("sha256:{}".format)
SIZE = st.integers(0, 2**63)


def some(item):
    return st.lists(item, max_size=2).map(tuple)


def table(key, value):
    return st.dictionaries(key, value, max_size=2)


FILE = st.builds(model.Artifact, WORD, WORD, WORD, SIZE, HASH, WORD, st.just("") | PATH)
BASE = st.builds(
    model.LockedBase,
    st.sampled_from(["debian12", "example.com/ml/base:1"]),
    *(DIGEST, st.booleans(), st.just("") | PATH, SIZE, SIZE, DIGEST, st.booleans()),
)
APT = st.builds(
    model.LockedApt, table(WORD, some(FILE)), table(WORD, some(TEXT)), some(PATH), some(PATH)
)
PYTHON = st.builds(
    model.LockedPython,
    *(WORD, PATH, WORD, st.none() | FILE, some(FILE), *[table(WORD, WORD)] * 4),
    *(table(TEXT, TEXT), some(WORD), st.just("") | PATH),
    st.none() | st.builds(model.ToolkitCublas, FILE, PATH, WORD),
)


def locks(builds):
    parts = (PATH, table(TEXT, TEXT), BASE, some(FILE), APT, PYTHON, builds)
    return st.builds(model.Lock, st.just(model.FORMAT), *parts)


BUILD = st.builds(
    model.LockedBuild,
    *(FILE, HASH, some(TEXT), some(TEXT), table(st.just("."), HASH), some(TEXT)),
    builder=locks(st.just(())),
    env=table(WORD, TEXT),
)


@settings(max_examples=30)
@given(locks(some(BUILD)), st.floats(0, 1))
def test_round_trip(lock, share):
    text = dumps(lock)
    assert loads(text, "lock.json") == lock
    assert dumps(loads(text.replace("\n", "\r\n").encode("utf-8-sig"), "lock.json")) == text
    with pytest.raises(InputError, match="not JSON"):
        loads(text[: int(share * (len(text) - 2))], "lock.json")
