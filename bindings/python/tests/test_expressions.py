"""Each operation gives what PyTorch does on a tensor. One kernel has a formula for each head."""

import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import heed
from heed.placeholders import head, k_pos, q_pos, score

TABLE = torch.arange(35.0, dtype=torch.float64).view(5, 7)
ONE = torch.tensor([3])


def under_heeds_names(x, i, j):
    number = torch.tensor(1.3, dtype=torch.float64)
    if isinstance(x, torch.Tensor):
        return x.exp().log1p() ** number + (x / TABLE[0, 2]).erf() + x.exp2().log1p().log2()
    power, two = heed.lookup(number), heed.lookup(TABLE, 0, 2)
    return (
        heed.pow(heed.softplus(x), power) + heed.erf(x / two) + heed.log2(heed.log1p(heed.exp2(x)))
    )


ON_INTEGERS = [
    lambda x, i, j: i / 4 + (i - j) // 3 - (i - j) % 5 + 7 // (j + 1) + 40 % (j + 1),
    lambda x, i, j: torch.div(i - j, 3, rounding_mode="trunc") + 100 * torch.fmod(i - j, 4),
    lambda x, i, j: (i & j) + 100 * (i ^ ~j) + 10000 * (5 | j) + (i << 2) - ((i - j) >> 1),
    lambda x, i, j: (i - j) ** 2 + (i - 4) ** 3 + 2**j + torch.log2(j + 1).floor(),
    lambda x, i, j: ((i < j) ^ (i >= 3)) + ((i == j) * ~(j != 2)) + torch.logical_not(i),
    lambda x, i, j: torch.min(i, j) + i.clamp(max=3) - j.clamp_min(4) + (i - j).sign() - abs(i - 2),
    lambda x, i, j: TABLE[i % 5 - 5, -1] + TABLE[2][j % 7] + (ONE - i) * ONE.lt(j) + ONE * i,
    lambda x, i, j: (
        ((2 * i - 7) ** -j).clamp(-1, 1) + 2**-j + ONE.where(i > j, j) + torch.maximum(i, other=j)
    ),
    lambda x, i, j: 4 * i + (1 << (i - j)) + (i << 40 >> 5 * j) + (-99 >> (j - i)) + ((i < j) | j),
]
ON_REALS = [
    lambda x, i, j: (4 * x).ceil() + 10 * (j / 2).round() + 100 * x.trunc() + (x * 3).long(),
    lambda x, i, j: (j / 2) // 0.75 + x % 0.7 + x.to(torch.bfloat16) + x.where(i > j, 0.5),
    lambda x, i, j: x.abs() ** 1.5 + x.abs().log1p() - (x * x + 1).rsqrt() + x.exp().log10(),
    lambda x, i, j: functional.softplus(x) + functional.logsigmoid(2 * x) - functional.silu(x),
    lambda x, i, j: functional.relu(x) + torch.sin(x) * x.cos() + torch.full_like(x, 2) - 1 / x,
    lambda x, i, j: x.masked_fill(i == j, -math.inf).clamp(-1, 1) + 1.5**x + x.abs().log2(),
    lambda x, i, j: j.double() // 0.2 + (-j.double()).fmod(0.2) + x + (x.round() - x).detach() * x,
    lambda x, i, j: torch.erf(x) + x.exp2() + x**3 + functional.softplus(30 * x, 2, 5),
    under_heeds_names,
    # Every pair is a tie.
    lambda x, i, j: x.clamp(min=x.detach()) + 2 * x.clamp_max(x.detach()) + 8 * x.max(x.detach()),
]


@pytest.mark.parametrize("formulas", [ON_INTEGERS, ON_REALS], ids=["integers", "reals"])
def test_operations_mean_what_they_do_in_pytorch(formulas):
    torch.manual_seed(0)
    given = torch.randn(1, len(formulas), 9, 17, dtype=torch.float64)
    given.requires_grad_(formulas is ON_REALS)
    chosen = 0.0
    for number, formula in enumerate(formulas):
        chosen = heed.where(head == number, formula(score, q_pos, k_pos), chosen)
    found = heed.run(heed.Scores(given).query_offset(0) | heed.Modify(chosen))

    i, j = torch.meshgrid(torch.arange(9), torch.arange(17), indexing="ij")
    expected = torch.stack([f(x, i, j).double() for f, x in zip(formulas, given[0], strict=True)])
    assert_close(found[0], expected)
    if given.requires_grad:
        assert_close(*(torch.autograd.grad(x.sum(), given) for x in (found, expected)))
    else:
        with pytest.raises(heed.Error, match=r"may not fit in 32 bits.* with \.long\(\)"):
            heed.run(heed.Scores(given).query_offset(2**30) | heed.Modify(chosen))
