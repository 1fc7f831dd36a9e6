"""What the user asked for. Run as a program, it only checks that, before anything is installed."""

import argparse
import os
from dataclasses import dataclass

from .workloads import WORKLOADS


@dataclass(frozen=True)
class Options:
    """The command line, and the CPUs that OMP_NUM_THREADS allows."""

    json: bool
    type: str | None
    """As heed-bench spells it, or None for the device's default."""
    workloads: list[str]
    cpus: list[int]


def parse() -> Options:
    """Read the options, or exit with a message."""
    parser = argparse.ArgumentParser(prog="scripts/compare", add_help=False)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--type", choices=["float", "bfloat16"])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    arguments = parser.parse_intermixed_args()
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"unknown workload '{name}'; choose from {', '.join(WORKLOADS)}")

    cpus = sorted(os.sched_getaffinity(0))
    threads = os.environ.get("OMP_NUM_THREADS") or str(len(cpus))
    if not (threads.isdecimal() and 1 <= int(threads) <= len(cpus)):
        parser.error(f"OMP_NUM_THREADS is '{threads}'; expected a number from 1 to {len(cpus)}")

    workloads = list(dict.fromkeys(arguments.workloads or WORKLOADS))
    return Options(arguments.json, arguments.type, workloads, cpus[: int(threads)])


if __name__ == "__main__":
    parse()
