"""The tables of a run, from its results."""

import re
from collections.abc import Iterator
from typing import Any

from peers.table import figure, table

Record = dict[str, Any]

GOOD = ("passed", "skipped")
NOTE_LENGTH = 160
MOST_NOTES = 25


def summary(results: Record) -> str:
    """Return the tables, what went wrong, and a line of totals."""
    parts, builds = results["parts"], results["build"]["builds"]
    tests = [part for part in parts if part["kind"] != "workload"]
    workloads = [part for part in parts if part["kind"] == "workload"]
    sections = [
        _heading(results),
        _tests(tests) if tests else "",
        _workloads(workloads, builds) if workloads else "",
        _notes("Faults", list(_faults(parts))),
        _notes("Left out of the comparison", list(_missing_rivals(workloads))),
        _totals(results),
    ]
    return "\n\n".join(filter(None, sections))


def _heading(results: Record) -> str:
    build, machine = results["build"], results["machine"]
    heading = f"Heed {build['commit']}, Kokkos {build['kokkos']}"
    if machine:
        heading += f", PyTorch {machine['torch']}, on {machine['device']}"
    if build["device"] == "cpu":
        heading += "\nA rehearsal on the CPU, with small shapes: the targets mean nothing here."
    return heading


def _tests(parts: list[Record]) -> str:
    counts = ("planned", "passed", "failed", "skipped")
    rows = [
        [
            _name(part),
            *(str(part[x]) for x in counts),
            figure(part.get("seconds"), 0),
            part["status"],
        ]
        for part in parts
    ]
    return table([["tests", *counts, "s", ""], *rows], (0, len(counts) + 2))


def _name(part: Record) -> str:
    return f"{part['kind']}/{part['name']}"


def _workloads(parts: list[Record], builds: list[str]) -> str:
    times = [f"{build} ms" for build in builds]
    rows = [["workload", "pass", *times, "TFLOP/s", "against", "ms", "got", "must", "aim", ""]]
    for part in parts:
        for row in part["targets"]:
            rows.append(
                [
                    part["name"],
                    row["pass"],
                    *(figure(row["heed_ms"].get(build), 3) for build in builds),
                    figure(row["tflops"], 0),
                    row["rival"] or row["against"],
                    figure(row["rival_ms"], 3),
                    figure(row["value"], 2),
                    f"{row['must']:g}",
                    f"{row['aim']:g}",
                    row["reached"] or ("no rival" if row["heed_ms"] else part["status"]),
                ]
            )
    return table(rows, (0, 1, len(builds) + 3, len(rows[0]) - 1))


def _faults(parts: list[Record]) -> Iterator[str]:
    for part in parts:
        if part["status"] not in GOOD:
            words = [_name(part), part["status"], part.get("reason", "unfinished")]
            yield ": ".join(words + (_last_words(part) if part["status"] == "crashed" else []))


def _last_words(part: Record) -> list[str]:
    """Return the first line of an exception's message, or else the last line of the output."""
    raised = [line for line in part["output"] if re.match(r"[\w.]*Error: ", line)]
    return (raised or part["output"])[-1:]


def _missing_rivals(workloads: list[Record]) -> Iterator[str]:
    """A target may look met because the fastest peer is missing, so say which are."""
    for part in workloads:
        for call in part["calls"]:
            if call["contestant"] != "heed" and call["status"] not in ("passed", "unsupported"):
                name = f"{part['name']}, {call['contestant']} ({call['way']}), {call['pass']}"
                yield f"{name}: {call['status']}: {call.get('reason', 'unfinished')}"


def _notes(title: str, notes: list[str]) -> str:
    lines = [f"  {' '.join(note.split())[:NOTE_LENGTH]}" for note in notes[:MOST_NOTES]]
    if len(notes) > MOST_NOTES:
        lines.append(f"  and {len(notes) - MOST_NOTES} more")
    return "\n".join([f"{title}:", *lines]) if notes else ""


def _totals(results: Record) -> str:
    parts = results["parts"]
    passed = sum(part["status"] == "passed" for part in parts)
    totals = f"{passed} of {len(parts)} parts passed in {results['seconds']:.0f} s."
    if reached := [row["reached"] for part in parts for row in part.get("targets", [])]:
        met = reached.count("must") + reached.count("aim")
        totals += f" Of {len(reached)} targets, {met} are met, {reached.count('aim')} at their aim."
    return totals
