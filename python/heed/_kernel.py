"""A generated library as a callable."""

import ctypes
import dataclasses
import operator
import os
import re
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

from heed import _checkout
from heed import _interface as c
from heed._tensors import new_output, producer_of


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


Array = TypeVar("Array", bound=SupportsDLPack)
Message = ctypes.c_char * 1024


class Error(ValueError):
    """An argument was refused, and nothing was written."""


@dataclasses.dataclass(frozen=True)
class Parameter:
    """What a kernel takes under one name."""

    rank: int | None  # as a tensor; None if it cannot be one
    takes_number: bool
    types: tuple[str, ...]
    optional: bool
    written: bool
    gradient: bool  # whether only the backward pass takes it
    default: float | None


def _describe(parameter: c.Parameter) -> Parameter:
    default = parameter.default_value
    return Parameter(
        rank=parameter.rank if parameter.kinds & c.TENSOR else None,
        takes_number=bool(parameter.kinds & (c.INTEGER | c.REAL)),
        types=tuple(map(str, parameter.types[: parameter.type_count])),
        optional=bool(parameter.flags & c.OPTIONAL),
        written=bool(parameter.flags & c.WRITTEN),
        gradient=bool(parameter.flags & c.GRADIENT),
        default={c.INTEGER: default.number.integer, c.REAL: default.number.real}.get(default.kind),
    )


