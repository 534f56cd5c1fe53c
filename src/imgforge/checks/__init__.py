"""Pure functions from an inventory and an expectation to findings."""

from imgforge.checks.binding import basis
from imgforge.checks.catalogue import all_checks, probe_request
from imgforge.checks.judging import judge

__all__ = ["all_checks", "basis", "judge", "probe_request"]
