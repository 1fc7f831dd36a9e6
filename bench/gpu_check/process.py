"""A child process whose output is read without ever waiting for it."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

PIPE_BYTES = 2**20  # the most that Linux lets a pipe hold by default


class Process:
    """A command in a process group of its own, with its two output streams joined."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command,
            env=environment,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            bufsize=0,
            process_group=0,
        )
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout
        os.set_blocking(self._output.fileno(), False)
        self._partial = b""

    def poll(self) -> tuple[list[str], int | None]:
        """Return the lines written since the last call, and the exit status if it has ended."""
        status = self._child.poll()
        *lines, self._partial = (self._partial + (self._output.read(PIPE_BYTES) or b"")).split(
            b"\n"
        )
        if self._partial and (status is not None or len(self._partial) > PIPE_BYTES):
            lines.append(self._partial)
            self._partial = b""
        return [line.decode(errors="replace") for line in lines], status

    def send(self, line: str) -> None:
        """Write a line to its input. If it has died, `poll` will say so."""
        with contextlib.suppress(BrokenPipeError):
            self._input.write(f"{line}\n".encode())

    def kill(self) -> None:
        """Kill it and whatever it started. One that is stuck in the GPU's driver may live on."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        """Kill what is left of it, and release its pipes."""
        self.kill()
        self._input.close()
        self._output.close()
