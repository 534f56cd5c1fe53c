"""Sizes, bandwidths and the printed table, as nccl-tests 2.13 has them."""

import argparse
import re

FLOAT_BYTES = 4
LEAST_SHARE = 0.9  # of NCCL_TESTS_MIN_BW
_ROW = "{:>12}  {:>12}  {:>8}  {:>6}  {:>6}" + "  {:>7}  {:>6}  {:>6} {:>6}" * 2


def size(text):
    found = re.fullmatch(r"([1-9][0-9]*)([KMG]?)", text.upper())
    if not found:
        raise argparse.ArgumentTypeError(f"{text} is not a size such as 4096, 64K, 128M or 4G")
    return int(found[1]) * 1024 ** ["", "K", "M", "G"].index(found[2])


def sizes(least, most, factor):
    while least <= most:
        yield least
        least *= factor


def bandwidths(operation, size, seconds, ranks):
    """The algorithm's and the bus's, in GB/s. The second leaves out what stays on a rank."""
    algorithm = size / seconds / 1e9
    trips = 2 if operation == "all_reduce" else 1
    return algorithm, algorithm * trips * (ranks - 1) / ranks


def header():
    names = ["size", "count", "type", "redop", "root", *["time", "algbw", "busbw", "#wrong"] * 2]
    units = ["(B)", "(elements)", "", "", "", *["(us)", "(GB/s)", "(GB/s)", ""] * 2]
    lines = [f"{'out-of-place':>75}{'in-place':>31}", _ROW.format(*names), _ROW.format(*units)]
    return "\n".join("#" + line[1:].rstrip() for line in lines)


def row(operation, size, ranks, runs):
    """`runs` has the seconds and the number of wrong values for each half of the table."""
    count = size // FLOAT_BYTES
    reduces = operation == "all_reduce"
    cells = [size, count if reduces else count // ranks, "float", "sum" if reduces else "none", -1]
    for seconds, wrong in runs:
        micros = seconds * 1e6
        cells.append(f"{micros:.{0 if micros >= 10000 else 1 if micros >= 100 else 2}f}")
        cells += [f"{rate:.2f}" for rate in bandwidths(operation, size, seconds, ranks)]
        cells.append(wrong)
    return _ROW.format(*cells)


def is_slow(average, floor):
    return floor is not None and average < floor * LEAST_SHARE


def footer(wrong, average, floor):
    speed = "" if floor is None else "FAILED" if is_slow(average, floor) else "OK"
    return (
        f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}\n"
        f"# Avg bus bandwidth    : {average:g} {speed}\n#"
    )
