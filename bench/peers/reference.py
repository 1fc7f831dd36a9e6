"""Attention by its definition, in double precision, and how far a result may be from that."""

import math
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import pad

from .problem import Problem

Results = dict[str, Tensor]
"""The output, "out", and gradients such as "d_q"."""

TOLERANCES = {"float32": 2e-4, "float16": 5e-3, "bfloat16": 2e-2}
SCORES_AT_ONCE = 2**24
BLOCK = 2048


def evaluate(problem: Problem, rows: Tensor | None = None) -> Results:
    """Return the output and every gradient; or, if `rows` is given, the output of those queries.

    It takes a few rows of one group of heads at a time, so its memory is linear in the length.
    """
    workload, device = problem.workload, problem.q.device
    learned = problem.learned() if rows is None else {}
    if rows is None:
        rows = torch.arange(workload.queries, device=device)
    group = workload.heads // workload.kv_heads
    step = max(SCORES_AT_ONCE // (group * workload.keys), 1)

    def precise(tensor: Tensor) -> Tensor:
        return tensor.detach().double().requires_grad_(bool(learned))

    table = precise(problem.table)
    exact = replace(problem, slopes=problem.slopes.double(), table=table)
    shape = (workload.batch, workload.heads, len(rows), workload.value_dim)
    results = {"out": torch.empty(shape, device=device)}
    results |= {name: torch.empty(x.shape, device=device) for name, x in learned.items()}

    for batch, kv_head in product(range(workload.batch), range(workload.kv_heads)):
        heads = slice(kv_head * group, (kv_head + 1) * group)
        k, v = precise(problem.k[batch, kv_head]), precise(problem.v[batch, kv_head])
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            q = precise(problem.q[batch, heads].index_select(1, some))
            scores = (q / math.sqrt(workload.head_dim)) @ k.T
            if workload.soft_cap:
                scores = workload.soft_cap * torch.tanh(scores / workload.soft_cap)
            out = torch.softmax(scores + exact.additive_mask(some, heads)[0], dim=-1) @ v
            results["out"][batch, heads, start : start + step] = out.detach()
            if learned and problem.d_out is not None:
                out.backward(problem.d_out[batch, heads, start : start + step].double())
                results["d_q"][batch, heads, start : start + step] = q.grad
        if learned:
            results["d_k"][batch, kv_head] = k.grad
            results["d_v"][batch, kv_head] = v.grad
    if "d_table" in learned:
        results["d_table"].copy_(table.grad)
    return results


def error(found: Tensor, expected: Tensor) -> float:
    """Return the greatest relative error of any block of a few rows; NaN if an entry is NaN.

    The norm of the whole would hide one wrong row, and a single entry may be near 0 by chance.
    """
    if found.shape != expected.shape:
        return math.inf

    def block_norms(x: Tensor) -> Tensor:
        return pad(x.flatten(), (0, -x.numel() % BLOCK)).view(-1, BLOCK).norm(dim=1)

    sizes = block_norms(expected)
    differences = block_norms(found.detach().float() - expected)
    return float((differences / sizes.clamp(min=0.1 * float(sizes.mean()))).max())


class WrongResultError(Exception):
    """A result differs from the reference. The message says which, and by how much."""


def check(found: Results, expected: Results, dtype: str) -> dict[str, float]:
    """Return the error of each result, or raise WrongResultError."""
    errors = {name: error(result, expected[name]) for name, result in found.items()}
    tolerance = TOLERANCES[dtype]
    if wrong := [f"{name} by {size:.2g}" for name, size in errors.items() if not size <= tolerance]:
        raise WrongResultError(f"off in {', '.join(wrong)}; the tolerance is {tolerance:g}")
    return errors
