"""A kernel's parameter of rank 0, through the C interface."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import heed


def test_a_parameter_of_rank_0_gets_its_gradient() -> None:
    source = Path(__file__).with_name("learned_number.cpp")
    kernel = heed.build(source, types=["float64"], backward=True)
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 2, 40, 4, dtype=torch.float64)
    gain = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    found = kernel(q, k, v, gain=gain)
    expected = (gain * q @ k.mT / 2).softmax(-1) @ v
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(x.sin().sum(), gain) for x in (found, expected)))
    assert_close(kernel(q, k, v, gain=gain.detach().numpy()), expected)
    with pytest.raises(heed.Error, match="gain has rank 1, expected 0"):
        kernel(q, k, v, gain=gain.reshape(1))
    with pytest.raises(heed.Error, match="expected a tensor"):
        kernel(q, k, v, gain=0.7)
