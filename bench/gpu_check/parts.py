"""The parts of a run: what each one executes, and what its output means."""

import json
import re
import signal
import sys
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import asdict
from pathlib import Path
from typing import Any

from peers.workloads import Workload

from . import targets

EVENT = "gpu-check event: "
"""Starts a line of JSON from a worker."""

COMPILERS = ("flex", "fa4")
"""The peers whose first call may take a minute."""

KEPT_LINES = 40
KEPT_FAILURES = 50
LINE_LENGTH = 400
SANITIZER_FOUND_ERRORS = 86

Record = dict[str, Any]


class Part(ABC):
    """Something that runs in a process of its own. `record` is its entry in the results."""

    is_timed = False
    """Whether it pauses once it is ready, to be given the card alone."""
    is_sanitized = False

    def __init__(self, kind: str, name: str, **fields: Any) -> None:
        self.record: Record = {"kind": kind, "name": name, "status": "not run", **fields}
        self.step: str | None = None
        """What it is doing now, if that should be over within seconds."""
        self.paused = False
        self._last_lines: deque[str] = deque(maxlen=KEPT_LINES)

    def __str__(self) -> str:
        return f"{self.record['kind']}/{self.record['name']}"

    @abstractmethod
    def command(self, deadline: float) -> list[str]:
        """Return what to execute. It must end or pause by `deadline`, on the monotonic clock."""

    def read(self, line: str) -> None:
        """Take in a line of its output."""
        if line.strip():
            self._last_lines.append(line[:LINE_LENGTH])

    @abstractmethod
    def verdict(self, status: int) -> tuple[str, str] | None:
        """Return a status and its reason, or None if the process did not end as it should."""

    def ended(self, status: int) -> None:
        """Conclude from the exit status."""
        how = f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))
        self.conclude(*(self.verdict(status) or ("crashed", how)))

    def conclude(self, status: str, reason: str) -> None:
        """Record how it ended, with the last of its output unless all is well."""
        self.record["status"] = status
        if status != "passed":
            self.record["reason"] = f"{reason}, in {self.step}" if self.step else reason
            self.record["output"] = list(self._last_lines)
        self.step, self.paused = None, False

    def retry(self) -> bool:
        """Prepare to run again, and return whether that would yield more."""
        return False


class Tests(Part):
    """Some tests of a GoogleTest program."""

    _PLAN = re.compile(r"\[==========\] Running (\d+) tests? from")
    _START = re.compile(r"\[ RUN      \] (\S+)")
    _END = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] \S.* \(\d+ ms\)$")
    _SUMMARY = re.compile(r"\[==========\] \d+ tests? from .* ran\.")

    def __init__(self, name: str, program: Path, tests: str, kind: str = "test") -> None:
        super().__init__(kind, name, planned=0, passed=0, skipped=0, failed=0)
        self._command = [str(program), f"--gtest_filter={tests}", "--gtest_color=no"]
        self._test = ""
        self._test_lines: list[str] = []
        self._reached_the_end = False

    def command(self, deadline: float) -> list[str]:
        return self._command

    def read(self, line: str) -> None:
        super().read(line)
        if plan := self._PLAN.search(line):
            self.record["planned"] = int(plan[1])
        elif start := self._START.search(line):
            self._test, self._test_lines = start[1], []
            self.step = self._test
        elif end := self._END.search(line):
            self.record[end[1].lower().replace("ok", "passed")] += 1
            if end[1] == "FAILED" and self.record["failed"] <= KEPT_FAILURES:
                self.record.setdefault("failures", {})[self._test] = self._test_lines
            self._test_lines, self.step = [], None
        elif self._SUMMARY.search(line):
            self._reached_the_end = True
        elif len(self._test_lines) < KEPT_LINES:
            self._test_lines.append(line[:LINE_LENGTH])

    def verdict(self, status: int) -> tuple[str, str] | None:
        if not self._reached_the_end:
            return None
        if self.record["failed"]:
            first = next(iter(self.record["failures"]))
            return "failed", f"{self.record['failed']} of its tests, first {first}"
        if status != 0:
            return None
        if self.record["passed"]:
            return "passed", ""
        if self.record["skipped"]:
            return "skipped", "every test skipped itself"
        return "failed", "its filter matches no test"


