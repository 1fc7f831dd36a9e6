"""Borrowing tensors and making outputs. No tensor library is imported until it is needed."""

import ctypes
import functools
import importlib
import sys
from typing import Any

from heed._interface import CPU, READ_ONLY, Tensor, Versioned, capsule_pointer

_VERSIONED_SIZE = ctypes.sizeof(Versioned)
Shape = tuple[int, int, int, int]


class Producer:
    """Any library whose tensors have __dlpack__."""

    def current_stream(self, q: Any) -> int:
        return 0

    def needs_gradient(self, *arguments: Any) -> bool:
        return False

    def borrow(self, x: Any, written: bool, stream: int) -> tuple[object, int]:
        """A capsule, and the address of the DLTensor in it.

        The capsule is never marked as consumed, so its own destructor gives the tensor back.
        """
        try:
            capsule = x.__dlpack__(stream=stream or None, max_version=(1, 0), copy=False)
        except TypeError:  # from before DLPack 1.0
            capsule = x.__dlpack__(stream=stream) if stream else x.__dlpack__()
        try:
            address = capsule_pointer(capsule, b"dltensor_versioned")
        except ValueError:
            return capsule, capsule_pointer(capsule, b"dltensor")
        if written and Versioned.from_address(address).flags & READ_ONLY:
            raise BufferError("it is read-only")
        return capsule, address + _VERSIONED_SIZE

    def empty(self, q: Any, of_q: Tensor, shape: Shape) -> Any:
        """An array like q, but of this shape; or None if there is no way to make one."""
        if hasattr(q, "__array_namespace__"):
            return q.__array_namespace__().empty(shape, dtype=q.dtype, device=q.device)
        if of_q.device_type != CPU or not str(of_q.dtype).startswith("float"):
            return None
        return importlib.import_module("numpy").empty(shape, str(of_q.dtype))


class NumPy(Producer):
    def __init__(self, numpy: Any) -> None:
        self._numpy = numpy

    def empty(self, q: Any, of_q: Tensor, shape: Shape) -> Any:
        return self._numpy.empty(shape, q.dtype)


class Torch(Producer):
    def __init__(self, torch: Any) -> None:
        self._torch = torch

    def current_stream(self, q: Any) -> int:
        return self._torch.cuda.current_stream(q.get_device()).cuda_stream if q.is_cuda else 0

    def needs_gradient(self, *arguments: Any) -> bool:
        wanted = any(getattr(x, "requires_grad", False) for x in arguments)
        return wanted and self._torch.is_grad_enabled()

    def borrow(self, x: Any, written: bool, stream: int) -> tuple[object, int]:
        if x.requires_grad and self._torch.is_grad_enabled():
            raise BufferError(
                "it requires a gradient, which would be lost; use torch.no_grad(), or a kernel "
                "with a backward pass"
            )
        if x.is_neg():
            raise BufferError("its negation is pending; use resolve_neg()")
        capsule = self._torch.to_dlpack(x)  # __dlpack__ is far slower, and refuses every weight
        return capsule, capsule_pointer(capsule, b"dltensor")

    def empty(self, q: Any, of_q: Tensor, shape: Shape) -> Any:
        return q.new_empty(shape)


@functools.cache
def producer_of(kind: type) -> Producer | None:
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return Torch(torch)
    if (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.ndarray):
        return NumPy(numpy)
    return Producer() if hasattr(kind, "__dlpack__") else None


def new_output(producer: Producer, q: Any, q_address: int, v_address: int) -> Any:
    """Room for the result; or None, and the kernel will say what is wrong or missing."""
    of_q, of_v = Tensor.from_address(q_address), Tensor.from_address(v_address)
    if of_q.ndim != 4 or of_v.ndim != 4:
        return None
    rows = of_q.shape
    return producer.empty(q, of_q, (rows[0], rows[1], rows[2], of_v.shape[3]))