class Kernel:
    """A library that heed_add_kernel made. Get one from `load` or `build`."""

    def __init__(self, path: Path, description: c.Description) -> None:
        listed = [p.contents for p in description.parameters[: description.parameter_count]]
        named = {ctypes.string_at(p.name).decode(): p for p in listed}
        self.path = path
        self.name: str = description.name.decode()
        self.back_end: str = description.back_end.decode()
        self.head_dims: tuple[int, ...] = tuple(description.head_dims[: description.head_dim_count])
        self.parameters: Mapping[str, Parameter] = types.MappingProxyType(
            {name: _describe(p) for name, p in named.items()}
        )
        self._slots = {
            name: (named[name].name, p.written, p.takes_number)
            for name, p in self.parameters.items()
        }
        self._on_gpu = description.device_type != c.CPU
        self._run = description.run
        self._backward = description.backward
        self.has_backward = bool(self._backward)

    def __repr__(self) -> str:
        return f"<heed.Kernel {self.name}({', '.join(self.parameters)}) on {self.back_end}>"

    def __call__(
        self,
        q: Array,
        k: SupportsDLPack,
        v: SupportsDLPack,
        *,
        out: Array | None = None,
        stream: int | None = None,
        **arguments: SupportsDLPack | float | None,
    ) -> Array:
        """Attends, and returns `out`, which by default is a new array of q's library.

        Operands are indexed (batch, head, position, feature), and none is copied. An argument of
        None counts as not given. On a GPU the work is enqueued on `stream`, a raw handle: by
        default PyTorch's current stream, or for another library the null stream.

        If the kernel has a backward pass, PyTorch's autograd records the call.
        """
        library = producer_of(q.__class__)
        if self.has_backward and library and library.needs_gradient(q, k, v, *arguments.values()):
            if out is not None or stream is not None:
                raise self._error("a tensor requires a gradient, expected no out and no stream")
            from heed._autograd import attend

            recorded: Array = attend(self, {"q": q, "k": k, "v": v, **arguments})
            return recorded
        result: Array = self._call(self._run, q, k, v, out, stream, arguments)
        return result

    def backward(
        self,
        q: SupportsDLPack,
        k: SupportsDLPack,
        v: SupportsDLPack,
        *,
        out: SupportsDLPack,
        stream: int | None = None,
        **arguments: SupportsDLPack | float | None,
    ) -> None:
        """Takes the arguments of a call, with its `out` and `lse`, and `d_out`.

        It overwrites each other gradient that is given: `d_q`, `d_k`, `d_v`, and `d_NAME` for a
        learned table.
        """
        if not self.has_backward:
            raise self._error("it has no backward pass; build it with BACKWARD, or backward=True")
        self._call(self._backward, q, k, v, out, stream, arguments)

    def _call(
        self, entry: Any, q: Any, k: Any, v: Any, out: Any, stream: int | None, arguments: Any
    ) -> Any:
        library = producer_of(q.__class__)
        if stream is not None:
            stream = operator.index(stream)
        else:
            stream = library.current_stream(q) if library and self._on_gpu else 0
        capsules: list[object] = []
        packed: list[bytes] = []
        q_address = self._add("q", q, stream, capsules, packed)
        appends = arguments.get("new_k") is not None
        self._add("k", k, stream, capsules, packed, appends)
        v_address = self._add("v", v, stream, capsules, packed, appends)
        result: Any = out
        if out is None and library and q_address and v_address:
            result = new_output(library, q, q_address, v_address)
        self._add("out", result, stream, capsules, packed)
        for name, value in arguments.items():
            is_cache = appends and name in ("k_scales", "v_scales")
            self._add(name, value, stream, capsules, packed, is_cache)

        message = Message()
        status = entry(b"".join(packed), len(packed), stream, message, len(message))
        if status != c.OK:
            text = message.value.decode(errors="replace")
            raise Error(text) if status == c.REFUSED else RuntimeError(text)
        return result

    def _error(self, text: str) -> Error:
        return Error(f"heed: {self.name}: {text}")

    def _add(
        self,
        name: str,
        x: Any,
        stream: int,
        capsules: list[object],
        packed: list[bytes],
        appended_to: bool = False,
    ) -> int:
        """Packs an argument. Returns the address of its DLTensor, or 0 if it is not a tensor."""
        try:
            key, written, takes_number = self._slots[name]
        except KeyError:
            known = ", ".join(self._slots)
            raise self._error(f"{name} is not a parameter, expected one of {known}") from None
        if takes_number and getattr(x, "ndim", None) == 0:
            x = x.item()
        if producer := producer_of(x.__class__):
            try:
                capsule, address = producer.borrow(
                    x, written or appended_to, stream if self._on_gpu else 0
                )
            except (BufferError, RuntimeError, TypeError, ValueError) as error:
                raise self._error(f"{name} cannot be used through DLPack: {error}") from error
            capsules.append(capsule)
            packed.append(c.pack_tensor(key, c.TENSOR, address))
            return address
        if isinstance(x, int):
            if not -(2**63) <= x < 2**63:
                raise self._error(f"{name} is {x}, expected less than 2^63 in size")
            packed.append(c.pack_integer(key, c.INTEGER, x))
        elif isinstance(x, float):
            packed.append(c.pack_real(key, c.REAL, x))
        elif x is not None:
            expected = "a number" if takes_number else "a tensor with __dlpack__"
            raise self._error(f"{name} has type {type(x).__name__}, expected {expected}")
        return 0


# For each path, the files that have been loaded from it.
_loaded: dict[Path, list[int]] = {}


def _spelling(path: Path) -> str:
    """A name for the file that is at `path` now. The loader answers a name that it has seen with
    the library that it had then, so one that was rebuilt needs a new name."""
    inodes = _loaded.setdefault(path, [])
    inode = path.stat().st_ino
    if inode not in inodes:
        inodes.append(inode)
    return f"{path.parent}/{'./' * inodes.index(inode)}{path.name}"


def load(library: str | os.PathLike[str]) -> Kernel:
    """Loads a library that heed_add_kernel made. It stays loaded until the process ends."""
    path = Path(library).resolve()
    try:
        handle = ctypes.CDLL(_spelling(path))
    except OSError as error:
        if re.search(r"version `(GLIBC|GLIBCXX|CXXABI)_|GLIBC_PRIVATE", str(error)):
            raise OSError(f"{error}\n{_checkout.loader_advice()}") from None
        raise
    if not hasattr(handle, c.ENTRY):
        raise OSError(f"{path} is not a Heed kernel of interface version {c.MAJOR_VERSION}")
    entry = ctypes.CFUNCTYPE(ctypes.POINTER(c.Description))((c.ENTRY, handle))
    return Kernel(path, entry().contents)
