"""Heed and the peers, each in a process of its own and behind one interface."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .turns import Turn

PEERS = {"sdpa": "sdpa", "flex": "flex", "onnxruntime": "ort", "openvino": "vino"}
"""The module of each peer, by the name that the results give it."""

BESIDE_OWN_POOL = {"OMP_PROC_BIND": "false", "OMP_WAIT_POLICY": "passive"}
"""For a peer with threads of its own. PyTorch's OpenMP would bind them all to the main thread's
CPU, and would spin against them after it has converted the operands."""


def peers(device: str) -> list[str]:
    """Return the names of the peers that run on a device."""
    return list(PEERS) if device == "cpu" else ["sdpa", "flex"]


def share_cpus(cpus: list[int]) -> None:
    """Give every process that starts from now on the same CPUs, threads and allocator settings."""
    os.sched_setaffinity(0, cpus)
    os.environ.update(
        OMP_NUM_THREADS=str(len(cpus)),
        MKL_NUM_THREADS=str(len(cpus)),
        OMP_PROC_BIND="spread",
        OMP_PLACES="threads",
        # No further pools, for NumPy or for compiling.
        OPENBLAS_NUM_THREADS="1",
        TORCHINDUCTOR_COMPILE_THREADS="1",
        # Freed memory stays mapped, so a peer that allocates in every call takes no page faults.
        MALLOC_MMAP_MAX_="0",
        MALLOC_TRIM_THRESHOLD_=str(2**40),
    )


def _heed_bench(name: str) -> Any:
    """Run one benchmark of heed-bench, and return its report."""
    command = [
        os.environ["HEED_BENCH"],
        f"--benchmark_filter=^{name}(/|$)",
        "--benchmark_format=json",
        "--unfused_gib=0",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode or not result.stdout:
        sys.exit(f"compare: heed-bench failed on {name}\n{result.stderr}")
    return json.loads(result.stdout)


def heed_device() -> str:
    """Return "cpu", or "cuda" as PyTorch calls any GPU. Only the report of a run tells which."""
    return "cpu" if _heed_bench("short/float")["context"]["device"] == "cpu" else "cuda"


def heed_turn(workload: str, type_name: str) -> float:
    """Return the fastest call of one run of heed-bench, in milliseconds."""
    rows = _heed_bench(f"{workload}/{type_name}")["benchmarks"]
    times = [row["best_ms"] for row in rows if row["run_type"] == "iteration" and "best_ms" in row]
    if not times:
        sys.exit(f"compare: heed-bench gave no time for {workload}")
    return float(min(times))


@contextmanager
def start_peer(peer: str, workload: str, device: str, type_name: str) -> Iterator[Turn | None]:
    """Let a peer find its fastest ways. Yield None if it cannot express the variant.

    Between turns the process is suspended, so its spinning threads take no time from the others.
    """
    command = [sys.executable, "-m", f"{__package__}.worker", PEERS[peer]]
    command += [workload, device, type_name]
    environment = os.environ | (BESIDE_OWN_POOL if peer in ("onnxruntime", "openvino") else {})
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as worker:

        def answer() -> str:
            line = worker.stdout.readline() if worker.stdout else ""
            if not line:
                sys.exit(f"compare: {peer} failed on {workload}")
            worker.send_signal(signal.SIGSTOP)
            return line.strip()

        def turn() -> float:
            worker.send_signal(signal.SIGCONT)
            print(file=worker.stdin, flush=True)
            return float(answer())

        try:
            print(f"  {peer}", file=sys.stderr)
            version = answer()
            print(f"    {version or 'cannot express this variant'}", file=sys.stderr)
            yield turn if version else None
        finally:
            worker.kill()
