"""PyTorch's FlexAttention, compiled."""

from collections.abc import Callable
from functools import partial

import torch
import torch._dynamo.config
import torch._functorch.config
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .convert import with_conversions
from .problem import Call, Problem, Ways
from .restate import with_restatements

VERSION = f"PyTorch {torch.__version__}"
CPU_BLOCK_SIZES = (64, 128, 256)
GPU_BLOCK_SIZE = 128

# A compiled backward pass may overwrite what the forward one saved, and could then run only once.
torch._functorch.config.donated_buffer = False
# Each way is a compilation of the same function, and a workload has up to 16.
torch._dynamo.config.recompile_limit = 32


def _tiles(forward: tuple[int, int, int, int], backward: tuple[int, int]) -> dict[str, int]:
    """Return kernel options. Forward: rows, keys, stages and warps. Backward: the tiles' sides."""
    names = ("fwd_BLOCK_M", "fwd_BLOCK_N", "fwd_num_stages", "fwd_num_warps")
    short, long = backward
    return dict(zip(names, forward, strict=True)) | {
        "bwd_BLOCK_M1": short,
        "bwd_BLOCK_N1": long,
        "bwd_BLOCK_M2": long,
        "bwd_BLOCK_N2": short,
        "bwd_num_stages": 3,
        "bwd_num_warps": 4,
    }


# Two of the autotuner's candidates, beside the default. All of them would take minutes to compile,
# and the autotuner would time them at once, while other processes use the card.
GPU_TILES = {
    "other tiles, large": _tiles((128, 128, 2, 8), (64, 64)),
    "other tiles, small": _tiles((64, 64, 3, 4), (32, 64)),
}


def ways(problem: Problem) -> Ways:
    """Return FlexAttention's ways to solve `problem`. On a CPU it has no backward pass."""
    if problem.workload.trains and not problem.q.is_cuda:
        return {}
    direct_ways = _gpu_ways if problem.q.is_cuda else partial(with_conversions, _cpu_ways)
    # A call for each document would need a compilation each; the block mask is made for that job.
    if problem.workload.documents:
        return direct_ways(problem)
    return with_restatements(direct_ways, problem)


def _cpu_ways(problem: Problem) -> Ways:
    workload = problem.workload
    ways: Ways = {
        f"blocks of {size}": partial(_prepare, problem, size)
        for size in CPU_BLOCK_SIZES
        if size <= workload.keys
    }
    if not (workload.causal or workload.has_custom_mask):
        ways["no block mask"] = partial(_prepare, problem, None)
    return ways


def _gpu_ways(problem: Problem) -> Ways:
    workload = problem.workload
    block_size = GPU_BLOCK_SIZE if workload.causal or workload.has_custom_mask else None
    ways: Ways = {"default tiles": partial(_prepare, problem, block_size)}
    # The default was tuned without a score_mod, and there other peers are faster anyway.
    if not workload.is_standard:
        for name, options in GPU_TILES.items():
            ways[name] = partial(_prepare, problem, block_size, options)
    return ways


def score_mod(problem: Problem) -> Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]:
    workload, slopes, table = problem.workload, problem.slopes, problem.table
    soft_cap, alibi, limit = workload.soft_cap, workload.alibi, workload.max_dist
    dense_bias, offset = workload.dense_bias, workload.keys - workload.queries

    def modify(score: Tensor, _batch: Tensor, head: Tensor, row: Tensor, k_pos: Tensor) -> Tensor:
        q_pos = row + offset if offset else row
        if soft_cap:
            score = soft_cap * torch.tanh(score / soft_cap)
        if alibi:
            score = score - slopes[head] * (q_pos - k_pos).abs()
        if limit is not None:
            score = score + table[head, (k_pos - q_pos).clamp(-limit, limit) + limit]
        if dense_bias:
            score = score + table[head, row, k_pos]
        return score

    return modify


def mask_mod(problem: Problem) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    workload = problem.workload
    causal, window, offset = workload.causal, workload.window, workload.keys - workload.queries
    ids = problem.document_ids() if workload.documents else None

    def keep(_batch: Tensor, _head: Tensor, row: Tensor, k_pos: Tensor) -> Tensor:
        q_pos = row + offset if offset else row
        kept = k_pos <= q_pos if causal else k_pos >= 0
        if window is not None:
            kept = kept & ((q_pos - k_pos).abs() < window)
        if ids is not None:
            kept = kept & (ids[q_pos] == ids[k_pos])
        return kept

    return keep


def _prepare(
    problem: Problem, block_size: int | None, kernel_options: dict[str, int] | None = None
) -> Call:
    workload = problem.workload
    block_mask = None
    if block_size is not None:
        block_mask = create_block_mask(
            mask_mod(problem),
            B=None,
            H=None,
            Q_LEN=workload.queries,
            KV_LEN=workload.keys,
            device=problem.q.device,
            BLOCK_SIZE=block_size,
        )
    return Call(
        partial(
            # With fullgraph, a failure to compile is an error, and not a silent eager run.
            torch.compile(flex_attention, dynamic=False, fullgraph=True),
            *(problem.q, problem.k, problem.v),
            score_mod=score_mod(problem) if workload.has_bias or workload.soft_cap else None,
            block_mask=block_mask,
            enable_gqa=workload.heads > workload.kv_heads,
            kernel_options=kernel_options,
        )
    )
