"""Compiles the programs and kernels, and gathers them into the folder that goes to the card.

scripts/gpu-check configures the builds, and calls this.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from peers.workloads import GPU_WORKLOADS

from .selection import select

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 50_000_000

# A newer C or C++ library serves an older program, but ours could be too old for PyTorch. The
# driver's and ROCm's libraries must match the card.
ON_THE_CARDS_MACHINE = re.compile(
    r"(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cuda|amdhip64))\.so"
)

LAUNCHER = """\
#!/usr/bin/env python3
import sys
from pathlib import Path

folder = Path(__file__).resolve().parent
sys.path[0] = str(folder / "python")
if sys.version_info < (3, 11):
    sys.exit("gpu-check: this needs Python 3.11 or later")

from gpu_check.driver import main

sys.exit(main(folder))
"""


class BuildError(Exception):
    """The folder cannot be made. The message says why."""


def toolchain(build: Path) -> dict[str, str]:
    """Return what bench/kernels/CMakeLists.txt noted about a build."""
    lines = (build / "bench/kernels/toolchain.txt").read_text(encoding="utf-8").splitlines()
    return dict(line.split("=", 1) for line in lines)


def plan(patterns: list[str]) -> dict[str, Any]:
    """Return the tests and workloads that the patterns choose."""
    tests = tomllib.loads((ROOT / "tests/device_parts.toml").read_text(encoding="utf-8"))["part"]
    names = [f"test/{test['name']}" for test in tests] + [f"workload/{x}" for x in GPU_WORKLOADS]
    try:
        chosen = select(names, patterns)
    except ValueError as error:
        raise BuildError(error) from None
    return {
        "tests": [test for test in tests if f"test/{test['name']}" in chosen],
        "workloads": {
            name: workload.library
            for name, workload in GPU_WORKLOADS.items()
            if f"workload/{name}" in chosen
        },
    }


def linked_libraries(binary: Path) -> dict[str, Path | None]:
    """Return every library that loading `binary` needs, with None for one that is not found."""
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\s*(\S+) => (?:not found|(.*) \(0x\w+\))$", listing, re.MULTILINE)
    return {name: Path(path) if path else None for name, path in found}


def libraries_to_carry(binaries: Iterable[Path]) -> dict[str, Path]:
    """Return the libraries of the binaries that the card's machine cannot be expected to have."""
    needed = {name: path for x in binaries for name, path in linked_libraries(x).items()}
    theirs = {name for name in needed if ON_THE_CARDS_MACHINE.match(name)}
    theirs |= {x for name in theirs if (path := needed[name]) for x in linked_libraries(path)}
    if missing := [name for name, path in needed.items() if not path and name not in theirs]:
        raise BuildError(f"the loader does not find {', '.join(missing)}; set LD_LIBRARY_PATH")
    return {name: path for name, path in needed.items() if path and name not in theirs}


def copy_driver(folder: Path) -> None:
    """Put the launcher and the Python packages into `folder`."""
    for package in ("bench/gpu_check", "bench/peers", "bindings/python/heed"):
        target = folder / "python" / Path(package).name
        shutil.copytree(ROOT / package, target, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "gpu-check").write_text(LAUNCHER, encoding="utf-8")
    (folder / "gpu-check").chmod(0o755)


def pack(folder: Path, archive: Path) -> None:
    """Write an archive of `folder`, or raise BuildError if it is too large."""
    # A file's two builds are much alike, so they lie together, within reach of xz's dictionary.
    files = sorted((x for x in folder.rglob("*") if x.is_file()), key=lambda x: (x.name, x))
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        for file in files:
            packed.add(file, file.relative_to(folder.parent))
    if (size := archive.stat().st_size) >= MOST_BYTES:
        largest = sorted(((x.stat().st_size, x.relative_to(folder)) for x in files), reverse=True)
        listed = ", ".join(f"{name} ({n / 1e6:.0f} MB)" for n, name in largest[:4])
        raise BuildError(
            f"it packs to {size / 1e6:.1f} MB, expected under {MOST_BYTES / 1e6:g}. Name fewer "
            f"parts. The largest files: {listed}"
        )


def commit() -> str:
    """Name the sources."""
    command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unknown"


def build(folder: Path, builds: list[Path], patterns: list[str], jobs: str) -> None:
    """Make `folder` and its archive, or nothing. A second build is the one for sm_90a."""
    archive = folder.with_name(f"{folder.name}.tar.xz")
    # An earlier folder may hold the results of a run.
    if archive.exists() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
        raise BuildError(f"{archive if archive.exists() else folder} exists; remove it first")
    contents, tools = plan(patterns), toolchain(builds[0])
    strip, devices = tools.pop("strip"), tools.pop("devices").lower().split(";")
    device = next((name for name in ("cuda", "hip") if name in devices), "cpu")
    names = ["mma.sync", "wgmma"] if len(builds) > 1 else [device]
    manifest = {"commit": commit(), "device": device, "builds": names, **tools, **contents}

    # The tests of the build for sm_90a run on mma.sync too, so only that one's are needed.
    programs = {test["program"] for test in contents["tests"]}
    workloads = [GPU_WORKLOADS[name] for name in contents["workloads"]]
    # A selection of keys is timed against the kernel that takes them all.
    kernels = sorted({x.library for each in workloads for x in (each, each.on_all_keys())})
    binaries = {Path("tests", program): builds[-1] / program for program in programs} | {
        Path("kernels", name, kernel): source / "bench/kernels" / kernel
        for name, source in zip(names, builds, strict=True)
        for kernel in kernels
    }

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        staged, staged_archive = Path(scratch, folder.name), Path(scratch, archive.name)
        for source in builds:
            targets = [Path(kernel).stem.removeprefix("lib") for kernel in kernels]
            if programs and source == builds[-1]:
                targets.append("heed_device_tests")
            if targets:
                command = ["cmake", "--build", str(source), "--parallel", jobs, "--target"]
                subprocess.run([*command, *targets], stdout=sys.stderr, check=True)
        for place, binary in binaries.items():
            (staged / place).parent.mkdir(parents=True, exist_ok=True)
            subprocess.run([strip, "-o", staged / place, binary], check=True)
        (staged / "lib").mkdir()
        for name, path in libraries_to_carry(binaries.values()).items():
            shutil.copy(path, staged / "lib" / name)
        copy_driver(staged)
        (staged / "build.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        pack(staged, staged_archive)
        staged.replace(folder)
        staged_archive.replace(archive)
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB")


def main() -> None:
    """Build what scripts/gpu-check asks for."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--from", dest="builds", type=Path, action="append", required=True)
    parser.add_argument("--jobs", required=True)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    asked = parser.parse_args()
    try:
        build(asked.folder.resolve(), asked.builds, asked.parts, asked.jobs)
    except subprocess.CalledProcessError as error:
        sys.exit(f"gpu-check: {Path(error.cmd[0]).name} failed")
    except (BuildError, OSError) as error:
        sys.exit(f"gpu-check: {error}")


if __name__ == "__main__":
    main()
