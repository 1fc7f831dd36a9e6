"""Reads what heed-bench, a user's sweep and scripts/compare wrote."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SWEEP_NAME = re.compile(
    r"(?P<sweep>[^/:]+)(?P<choices>(?:/[^/:]+:[^/:]+)*)/(?P<before>[a-z0-9]+/B:\d+/H:\d+"
    r"(?:/Hkv:\d+)?(?:/Tq:\d+)?)/T:(?P<length>\d+)/(?P<after>D:\d+(?:/token_major)?)"
)
COUNTERS = (
    "best_ms",
    "GFLOP/s",
    "TFLOP/s",
    "GB/s",
    "percent_of_peak",
    "percent_skipped",
    "speed_up",
    "time_ratio",
)

Choices = tuple[tuple[str, str], ...]
"""A (slot, choice) for each slot."""

Comparison = dict[str, dict[str, float]]
"""Milliseconds by workload and library."""


class InputError(Exception):
    """A file is not what the report takes. The message says which, and why."""


@dataclass(frozen=True)
class Point:
    """A row of a sweep. `setting` is its type and shape, but for the length."""

    sweep: str
    choices: Choices
    setting: str
    length: int
    ms: float


@dataclass
class Machine:
    """The rows that one machine gave. Of a row that was repeated, the fastest counts."""

    rows: dict[str, dict[str, float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def points(self) -> list[Point]:
        """Return the rows that belong to a sweep."""
        return [
            Point(
                match["sweep"],
                tuple(re.findall(r"/([^/:]+):([^/:]+)", match["choices"])),
                f"{match['before']}/{match['after']}".replace("/", " "),
                int(match["length"]),
                counters["best_ms"],
            )
            for name, counters in self.rows.items()
            if (match := SWEEP_NAME.fullmatch(name))
        ]


@dataclass
class Results:
    """All the input. The keys of `comparisons` are a file and a type."""

    machines: dict[str, Machine] = field(default_factory=dict)
    comparisons: dict[tuple[str, str], Comparison] = field(default_factory=dict)


def _documents(text: str) -> Iterator[Any]:
    """Yield each JSON value of a text, which several runs may have appended to."""
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        document, end = decoder.raw_decode(text)
        yield document
        text = text[end:]


def _milliseconds(what: str, value: Any) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"{what} has a time of {value!r}, expected a number above 0")
    return float(value)


def _describe(context: dict[str, Any]) -> str:
    """Name a machine, so that the rows of two are never plotted as one's."""
    parts = [context.get("execution_space"), context.get("host_name")]
    if context.get("device") == "cpu":
        parts[1:1] = [f"{context['threads']} threads", context["instruction_set"]]
    return ", ".join(filter(None, parts))


def _add_benchmarks(results: Results, document: dict[str, Any]) -> None:
    machine = results.machines.setdefault(_describe(document["context"]), Machine())
    # The order of registration, which puts the first choice of each slot first.
    for run in sorted(document["benchmarks"], key=lambda run: run["family_index"]):
        name = run["run_name"].removesuffix("/manual_time")
        if run.get("error_occurred"):
            machine.failures[name] = run["error_message"]
        elif "best_ms" in run and run.get("aggregate_name", "median") == "median":
            best = _milliseconds(name, run["best_ms"])
            if name not in machine.rows or best < machine.rows[name]["best_ms"]:
                machine.rows[name] = {key: float(run[key]) for key in COUNTERS if key in run}


def _add_comparison(results: Results, source: str, document: list[Any]) -> None:
    for entry in document:
        name, times = entry["workload"], entry["ms"]
        if "heed" not in times:
            raise ValueError(f"{name} has no time for heed")
        # A file from the first release names no type.
        type_name = str(entry["type"]) if "type" in entry else "float"
        workloads = results.comparisons.setdefault((source, type_name), {})
        best = workloads.setdefault(name, {})
        for library, ms in times.items():
            best[library] = min(_milliseconds(name, ms), best.get(library, math.inf))


def read(paths: list[Path]) -> Results:
    """Read files of either kind, or raise InputError."""
    results = Results()
    expected = "expected the JSON of Google Benchmark or of scripts/compare --json"
    for path in paths:
        try:
            documents = list(_documents(path.read_text(encoding="utf-8")))
            if not any(documents):
                raise ValueError(f"it is empty; {expected}")
            for document in filter(None, documents):
                if isinstance(document, list):
                    _add_comparison(results, str(path), document)
                else:
                    _add_benchmarks(results, document)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path}: not JSON, or cut short ({error})") from error
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{path}: {expected} ({error!r})") from error
    results.machines = {
        name: found for name, found in results.machines.items() if found.rows or found.failures
    }
    if not results.machines and not results.comparisons:
        raise InputError("the files hold no row of Heed's")
    return results
