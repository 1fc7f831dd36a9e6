"""Heed's fused attention kernels, on PyTorch, NumPy and other DLPack tensors."""

from heed import _checkout
from heed._build import BuildError, build
from heed._kernel import Error, Kernel, Parameter, load

__all__ = ["BuildError", "Error", "Kernel", "Parameter", "build", "load"]

_checkout.require_loader()
