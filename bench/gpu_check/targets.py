"""Holds a workload's times against its targets."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from peers.workloads import Target, Workload

PEERS = ("cudnn", "flash", "efficient", "fa3", "fa4", "flex")


def rivals(target: Target) -> tuple[str, ...]:
    """Return the contestants that a target is measured against."""
    return {"fastest": PEERS, "TFLOP/s": ()}.get(target.against, (target.against,))


def judge(workload: Workload, calls: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a row for each target. A figure that could not be had is None."""
    return [_row(workload, target, calls) for target in workload.targets]


def _row(workload: Workload, target: Target, calls: Sequence[dict[str, Any]]) -> dict[str, Any]:
    times = {
        (call["contestant"], call["way"]): median(call["ms"])
        for call in calls
        if call["pass"] == target.timed and "ms" in call
    }
    heed = {way: ms for (contestant, way), ms in times.items() if contestant == "heed"}
    others = [(ms, contestant) for (contestant, _), ms in times.items()]
    rival_ms, rival = min((x for x in others if x[1] in rivals(target)), default=(None, None))

    tflops = value = verdict = None
    if heed:
        best = min(heed.values())
        tflops = workload.flops(target.timed) / best / 1e9
        if target.against == "TFLOP/s":
            value = tflops
        elif rival_ms is not None:
            value = best / rival_ms if target.against == "plain_cache" else rival_ms / best
    if value is not None:
        sign = -1 if target.against == "plain_cache" else 1
        levels = {"aim": target.aim, "must": target.must}
        verdict = next((name for name, x in levels.items() if sign * value >= sign * x), "missed")
    return {
        "pass": target.timed,
        "heed_ms": heed,
        "tflops": tflops,
        "against": target.against,
        "rival": rival,
        "rival_ms": rival_ms,
        "value": value,
        "must": target.must,
        "aim": target.aim,
        "reached": verdict,
    }
