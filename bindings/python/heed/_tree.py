"""The folder in which CMake and Ninja build Heed's library once, and each variant against it."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from heed import _checkout
from heed._files import Digests, contents, write_whole

PROJECT = Path(__file__).resolve().parent / "project"
_LIBRARY = "libvariant.so"


class BuildError(RuntimeError):
    """A variant does not build. The message holds the compiler's, or CMake's."""


def prerequisites(depfile: str) -> list[str]:
    """The files in a compiler's Makefile rule. Ninja 1.11 would split their names at & and '."""
    rule = depfile.replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\[ \t]|[^ \t])+", re.split(r":(?:\s|$)", rule, maxsplit=1)[-1])
    return [re.sub(r"\\([ \t#:])|\$(\$)", r"\1\2", word) for word in words]


class BuildTree:
    """The caller holds `lock`. Every tool run here inherits it, as a tool may outlive Python."""

    def __init__(self, folder: Path, lock: int, source: Path) -> None:
        self._folder, self._lock, self._source = folder, lock, source
        self._variant = folder / "CMakeFiles/variant.dir"
        # What went into the objects of Heed's library. It is absent while a build runs.
        self._stamp = folder / "finished.json"
        self._start = time.time_ns()

    def build(self, checkout: Path | None, arguments: list[str]) -> tuple[bytes, Digests | None]:
        """The variant's library, and the files that went into it, or None if those are unknown."""
        for tool in ("ninja", "cmake"):
            if shutil.which(tool) is None:
                raise BuildError(f"heed.build needs {tool} on the PATH; scripts/setup installs it")
        self._discard_what_is_stale()
        done = self._run(
            *("cmake", "-S", PROJECT, "-B", self._folder, "-G", "Ninja"),
            f"-DHEED_CHECKOUT={checkout or ''}",
            f"-DKERNEL_ARGUMENTS={';'.join(arguments)}",
        )
        if done.returncode == 0:
            jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL")
            done = self._ninja("-d", "keepdepfile", *(["-j", jobs] if jobs else []))
        # After an ordinary failure the tree is sound, if it has ever been configured.
        if done.returncode in (0, 1) and (self._folder / "build.ninja").exists():
            shared = self._inputs(self._folder / "heed")
            if shared is not None:
                write_whole(self._stamp, json.dumps(shared).encode())
        self._expect_success(done)

        listing = self._expect_success(self._ninja("-t", "query", _LIBRARY, "build.ninja"))
        linked_and_configured = re.findall(r"(?m)^    (?:\|+ )?(.+)$", listing)
        inputs = self._inputs(self._folder, linked_and_configured)
        return (self._folder / _LIBRARY).read_bytes(), inputs

    def _discard_what_is_stale(self) -> None:
        """Ninja goes by time stamps, which miss a file that is half written or was replaced by an
        older one."""
        try:
            shared = json.loads(self._stamp.read_text())
            is_sound = contents(shared) == shared
        except (OSError, ValueError):
            is_sound = False
        self._stamp.unlink(missing_ok=True)
        stale = self._variant if is_sound else self._folder
        if stale.exists():
            shutil.rmtree(stale)
        (self._folder / _LIBRARY).unlink(missing_ok=True)

    def _inputs(self, objects: Path, others: Iterable[str] = ()) -> Digests | None:
        """What the compiler read for the objects in a folder, and `others`, if outside the tree.

        None if a file is not found, as when its name was misread, or has changed during the build.
        """
        try:
            names = set(others)
            for made in objects.rglob("*.o"):
                names.update(prerequisites(os.fsdecode(made.with_suffix(".o.d").read_bytes())))
            paths = [self._folder / name for name in sorted(names)]
            outside = [path for path in paths if not path.resolve().is_relative_to(self._folder)]
            digests = contents(map(str, outside))
            changed = any(path.stat().st_ctime_ns >= self._start for path in outside)
        except OSError:
            return None
        return None if changed else digests

    def _ninja(self, *options: str) -> subprocess.CompletedProcess[bytes]:
        return self._run("ninja", "-C", self._folder, *options)

    def _run(self, *command: str | Path) -> subprocess.CompletedProcess[bytes]:
        environment = dict(os.environ)
        if kokkos := _checkout.kokkos():
            prefixes = (environment.get("CMAKE_PREFIX_PATH"), str(kokkos))
            environment["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, prefixes))
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[self._lock],
        )

    def _expect_success(self, done: subprocess.CompletedProcess[bytes]) -> str:
        output = os.fsdecode(done.stdout)
        if done.returncode == 0:
            return output
        # Without progress lines, and the command line that Ninja repeats.
        message = re.sub(
            r"(?m)^(FAILED: .*\n.*|ninja: (Entering|build).*|\[\d+/.*|-- .*)\n", "", output
        )
        if done.returncode < 0:
            message += f"{done.args[0]} was ended by signal {-done.returncode}"
        raise BuildError(f"{self._source} does not build:\n{message}")
