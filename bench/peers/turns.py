"""Gives contestants their turns."""

import math
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

ROUNDS = 5

Name = TypeVar("Name")
Turn = Callable[[], float]
"""Makes several calls, and returns a time in milliseconds."""


def take_turns(turns: Mapping[Name, Turn], seconds: float = math.inf) -> dict[Name, list[float]]:
    """Return each one's time in each round. Turns alternate, so that drift affects all alike.

    No round but the first begins after `seconds`.
    """
    deadline = time.monotonic() + seconds
    times: dict[Name, list[float]] = {name: [] for name in turns}
    for _ in range(ROUNDS):
        for name, turn in turns.items():
            times[name].append(turn())
        if time.monotonic() > deadline:
            break
    return times
