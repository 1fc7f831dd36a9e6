"""NumPy's arrays as PyTorch's tensors on the chosen device, and back."""

import sys
from collections.abc import Callable

import torch
from torch import Tensor

from .device import on_gpu
from .problem import Call, Floats

DEVICE = "cuda" if on_gpu() else "cpu"  # PyTorch for ROCm calls its device "cuda" too

if on_gpu() and not torch.cuda.is_available():
    sys.exit("compare: heed-bench runs on a GPU, but this build of PyTorch finds none")


def operand(array: Floats) -> Tensor:
    """Return a copy on the device, in the element type that is compared."""
    return torch.tensor(array, device=DEVICE, dtype=torch.float16 if on_gpu() else torch.float32)


def floats(tensor: Tensor) -> Floats:
    """Return a result as float32 on the host."""
    return tensor.float().cpu().numpy()


def training(attend: Callable[[], Tensor], learned: list[Tensor]) -> Call:
    """Return the call that attends, and then finds the gradients of `learned`."""
    for tensor in learned:
        tensor.requires_grad_()
    d_out = torch.randn_like(attend())
    return Call(
        run=lambda: torch.autograd.grad(attend(), learned, d_out),
        output=lambda: floats(attend().detach()),
    )
