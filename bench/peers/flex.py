"""PyTorch's FlexAttention, compiled."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .device import on_gpu
from .problem import Call, Problem, Ways
from .restate import with_restatements
from .tensors import DEVICE, floats, operand, training

VERSION = f"PyTorch {torch.__version__}"
# On a GPU the kernel's own tiles, of up to 128, must divide the block.
BLOCK_SIZES = (128, 256) if on_gpu() else (64, 128, 256)

torch.set_flush_denormal(True)


def ways(problem: Problem) -> Ways:
    """Return FlexAttention's ways to solve `problem`. On a CPU it has no backward pass."""
    if problem.workload.trains and not on_gpu():
        return {}
    # A call for each document would need a compilation each; the block mask is made for that job.
    if problem.workload.documents:
        return _direct_ways(problem)
    return with_restatements(_direct_ways, problem)


def _direct_ways(problem: Problem) -> Ways:
    workload = problem.workload
    ways: Ways = {
        f"blocks of {size}": partial(_prepare, problem, size)
        for size in BLOCK_SIZES
        if size <= workload.keys
    }
    if not (workload.causal or workload.has_custom_mask):
        ways["no block mask"] = partial(_prepare, problem, None)
    return ways


def _score_mod(
    problem: Problem, table: Tensor
) -> Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]:
    workload = problem.workload
    slopes = torch.tensor(problem.slopes, device=DEVICE)

    def modify(score: Tensor, _batch: Tensor, head: Tensor, q_pos: Tensor, k_pos: Tensor) -> Tensor:
        if workload.soft_cap:
            score = workload.soft_cap * torch.tanh(score / workload.soft_cap)
        if workload.alibi:
            score = score - slopes[head] * (q_pos - k_pos).abs()
        if (limit := workload.max_dist) is not None:
            score = score + table[head, (k_pos - q_pos).clamp(-limit, limit) + limit]
        return score

    return modify


def _mask_mod(problem: Problem) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    workload = problem.workload
    ids = torch.tensor(problem.document_ids(), device=DEVICE)

    def keep(_batch: Tensor, _head: Tensor, q_pos: Tensor, k_pos: Tensor) -> Tensor:
        kept = k_pos <= q_pos if workload.causal else k_pos >= 0
        if workload.window is not None:
            kept = kept & ((q_pos - k_pos).abs() < workload.window)
        if workload.documents:
            kept = kept & (ids[q_pos] == ids[k_pos])
        return kept

    return keep


def _prepare(problem: Problem, block_size: int | None) -> Call:
    workload = problem.workload
    block_mask = None
    if block_size is not None:
        block_mask = create_block_mask(
            _mask_mod(problem),
            B=None,
            H=None,
            Q_LEN=workload.queries,
            KV_LEN=workload.keys,
            device=DEVICE,
            BLOCK_SIZE=block_size,
        )
    operands = [operand(x) for x in (problem.q, problem.k, problem.v)]
    table = torch.tensor(problem.table, device=DEVICE)
    run = partial(
        # With fullgraph, a failure to compile is an error, and not a silent eager run.
        torch.compile(flex_attention, dynamic=False, fullgraph=True),
        *operands,
        score_mod=_score_mod(problem, table) if workload.has_bias or workload.soft_cap else None,
        block_mask=block_mask,
        enable_gqa=workload.heads > workload.kv_heads,
    )
    if workload.trains:
        return training(run, operands if workload.max_dist is None else [*operands, table])
    return Call(run, lambda: floats(run()))
