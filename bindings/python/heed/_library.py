"""A generated library, and a call through its C interface. It knows nothing of autograd."""

import ctypes
import dataclasses
import operator
from collections.abc import Collection
from pathlib import Path
from typing import Any

from heed import _interface as c
from heed._tensors import CUDA_NULL_STREAM, Producer, producer_of

Arguments = dict[str, Any]
# For each tensor of a call: its library, itself, the address of its DLTensor, and the capsule.
Loans = dict[str, tuple[Producer, Any, int, object]]

# The arguments that a call with new_k writes to. Their parameters lack the flag WRITTEN.
CACHES = ("k", "v", "k_scales", "v_scales")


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


def _new_output(loans: Loans) -> Any:
    """A new output; or None, and then the kernel will say what is wrong or missing."""
    if "q" not in loans or "v" not in loans:
        return None
    producer, q, q_address, _ = loans["q"]
    of_q, of_v = c.Tensor.from_address(q_address), c.Tensor.from_address(loans["v"][2])
    if of_q.ndim != 4 or of_v.ndim != 4:
        return None
    return producer.empty(q, of_q, (*of_q.shape[:3], of_v.shape[3]))


class _Workspace:
    """The blocks that one call takes from the allocator of q's library."""

    def __init__(self, producer: Producer, q: Any) -> None:
        self.producer, self.q = producer, q
        self.blocks: list[object] = []
        self.failure: BaseException | None = None

    def allocate(self, size: int) -> int | None:
        try:
            block, address = self.producer.allocate(self.q, size)
        except BaseException as error:  # it cannot pass through C, and is raised after the call
            self.failure = error
            return None
        self.blocks.append(block)
        return address


_allocate = c.Allocate(_Workspace.allocate)


