#!/usr/bin/env python3
"""Orders hosts so that those under one leaf switch, and leaves under one spine, are together.

The topology is Slurm's topology.conf, what `scontrol show topology` prints, or a table with
lines of HOST LEAF [SPINE...]. Under a header row, the columns host, leaf, spine and core may be
anywhere. The list's first known host stays first, as the master. Unknown hosts are named, and go
last.
"""

import argparse
import sys
from pathlib import Path

# Where an image keeps the code that this shares with `imgforge cluster order`.
sys.path.insert(0, "/usr/local/lib/imgforge")

from imgforge.node.hostlist import InputError, parse_hosts, read
from imgforge.node.ordering import TIMEOUT, find_order


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("hosts", type=Path, metavar="HOST_LIST")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--topology", type=Path, metavar="FILE", help="by default, Slurm's topology.conf")
    source("--command", help="is given the hosts on standard input, and prints a topology")
    add("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="for it (%(default)s)")
    add("--names", type=Path, metavar="FILE", help="pairs addresses with names (/etc/hosts)")
    add("--output", type=Path, metavar="FILE", default=Path("hostfile.txt"))
    return parser.parse_args()


def main():
    given = parse_arguments()
    sys.stdout.reconfigure(errors="backslashreplace")  # a switch may be named in any script
    try:
        hosts = parse_hosts(read(given.hosts), str(given.hosts))
        result = find_order(hosts, given.topology, given.command, given.timeout, given.names)
        # In place: a file that is mounted into a container cannot be replaced.
        given.output.write_text(result.hostfile(), encoding="utf-8")
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(f"{given.output}: {error.strerror}\n  fix: change --output", file=sys.stderr)
        return 2
    print(result.listing())
    if result.unknown:
        print(result.warning(), file=sys.stderr)
    print(f"wrote {given.output}; the master is {result.hosts[0].name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
