"""The reference, its measure of error, the targets, and a worker of scripts/compare."""

import math
import re
import subprocess
import sys
from dataclasses import replace
from itertools import product

import pytest
import torch

from gpu_check import targets
from gpu_check.build import ROOT
from peers import reference, sdpa
from peers.problem import Problem
from peers.workloads import GPU_WORKLOADS, WORKLOADS, Target, Workload

SMALL = Workload(4, 2, 21, 21, 8, batch=2, trains=True)
VARIANTS = {
    "alibi": replace(SMALL, causal=True, alibi=True),
    "softcap": replace(SMALL, causal=True, soft_cap=1.5),
    "window": replace(SMALL, causal=True, window=5),
    "band": replace(SMALL, window=5),
    "documents": replace(SMALL, causal=True, documents=(7, 1, 13)),
    "selected": replace(SMALL, queries=19, causal=True, selected=(3, 4)),
    "relative": replace(SMALL, queries=9, max_dist=3),
    "dense_bias": replace(SMALL, queries=9, dense_bias=True),
    "draft": replace(SMALL, queries=4, causal=True),
}


def pair_by_pair(problem):
    """The mask, written out from the definitions, and PyTorch's own attention under it."""
    w = problem.workload
    document = [n for n, length in enumerate(w.documents or [w.keys]) for _ in range(length)]
    entries = []
    for head, row, key in product(range(w.heads), range(w.queries), range(w.keys)):
        position = row + w.keys - w.queries
        bias = torch.tensor(-(2 ** (-8 * (head + 1) / w.heads)) * abs(position - key) * w.alibi)
        if w.max_dist:
            bias = problem.table[head, min(max(key - position + w.max_dist, 0), 2 * w.max_dist)]
        if w.dense_bias:
            bias = problem.table[head, row, key]
        kept = document[position] == document[key] and abs(position - key) < (w.window or w.keys)
        if w.selected:
            kept = key // w.selected[1] in problem.indices[row]
        entries.append(bias if kept and not (w.causal and key > position) else bias - math.inf)
    mask = torch.stack(entries).view(w.heads, w.queries, w.keys)
    q, k, v = problem.q, problem.k.repeat_interleave(2, 1), problem.v.repeat_interleave(2, 1)
    added = mask
    if w.soft_cap:
        scores = q @ k.mT / math.sqrt(w.head_dim)
        added = mask + w.soft_cap * torch.tanh(scores / w.soft_cap) - scores
    return mask, torch.nn.functional.scaled_dot_product_attention(q, k, v, added)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_reference_and_the_work_follow_the_definition(name, monkeypatch):
    monkeypatch.setattr(reference, "SCORES_AT_ONCE", 200)
    problem = Problem.random(VARIANTS[name], "cpu")
    mask, out = pair_by_pair(problem)
    learned = problem.learned()
    gradients = torch.autograd.grad(out, list(learned.values()), problem.d_out)
    expected = {"out": out.detach(), **dict(zip(learned, gradients, strict=True))}
    torch.testing.assert_close(reference.evaluate(problem), expected)
    rows = torch.tensor([0, 3])
    torch.testing.assert_close(reference.evaluate(problem, rows), {"out": out.detach()[:, :, rows]})
    assert problem.workload.flops("backward") == 2 * int(mask.isfinite().sum()) * 10 * 8


@pytest.mark.parametrize("fault", [0.0, math.nan, math.inf])
def test_one_wrong_row_in_many_thousands_is_found(fault):
    expected = {"out": torch.randn(2, 4, 4096, 64, generator=torch.Generator().manual_seed(1))}
    found = {"out": expected["out"].bfloat16()}
    assert reference.check(found, expected, "bfloat16")["out"] < 2**-8
    found["out"][1, 2, 777] = fault
    with pytest.raises(reference.WrongResultError, match="off in out"):
        reference.check(found, expected, "bfloat16")


@pytest.mark.parametrize(
    ("against", "must", "aim", "value", "reached"),
    [
        ("fastest", 0.95, 1.1, 0.5, "missed"),
        ("flex", 1.3, 1.7, 1.5, "must"),
        ("copy", 0.2, 0.25, 0.25, "aim"),
        ("plain_cache", 0.65, 0.53, 0.5, "aim"),
        ("plain_cache", 0.6, 0.4, 0.5, "must"),
        ("plain_cache", 0.45, 0.4, 0.5, "missed"),
        ("TFLOP/s", 10, 660, 32 * 128 * 4096 * 2 * (576 + 512) / 2e9, "must"),
        ("efficient", 1, 2, None, None),
    ],
)
def test_targets(against, must, aim, value, reached):
    workload = replace(GPU_WORKLOADS["latent"], targets=(Target("graph", against, must, aim),))
    times = {"heed": 2, "cudnn": 1, "flex": 3, "copy": 0.5, "plain_cache": 4}
    calls = [{"contestant": x, "way": "", "pass": "graph", "ms": [ms]} for x, ms in times.items()]
    calls.append({"contestant": "flash", "way": "", "pass": "forward", "ms": [0.1]})
    (row,) = targets.judge(workload, calls)
    assert (row["value"], row["reached"]) == (pytest.approx(value), reached)


def test_each_kernel_is_that_of_a_workload():
    variants = (ROOT / "bench/kernels/variants.hpp").read_text()
    kernels = {*re.findall(r"constexpr Variant (\w+)", variants), "causal_float", "latent"}
    assert {workload.kernel for workload in GPU_WORKLOADS.values()} == kernels


@pytest.mark.parametrize("name", ["alibi", "documents", "decode", "train_relative"])
def test_every_way_in_bfloat16_takes_and_gives_that_type(name):
    problem = Problem.random(WORKLOADS[name].as_benchmarked("cpu", "bfloat16").shrunk(), "cpu")
    expected, learned, ways = reference.evaluate(problem), problem.learned(), sdpa.ways(problem)
    assert 2 * sum("through float" in way for way in ways) == len(ways) > 0
    for call in [prepare() for prepare in ways.values()] * 2:
        found = {"out": call.output(call.run())}
        if learned:
            gradients = torch.autograd.grad(found["out"], list(learned.values()), problem.d_out)
            found |= zip(learned, gradients, strict=True)
        assert found["out"].dtype == problem.q.dtype == torch.bfloat16
        reference.check(found, expected, "bfloat16")


def test_a_worker_of_compare_answers_each_turn():
    command = [sys.executable, "-m", "peers.worker", "sdpa", "short", "cpu", "float"]
    answers = subprocess.check_output(command, input="\n\n", text=True, cwd=ROOT / "bench")
    version, *times = answers.splitlines()
    assert version == f"PyTorch {torch.__version__}"
    assert [float(ms) > 0 for ms in times] == [True, True]