class SanitizedTests(Tests):
    """The same, under a tool of compute-sanitizer."""

    is_sanitized = True

    def __init__(self, name: str, program: Path, tests: str, sanitizer: str, tool: str) -> None:
        super().__init__(name, program, tests, kind=tool)
        self.record["sanitizer"] = []
        # With no limit on the launch, as a large program starts slowly on a busy machine.
        self._command[:0] = [
            *(sanitizer, "--tool", tool, "--launch-timeout", "0"),
            *("--error-exitcode", str(SANITIZER_FOUND_ERRORS)),
        ]

    def read(self, line: str) -> None:
        super().read(line)
        self.step = None  # one test may take a tool as long as the whole part has
        if line.startswith("========= ") and len(self.record["sanitizer"]) < 3 * KEPT_LINES:
            self.record["sanitizer"].append(line.removeprefix("========= ")[:LINE_LENGTH])

    def verdict(self, status: int) -> tuple[str, str] | None:
        if status != SANITIZER_FOUND_ERRORS:
            return super().verdict(status)
        findings = (line for line in self.record["sanitizer"] if line != "COMPUTE-SANITIZER")
        return "failed", next(findings, "the tool found errors")


def _event_in(line: str) -> Record | None:
    """Return None for any other line, and for an event that a kill has cut short."""
    try:
        return json.loads(line.removeprefix(EVENT)) if line.startswith(EVENT) else None
    except ValueError:
        return None


class Timing(Part):
    """A workload. Its worker checks each call of each contestant, and then times them all."""

    is_timed = True

    def __init__(self, name: str, workload: Workload, job: Record, machine: Record) -> None:
        """`job` is what the worker is told. It fills in `machine`, which all workloads share."""
        shape = {
            key: value for key, value in asdict(workload).items() if key != "targets" and value
        }
        super().__init__(
            "workload", name, shape=shape, calls=[], targets=targets.judge(workload, [])
        )
        self._workload, self._job, self._machine = workload, job, machine
        self._calls: dict[tuple[str, ...], Record] = {}
        self._fatal: list[tuple[str, ...]] = []
        self._is_done = False

    def command(self, deadline: float) -> list[str]:
        job = self._job | {"deadline": deadline, "fatal": self._fatal}
        return [sys.executable, "-P", "-m", f"{__package__}.worker", json.dumps(job)]

    def read(self, line: str) -> None:
        if (event := _event_in(line)) is None:
            super().read(line)
            return
        self._machine.update(event.get("machine", {}))
        self._is_done |= event.get("pause") == "done"
        self.paused = "pause" in event
        if call := event.get("call"):
            key = (call["contestant"], call["way"], call["pass"])
            self._calls.setdefault(key, {}).update(call)
            is_quick = call.get("status") == "running" and call["contestant"] not in COMPILERS
            self.step = " ".join(key) if is_quick else None
            self.record["calls"] = list(self._calls.values())
            self.record["targets"] = targets.judge(self._workload, self.record["calls"])

    def verdict(self, status: int) -> tuple[str, str] | None:
        if status != 0 or not self._is_done:
            return None
        faults = [
            f"{call['way']} {call['pass']}: {call['status']}, {call['reason']}"
            for call in self._calls.values()
            if call["contestant"] == "heed" and call["status"] != "passed"
        ]
        return ("failed", "; ".join(faults)) if faults else ("passed", "")

    def conclude(self, status: str, reason: str) -> None:
        for call in self._calls.values():
            if call["status"] == "running":
                call.update(status=status, reason=reason, output=list(self._last_lines))
        if self._is_done and status != "failed":
            reason += ", at its exit"
        super().conclude(status, reason)

    def retry(self) -> bool:
        """A call that took the process with it is left out, so that the others are still timed."""
        fatal = [key for key, call in self._calls.items() if "output" in call]
        if len(fatal) == len(self._fatal):
            return False
        self._fatal = fatal
        self._last_lines.clear()
        return True
