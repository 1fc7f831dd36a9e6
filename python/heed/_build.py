"""Building a variant with CMake and Ninja, and remembering the result."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from heed import _checkout
from heed._kernel import Kernel, load

_PROJECT = Path(__file__).resolve().parent / "project"
_LIBRARY = "libvariant.so"
_SETTINGS = ("CXX", "CXXFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH", "Kokkos_ROOT", "heed_ROOT")


class BuildError(RuntimeError):
    """A variant does not build. The message holds the compiler's, or CMake's."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _contents(files: Iterable[str]) -> dict[str, str]:
    return {file: _digest(Path(file).read_bytes()) for file in files}


def _cache() -> Path:
    if chosen := os.environ.get("HEED_CACHE_DIR"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "heed"


def _remembered(record: Path) -> Path | None:
    """The library of a record, if it and every file that went into it are as they were."""
    try:
        library, files = json.loads(record.read_text())
        return Path(library) if _contents(files) == files else None
    except (OSError, ValueError):
        return None


def _run(source: Path, *command: str | Path) -> str:
    environment = dict(os.environ)
    if kokkos := _checkout.private_kokkos():
        prefixes = (environment.get("CMAKE_PREFIX_PATH"), str(kokkos))
        environment["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, prefixes))
    if shutil.which(command[0]) is None:
        raise BuildError(f"heed.build needs {command[0]} on the PATH; scripts/setup installs it")
    done = subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    output = os.fsdecode(done.stdout)
    if done.returncode != 0:
        # Without progress lines, and the command line that Ninja repeats.
        message = re.sub(
            r"(?m)^(FAILED: .*\n.*|ninja: (Entering|build).*|\[\d+/.*|-- .*)\n", "", output
        )
        raise BuildError(f"{source} does not build:\n{message}")
    return output


def _compile(source: Path, tree: Path, checkout: Path | None, arguments: list[str]) -> list[Path]:
    """Builds the library in `tree`, and returns the files from outside it that were read."""
    _run(source, "ninja", "--version")
    options = (f"-DHEED_CHECKOUT={checkout or ''}", f"-DKERNEL_ARGUMENTS={';'.join(arguments)}")
    _run(source, "cmake", "-S", _PROJECT, "-B", tree, "-G", "Ninja", *options)
    # Time stamps miss a file that was replaced by an older one.
    shutil.rmtree(tree / "CMakeFiles/variant.dir", ignore_errors=True)
    _run(source, "cmake", "--build", tree)
    listing = _run(source, "ninja", "-C", tree, "-t", "deps")
    listing += _run(source, "ninja", "-C", tree, "-t", "query", _LIBRARY, "build.ninja")
    files = {tree / name for name in re.findall(r"(?m)^    (?:\|+ )?(.+)$", listing)}
    return sorted(file for file in files if file.is_file() and tree not in file.resolve().parents)


def _keep(path: Path, data: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(data)
    partial.replace(path)


def _type_name(dtype: object) -> str:
    if dtype is float:
        return "float64"
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def build(
    source: str | os.PathLike[str],
    *,
    types: Iterable[object] = ("float32",),
    head_dims: Iterable[int] = (),
    backward: bool = False,
) -> Kernel:
    """Builds a file that defines a heed::Variant, unless it is cached, and loads it.

    `types` are names, or the dtypes of NumPy or PyTorch. With no `head_dims` it takes any.
    With `backward` it has a backward pass, and works under autograd.
    """
    file = Path(source).resolve(strict=True)
    if re.search(r'[;"\\|$\n]', str(file)):
        raise BuildError(f'{file}: CMake cannot build a path that holds ; " \\ | or $')
    names = sorted(map(_type_name, [types] if isinstance(types, str) else types))
    widths = sorted(map(str, head_dims))
    arguments = ["SOURCE", str(file), "TYPES", *names, *(["HEAD_DIMS", *widths] if widths else [])]
    arguments += ["BACKWARD"] if backward else []

    settings = {name: os.environ.get(name) for name in _SETTINGS}
    checkout = None if settings["heed_ROOT"] else _checkout.checkout()
    folder = _cache() / _digest(repr((_PROJECT, checkout, settings)).encode())
    record = folder / f"{_digest(repr(arguments).encode())}.json"
    if library := _remembered(record):
        return load(library)

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if library := _remembered(record):
            return load(library)
        print(f"heed: building {file}", file=sys.stderr)
        start = time.time_ns()
        inputs = _compile(file, folder / "build", checkout, arguments)
        binary = (folder / "build" / _LIBRARY).read_bytes()
        library = folder / f"{_digest(binary)}.so"
        _keep(library, binary)
        files = _contents(map(str, [*inputs, library]))
        # If a file changed meanwhile, it is not known which version was compiled.
        if all(path.stat().st_ctime_ns < start for path in inputs):
            _keep(record, json.dumps([str(library), files]).encode())
    return load(library)
