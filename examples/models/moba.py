"""MoBA (Lu et al. 2025, "Mixture of Block Attention for Long-Context LLMs"), against dense PyTorch.

Each query scores the mean key of every earlier block, and attends to the best few and to its own.
It exits with 1 if the output or a gradient differs from that of the dense version.
"""

import sys

import torch
from torch import Tensor

import heed

BLOCK, CHOSEN = 64, 4


@torch.no_grad()
def choose_blocks(q: Tensor, k: Tensor) -> Tensor:
    """(batch, heads, queries, CHOSEN). Where a query has fewer blocks before it, the rest is -1."""
    means = torch.stack([block.mean(2) for block in k.split(BLOCK, 2)], 2)
    own, number = torch.arange(q.shape[2])[:, None] // BLOCK, torch.arange(means.shape[2])
    gates = (q @ means.mT).masked_fill(number > own, -torch.inf)
    best = gates.masked_fill(number == own, torch.inf).topk(min(CHOSEN, len(number)))
    return best.indices.masked_fill(best.values.isneginf(), -1)


def moba(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    attention = heed.SelectedKeys(choose_blocks(q, k), BLOCK) | heed.CausalMask() | heed.Softmax()
    return attention(q, k, v)


def dense_moba(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    position = torch.arange(q.shape[2])
    is_chosen = (choose_blocks(q, k)[..., None] == position // BLOCK).any(-2)
    is_kept = is_chosen & (position <= position[:, None])
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_kept)


def main() -> int:
    torch.manual_seed(0)
    operands = [torch.randn(2, 4, 1000, 32, requires_grad=True) for _ in "qkv"]
    d_out = torch.randn(2, 4, 1000, 32)
    found, expected = (
        (out, *torch.autograd.grad(out, operands, d_out))
        for out in (moba(*operands), dense_moba(*operands))
    )
    gaps = torch.stack([(a - b).abs().max() for a, b in zip(found, expected, strict=True)]).detach()
    for name, gap in zip(("out", "dQ", "dK", "dV"), gaps, strict=True):
        print(f"{name} differs by at most {gap:.1e}")
    return 0 if gaps.max() < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
