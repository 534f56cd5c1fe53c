"""An engine's own time, which on another machine may differ from ours."""

from datetime import datetime, timezone


def seconds(stamp: str) -> float:
    """Docker writes UTC and Podman local time, both with more digits than Python reads."""
    moment = datetime.fromisoformat(stamp[:19] + ("" if stamp.endswith("Z") else stamp[-6:]))
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
