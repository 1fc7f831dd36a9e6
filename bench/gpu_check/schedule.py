"""Runs the parts within their time limits.

First they share the card, several at a time: tests run, and workloads compile and check their
calls, and then pause. Once nothing runs, each paused workload has the card alone to time its calls.
"""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from .parts import Part
from .process import Process

POLL_SECONDS = 0.05
KILL_SECONDS = 5
"""How long a killed process gets to release the card."""
TURN_SECONDS = 3.5
"""What is set aside for timing each workload."""
LEAST_SHARED = 0.6
"""The share of a short run that is not set aside so."""
LONGEST_TURN = 20
"""After these seconds, a workload that has the card alone counts as hung."""


@dataclass(frozen=True)
class Limits:
    """Seconds for the whole run, a part, and one test or call; and the jobs that run at once."""

    whole: float
    part: float
    step: float
    jobs: int


class Running:
    """A part, its process and its deadlines."""

    def __init__(self, part: Part, process: Process, deadline: float, step_seconds: float) -> None:
        self.part, self.process, self.has_ended = part, process, False
        self._deadline, self._step_seconds = deadline, step_seconds
        self._resumed = self._step_began = self._polled = time.monotonic()
        self._why_killed = ""

    @property
    def is_busy(self) -> bool:
        """Whether it may be using the card."""
        return not self.has_ended and (bool(self._why_killed) or not self.part.paused)

    def resume(self, seconds: float, message: str = "") -> None:
        """Let a paused part go on for at most `seconds`."""
        self._resumed = self._polled = time.monotonic()
        self.part.paused, self._deadline = False, self._resumed + seconds
        self.process.send(message)

    def poll(self) -> bool:
        """Take in its output, and enforce its limits. Return whether there is anything new."""
        now, record = time.monotonic(), self.part.record
        if self.is_busy:
            record["seconds"] = round(record.get("seconds", 0) + now - self._polled, 2)
        self._polled = now
        lines, status = self.process.poll()
        for line in lines:
            step = self.part.step
            self.part.read(line)
            if self.part.step != step:
                self._step_began = now

        if self._why_killed:
            if status is not None or now > self._deadline:
                survives = ", and outlived its kill, so later times may be off" * (status is None)
                self.part.conclude("timed out", self._why_killed + survives)
                self.has_ended = True
        elif status is not None:
            self.part.ended(status)
            self.has_ended = True
        elif self.part.step and now > self._step_began + self._step_seconds:
            self.kill(f"no progress for {self._step_seconds:g} s")
        elif self.is_busy and now > self._deadline:
            self.kill(f"stopped after {now - self._resumed:.0f} s")
        return bool(lines) or self.has_ended

    def kill(self, why: str) -> None:
        """End it for lack of time. It counts as busy until it is gone."""
        self.process.kill()
        self._why_killed, self._deadline = why, time.monotonic() + KILL_SECONDS


class Schedule:
    """One run. `room` says how many workloads fit on the card, and `save` writes the results."""

    def __init__(
        self,
        parts: Iterable[Part],
        limits: Limits,
        environment: Mapping[str, str],
        room: Callable[[], int],
        save: Callable[[], None],
    ) -> None:
        self._queue = deque(parts)
        self._limits, self._environment, self._room, self._save = limits, environment, room, save
        self._alive: list[Running] = []
        self._began = time.monotonic()
        self._end = self._began + limits.whole

    def run(self) -> None:
        """Run the parts that there is time for. Nothing is left running, whatever happens."""
        try:
            while self._queue and time.monotonic() < (cutoff := self._cutoff()):
                self._share_the_card(cutoff)
                self._time_workloads()
        finally:
            for running in self._alive:
                running.process.close()
                running.part.conclude("stopped", "the run was interrupted")
            for part in self._queue:
                part.record.setdefault("reason", "the run ended first")
            self._save()

    def _cutoff(self) -> float:
        """Return when the sharing must end, to leave the workloads their turns."""
        for_turns = TURN_SECONDS * sum(part.is_timed for part in self._queue)
        return self._end - min(for_turns, (1 - LEAST_SHARED) * self._limits.whole)

    def _share_the_card(self, cutoff: float) -> None:
        while True:
            for part in list(self._queue):
                if time.monotonic() < cutoff and self._may_start(part, cutoff):
                    self._queue.remove(part)
                    self._start(part, min(time.monotonic() + self._limits.part, cutoff))
            if not any(running.is_busy for running in self._alive):
                return
            self._poll()

    def _may_start(self, part: Part, cutoff: float) -> bool:
        """Tests and workloads each have their own jobs, so neither can keep the other waiting."""
        alike = [running for running in self._alive if running.part.is_timed == part.is_timed]
        if sum(running.is_busy for running in alike) >= self._limits.jobs:
            return False
        if part.is_timed:
            return len(alike) < self._room()
        # A sanitizer's long kernels would slow each of the many short ones of the plain tests.
        if part.is_sanitized and time.monotonic() < (self._began + cutoff) / 2:
            return all(running.part.is_sanitized for running in alike)
        return True

    def _start(self, part: Part, deadline: float) -> None:
        try:
            process = Process(part.command(deadline), self._environment)
        except OSError as error:
            part.conclude("not run", f"{error.filename}: {error.strerror}")
            return
        for stale in ("reason", "output"):
            part.record.pop(stale, None)
        part.record["status"] = "running"
        self._alive.append(Running(part, process, deadline, self._limits.step))

    def _time_workloads(self) -> None:
        waiting = deque(self._alive)
        while waiting and (left := self._end - time.monotonic()) > 0:
            share = min(left / len(waiting), TURN_SECONDS)
            if not (running := waiting.popleft()).has_ended:
                running.resume(min(LONGEST_TURN, self._limits.step, left), str(share))
                self._wait()
        # They exit together, as leaving takes a while and would disturb the next one's timing.
        left = self._end + KILL_SECONDS - time.monotonic()
        for running in self._alive:
            if running in waiting:
                running.kill("the run ended before its turn")
            else:
                running.resume(min(self._limits.step, left))
        self._wait()

    def _wait(self) -> None:
        while any(running.is_busy for running in self._alive):
            self._poll()

    def _poll(self) -> None:
        time.sleep(POLL_SECONDS)
        news = [running.poll() for running in self._alive]
        for running in [running for running in self._alive if running.has_ended]:
            self._alive.remove(running)
            running.process.close()
            part, elapsed = running.part, time.monotonic() - self._began
            print(f"{elapsed:4.0f} s  {part}: {part.record['status']}", file=sys.stderr, flush=True)
            if part.retry():
                self._queue.appendleft(part)
        if any(news):
            self._save()
