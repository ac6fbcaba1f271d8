"""The error that users are meant to read, and the one limit on input."""

MAX_POINTS = 5_000_000


class PerceptionError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause."""


def check_point_count(count: int, what: str = "the cloud") -> None:
    """Refuse a cloud past the limit, before anything is allocated for it."""
    if count > MAX_POINTS:
        raise PerceptionError(f"{what} has {count:,} points; the limit is {MAX_POINTS:,}: split or thin it")
