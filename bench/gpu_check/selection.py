"""Chooses parts by the patterns of a command line."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def select(names: Sequence[str], patterns: Sequence[str]) -> set[str]:
    """Return the names that any pattern matches, or all if there is none.

    A name is KIND/NAME, and a pattern matches the whole or either half. One that matches nothing
    raises ValueError.
    """
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        found = {x for x in names if any(fnmatchcase(y, pattern) for y in (x, *x.split("/", 1)))}
        if not found:
            raise ValueError(f"'{pattern}' matches no part; they are {', '.join(names)}")
        chosen |= found
    return chosen
