"""Heed's fused attention kernels, on PyTorch, NumPy and other DLPack tensors."""

from heed._build import BuildError, build
from heed._kernel import Kernel, load, register_operators
from heed._library import Error, Parameter

__all__ = ["BuildError", "Error", "Kernel", "Parameter", "build", "load"]

register_operators()
