"""Runs Heed's tests and workloads on this machine's GPU, and writes the results as they come."""

import argparse
import json
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from peers.workloads import GPU_WORKLOADS

from . import report
from .parts import Part, Record, SanitizedTests, Tests, Timing
from .schedule import Limits, Schedule
from .selection import select
from .targets import PEERS

SANITIZER_TOOLS = ("memcheck", "racecheck")
GIB_FOR_A_WORKLOAD = 3
FIRST_WORKLOADS = 4
"""How many start before one has said how much memory the card has."""


def positive(text: str) -> float:
    """Read a number of seconds."""
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def argument_parser() -> argparse.ArgumentParser:
    """Return the command line of the folder's `gpu-check`."""
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="such as test, memcheck/NAME or 'decode_*'")
    add("-o", "--output", type=Path, metavar="FILE", help="by default gpu-check-DATE-TIME.json")
    add("--seconds", type=positive, default=285, metavar="S", help="for the whole run (285)")
    add("--part-seconds", type=positive, default=150, metavar="S", help="for a part (150)")
    add("--step-seconds", type=positive, default=40, metavar="S", help="for a test or call (40)")
    cores = len(os.sched_getaffinity(0))
    add("--jobs", type=int, default=cores, metavar="N", help="tests, and workloads, at once")
    add("--without", action="append", default=[], choices=PEERS, help="leaves out a peer")
    add("--list", action="store_true", help="prints the names of the parts, and runs nothing")
    add("--table", type=Path, metavar="FILE", help="prints the tables of earlier results")
    return parser


def all_parts(folder: Path, build: Record, without: list[str], machine: Record) -> list[Part]:
    """Return the tests, the sanitizer's runs and the workloads that the folder holds."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    search = os.pathsep.join([*os.get_exec_path(), str(toolkit)])
    sanitizer = shutil.which("compute-sanitizer", path=search) or "compute-sanitizer"

    tests: list[Part] = []
    sanitized: list[Part] = []
    for test in build["tests"]:
        what = (test["name"], folder / "tests" / test["program"], test["filter"])
        tests.append(Tests(*what))
        if test.get("sanitize") and build["device"] == "cuda":
            sanitized += [SanitizedTests(*what, sanitizer, tool) for tool in SANITIZER_TOOLS]

    workloads: list[Part] = []
    on_cpu = build["device"] == "cpu"
    for name, library in build["workloads"].items():
        job = {
            "workload": name,
            "device": "cpu" if on_cpu else "cuda",  # as PyTorch for ROCm calls its device too
            "libraries": {
                each: str(folder / "kernels" / each / library) for each in build["builds"]
            },
            "without": without,
        }
        workload = GPU_WORKLOADS[name].shrunk() if on_cpu else GPU_WORKLOADS[name]
        workloads.append(Timing(name, workload, job, machine))
    return tests + sanitized + workloads


def environment(folder: Path, scratch: str) -> dict[str, str]:
    """Return the environment of every part."""
    inherited = {name: x for name, x in os.environ.items() if not name.startswith("GTEST_")}

    def search_path(variable: str, first: Path) -> str:
        return os.pathsep.join(filter(None, [str(first), os.environ.get(variable)]))

    return (
        {"TORCHINDUCTOR_CACHE_DIR": f"{scratch}/inductor", "TRITON_CACHE_DIR": f"{scratch}/triton"}
        | inherited
        | {
            "PYTHONPATH": search_path("PYTHONPATH", folder / "python"),
            "LD_LIBRARY_PATH": search_path("LD_LIBRARY_PATH", folder / "lib"),
            "PYTHONFAULTHANDLER": "1",
            # The parts fill the cores, so none gets a pool of its own, or spins.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "OMP_NUM_THREADS": "1",
            "OMP_PROC_BIND": "false",
            "OMP_WAIT_POLICY": "passive",
        }
    )


def write_atomically(path: Path, results: Record) -> None:
    """Replace `path`, so that it is whole whenever this process is killed."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def run(folder: Path, parts: list[Part], limits: Limits, results: Record, output: Path) -> None:
    """Run the parts until they are done, time is up, or a signal asks for the end."""
    began = time.monotonic()

    def save() -> None:
        results["seconds"] = round(time.monotonic() - began, 1)
        write_atomically(output, results)

    def room() -> int:
        memory = results["machine"].get("memory_gib")
        return max(int(memory / GIB_FOR_A_WORKLOAD), 1) if memory else FIRST_WORKLOADS

    save()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        try:
            Schedule(parts, limits, environment(folder, scratch), room, save).run()
        except KeyboardInterrupt:
            print("gpu-check: interrupted", file=sys.stderr)


def main(folder: Path) -> int:
    """Return 0 if every part passed. A missed target is no failure."""
    parser = argument_parser()
    asked = parser.parse_intermixed_args()
    if asked.table:
        try:
            print(report.summary(json.loads(asked.table.read_text(encoding="utf-8"))))
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read {asked.table} as results of gpu-check: {error}")
        return 0
    if asked.jobs < 1:
        parser.error(f"--jobs is {asked.jobs}, expected at least 1")
    if set(str(folder)) & set(":;$"):
        parser.error(
            f"the loader cannot search {folder}; move it to a path with no ':', ';' or '$'"
        )
    output = asked.output or Path(time.strftime("gpu-check-%Y%m%d-%H%M%S.json"))
    if (output.exists() and not output.is_file()) or not os.access(output.parent, os.W_OK):
        parser.error(f"cannot write the results to {output}, expected a file in a writable folder")

    build = json.loads((folder / "build.json").read_text(encoding="utf-8"))
    machine: Record = {}
    parts = all_parts(folder, build, asked.without, machine)
    try:
        chosen = select(list(map(str, parts)), asked.parts)
    except ValueError as error:
        parser.error(str(error))
    parts = [part for part in parts if str(part) in chosen]
    if asked.list:
        print(*parts, sep="\n")
        return 0

    results = {"build": build, "machine": machine, "parts": [part.record for part in parts]}
    limits = Limits(asked.seconds, asked.part_seconds, asked.step_seconds, asked.jobs)
    run(folder, parts, limits, results, output.resolve())
    print(f"{report.summary(results)}\nThe results are in {output}")
    return 0 if all(part.record["status"] in report.GOOD for part in parts) else 1
