"""Building a variant, and remembering the result."""

import fcntl
import functools
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from heed import _checkout
from heed._files import contents, digest, write_whole
from heed._kernel import Kernel
from heed._tree import PROJECT, BuildError, BuildTree

__all__ = ["BuildError", "build"]

# What CMake and the compiler take from the environment.
_SETTINGS = (
    *("CXX", "CXXFLAGS", "LDFLAGS", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
    *("CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "Kokkos_ROOT", "heed_ROOT"),
)


def _cache() -> Path:
    if chosen := os.environ.get("HEED_CACHE_DIR"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "heed"


def _remembered(record: Path) -> Path | None:
    """The library of a record, if it and every file that went into it are as they were."""
    try:
        library, files = json.loads(record.read_text())
        return Path(library) if contents(files) == files else None
    except (OSError, ValueError):
        return None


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
    widths = sorted(head_dims)
    rebuild = functools.partial(build, str(file), types=names, head_dims=widths, backward=backward)
    arguments = ["SOURCE", str(file), "TYPES", *names]
    arguments += ["HEAD_DIMS", *map(str, widths)] if widths else []
    arguments += ["BACKWARD"] if backward else []

    settings = {name: os.environ.get(name) for name in _SETTINGS}
    checkout = None if settings["heed_ROOT"] else _checkout.checkout()
    folder = _cache() / digest(repr((PROJECT, checkout, settings)).encode())
    record = folder / f"{digest(repr(arguments).encode())}.json"
    if library := _remembered(record):
        return Kernel(library, rebuild)

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if library := _remembered(record):
            return Kernel(library, rebuild)
        print(f"heed: building {file}", file=sys.stderr)
        tree = BuildTree(folder / "build", lock.fileno(), file)
        binary, inputs = tree.build(checkout, arguments)
        library = folder / f"{digest(binary)}.so"
        if not library.exists() or library.read_bytes() != binary:
            write_whole(library, binary)
        kernel = Kernel(library, rebuild)  # only one that loads is remembered
        if inputs is not None:
            files = inputs | contents([str(library)])
            write_whole(record, json.dumps([str(library), files]).encode())
    return kernel
