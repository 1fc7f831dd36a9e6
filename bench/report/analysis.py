"""What the rows of one sweep, in one setting, say about its stages."""

from dataclasses import dataclass
from statistics import median

from .results import Choices, Point


@dataclass(frozen=True)
class Cost:
    """A choice's times over those of its slot's first, in each pair of rows that differ only so."""

    slot: str
    choice: str
    first: str
    ratios: list[float]

    @property
    def usual(self) -> float:
        """The median ratio."""
        return median(self.ratios)


def grouped(points: list[Point]) -> dict[tuple[str, str], list[Point]]:
    """Return the points by sweep and setting."""
    groups: dict[tuple[str, str], list[Point]] = {}
    for point in points:
        groups.setdefault((point.sweep, point.setting), []).append(point)
    return groups


def alternatives(points: list[Point]) -> dict[str, list[str]]:
    """Return the choices of each slot, in the order in which they ran."""
    slots: dict[str, dict[str, None]] = {}
    for point in points:
        for slot, choice in point.choices:
            slots.setdefault(slot, {})[choice] = None
    return {slot: list(choices) for slot, choices in slots.items()}


def costs(points: list[Point]) -> list[Cost]:
    """Return the cost of each choice that has a row to be held against. All have one length."""
    times = {point.choices: point.ms for point in points}
    found = []
    for slot, (first, *others) in alternatives(points).items():
        for choice in others:
            ratios = []
            for choices, ms in times.items():
                base = tuple((s, first if s == slot else c) for s, c in choices)
                if (slot, choice) in choices and base in times:
                    ratios.append(ms / times[base])
            if ratios:
                found.append(Cost(slot, choice, first, ratios))
    return found


def curves(points: list[Point]) -> dict[Choices, list[tuple[int, float]]]:
    """Return (length, ms) for each combination that ran at several lengths."""
    lines: dict[Choices, list[tuple[int, float]]] = {}
    for point in points:
        lines.setdefault(point.choices, []).append((point.length, point.ms))
    return {choices: sorted(line) for choices, line in lines.items() if len(line) > 1}