class Library:
    """A loaded library. `key` is a path to its file, and names it in PyTorch's graphs too."""

    def __init__(self, key: str, description: c.Description) -> None:
        listed = [p.contents for p in description.parameters[: description.parameter_count]]
        named = {ctypes.string_at(p.name).decode(): p for p in listed}
        self.key = key
        self.name: str = description.name.decode()
        self.back_end: str = description.back_end.decode()
        self.head_dims: tuple[int, ...] = tuple(description.head_dims[: description.head_dim_count])
        self.parameters = {name: _describe(p) for name, p in named.items()}
        self.has_backward = bool(description.backward)
        self.on_gpu: bool = description.device_type != c.CPU
        self.is_traced = False  # whether its variant was written in Python

        written = [name for name, p in self.parameters.items() if p.written]
        self.results = tuple(name for name in written if not self.parameters[name].gradient)
        self.gradients = tuple(name for name in written if self.parameters[name].gradient)

        self._slots = {n: (named[n].name, p.takes_number) for n, p in self.parameters.items()}
        self._null_stream = CUDA_NULL_STREAM if description.device_type == c.CUDA else 0
        self._entries = (description.run, description.backward)
        self._version_1_1 = description if description.minor_version >= 1 else None
        # A variant's own parameter of that name is required, or has a default.
        threads = self.parameters.get("threads")
        self._takes_threads = threads is not None and threads.optional and threads.default is None

    def error(self, text: str) -> Error:
        return Error(f"heed: {self.name}: {text}")

    def _exception(self, status: int, message: Any) -> Exception:
        text = message.value.decode(errors="replace")
        if self.is_traced:
            text = text.replace("with cast<std::int64_t>", "with .long()")
            text = text.replace("cast<std::int64_t>(", "long(").replace("cast<int>(", "int(")
        return Error(text) if status == c.REFUSED else RuntimeError(text)

    def unknown(self, name: str) -> Error:
        return self.error(f"{name} is not a parameter, expected one of {', '.join(self._slots)}")

    def check(self, stream: int) -> None:
        """Waits for `stream`, and raises what the device has found. Version 1.0 can do neither."""
        if self._version_1_1:
            message = c.Message()
            if (status := self._version_1_1.check(stream, message, len(message))) != c.OK:
                raise self._exception(status, message)

    def call(
        self,
        arguments: Arguments,
        stream: int | None = None,
        backward: bool = False,
        message: Any = None,
    ) -> Any:
        """Returns `out`. If that is None it is made, and must then come after q and v.

        `message` is a buffer for the library's text, if that is wanted.
        """
        written = self.gradients if backward else self.results
        if arguments.get("new_k") is not None:
            written += CACHES
        if stream is not None:
            stream = operator.index(stream)
        else:
            home = producer_of(arguments["q"].__class__) if self.on_gpu else None
            stream = (home.stream_of(arguments["q"]) or 0) if home else 0
        packed, loans = self._pack(arguments, written, stream)
        follows = self._takes_threads and "q" in loans and arguments.get("threads") is None
        if follows and (threads := loans["q"][0].threads()):
            packed.append(c.pack_integer(self._slots["threads"][0], c.INTEGER, threads))

        if message is None:
            message = c.Message()
        status = c.OK
        try:
            if self.on_gpu:
                status = self._enqueue(backward, packed, stream, loans, message)
            else:
                entry = self._entries[backward]
                status = entry(b"".join(packed), len(packed), stream, message, len(message))
        finally:
            for name in written:
                x = arguments.get(name)
                if x is not None and status != c.REFUSED and name in loans:
                    loans[name][0].mark_written(x)
        if status != c.OK:
            raise self._exception(status, message)
        return loans["out"][1]

    def _pack(
        self, arguments: Arguments, written: Collection[str], stream: int
    ) -> tuple[list[bytes], Loans]:
        """A heed_argument for each argument that is not None, and what keeps the tensors alive."""
        dlpack_stream = (stream or self._null_stream) if self.on_gpu else None
        packed = []
        loans: Loans = {}
        for name, x in arguments.items():
            try:
                key, takes_number = self._slots[name]
            except KeyError:
                raise self.unknown(name) from None
            must_be_writable = name in written
            if x is None:
                if name != "out" or not must_be_writable or (x := _new_output(loans)) is None:
                    continue
                must_be_writable = False  # no one else holds it, even if its kind is immutable
            elif takes_number and getattr(x, "ndim", None) == 0:
                # Reading a GPU's scale here would wait for the device.
                x = x.reshape(1) if name in ("k_scale", "v_scale") else x.item()
            if producer := producer_of(x.__class__):
                try:
                    capsule, address = producer.borrow(x, must_be_writable, dlpack_stream)
                except (BufferError, RuntimeError, TypeError, ValueError) as error:
                    raise self.unusable(name, error) from error
                loans[name] = (producer, x, address, capsule)
                packed.append(c.pack_tensor(key, c.TENSOR, address))
            elif isinstance(x, int):
                if not -(2**63) <= x < 2**63:
                    raise self.error(f"{name} is {x}, expected less than 2^63 in size")
                packed.append(c.pack_integer(key, c.INTEGER, x))
            elif isinstance(x, float):
                packed.append(c.pack_real(key, c.REAL, x))
            else:
                raise self.wrong_type(name, x)
        return packed, loans

    def _enqueue(
        self, backward: bool, packed: list[bytes], stream: int, loans: Loans, message: Any
    ) -> int:
        """A call on a GPU, after the work that made its tensors, and before any that follows."""
        users = {
            type(producer) if producer.has_one_stream else name: (producer, x)
            for name, (producer, x, _, _) in loans.items()
        }.values()
        for producer, x in users:
            producer.hand_over(x, stream)

        call = (b"".join(packed), len(packed), stream)
        workspace = _Workspace(*loans["q"][:2]) if "q" in loans else None
        if self._version_1_1 and workspace and workspace.producer.has_allocator:
            entry = self._version_1_1.backward_with if backward else self._version_1_1.run_with
            status = entry(*call, c.Allocator(_allocate, workspace), message, len(message))
        else:
            status = self._entries[backward](*call, message, len(message))

        ordered = [producer.take_back(x, stream) for producer, x in users]
        if status != c.REFUSED and not all(ordered):
            self.check(stream)
        if workspace and workspace.failure:
            raise workspace.failure
        return status

    def unusable(self, name: str, cause: object) -> Error:
        return self.error(f"{name} cannot be used through DLPack: {cause}")

    def wrong_type(self, name: str, x: object) -> Error:
        expected = "a number" if self.parameters[name].takes_number else "a tensor with __dlpack__"
        return self.error(f"{name} has type {type(x).__name__}, expected {expected}")


# For each path, the files that have been loaded from it.
_inodes: dict[Path, list[int]] = {}
_by_key: dict[str, Library] = {}


def open_library(path: Path) -> Library:
    """The library that is at `path` now.

    The loader answers a name that it has seen with the library that it had then, so one that was
    rebuilt gets a new spelling of its path.
    """
    inodes = _inodes.setdefault(path, [])
    inode = path.stat().st_ino
    if inode not in inodes:
        inodes.append(inode)
    key = f"{path.parent}/{'./' * inodes.index(inode)}{path.name}"
    if key not in _by_key:
        handle = ctypes.CDLL(key)
        if not hasattr(handle, c.ENTRY):
            raise OSError(f"{path} is not a Heed kernel of interface version {c.MAJOR_VERSION}")
        entry = ctypes.CFUNCTYPE(ctypes.POINTER(c.Description))((c.ENTRY, handle))
        _by_key[key] = Library(key, entry().contents)
    return _by_key[key]


def library_of(key: str) -> Library:
    """The library of a key, loaded now if the key comes from another process's graph."""
    return _by_key.get(key) or open_library(Path(key))
