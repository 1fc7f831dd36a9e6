"""PyTorch's scaled_dot_product_attention."""

from functools import partial

import torch
from torch.nn.functional import scaled_dot_product_attention

from .device import on_gpu
from .problem import Call, Floats, Problem, Ways
from .restate import with_restatements
from .tensors import DEVICE, floats, operand, training

VERSION = f"PyTorch {torch.__version__}"

torch.set_flush_denormal(True)


def ways(problem: Problem) -> Ways:
    """Return SDPA's ways to solve `problem`: none under a soft cap, which it cannot express."""
    return with_restatements(_direct_ways, problem)


def _direct_ways(problem: Problem) -> Ways:
    workload = problem.workload
    if workload.soft_cap:
        return {}
    if workload.trains and workload.max_dist is not None:
        return {"bias from the table": lambda: _with_learned_table(problem)}
    if not (workload.has_bias or workload.has_custom_mask):
        return {"no bias": lambda: _public(problem, None)}

    ways: Ways = {"prebuilt bias": lambda: _public(problem, problem.dense_bias())}
    if on_gpu():
        return ways
    if workload.causal:
        ways["prebuilt bias, causal kernel"] = lambda: _causal_kernel(problem, problem.dense_bias())
    if workload.causal and workload.alibi:
        ways["bias by key, causal kernel"] = lambda: _causal_kernel(problem, problem.key_bias())
    return ways


def _public(problem: Problem, bias: Floats | None) -> Call:
    operands = [operand(x) for x in (problem.q, problem.k, problem.v)]
    run = partial(
        scaled_dot_product_attention,
        *operands,
        attn_mask=None if bias is None else operand(bias),
        is_causal=problem.workload.causal and bias is None,
        enable_gqa=problem.workload.heads > problem.workload.kv_heads,
    )
    return training(run, operands) if problem.workload.trains else Call(run, lambda: floats(run()))


def _with_learned_table(problem: Problem) -> Call:
    """Spread the table along the diagonals in each call, so that its gradient is their sums."""
    q, k, v, table = learned = [
        operand(x) for x in (problem.q, problem.k, problem.v, problem.table)
    ]
    queries, keys, limit = q.shape[2], k.shape[2], table.shape[1] // 2
    entries = torch.arange(1 - keys, queries, device=DEVICE).clamp(-limit, limit) + limit

    def attend() -> torch.Tensor:
        bias = table[:, entries].unfold(1, keys, 1).flip(1)
        return scaled_dot_product_attention(q, k, v, attn_mask=bias[None])

    return training(attend, learned)


def _causal_kernel(problem: Problem, bias: Floats) -> Call:
    """Call SDPA's CPU kernel directly: only so can it both add a bias and skip later keys."""
    run = partial(
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu,
        *map(operand, (problem.q, problem.k, problem.v)),
        attn_mask=operand(bias),
        is_causal=True,
    )
    return Call(run, lambda: floats(run()[0]))
