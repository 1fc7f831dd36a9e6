"""From a kernel's call to Heed's PyTorch operators. torch.compile traces this file."""

import sys
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd import forward_ad

from heed import _interface as c
from heed import ops
from heed._library import CACHES, Arguments, Library
from heed._tensors import NumPy, producer_of

_KEY = torch._C.DispatchKey
# A thread has other keys under a dispatch mode, a torch.func transform or a tracer.
_OTHER_KEYS = ~torch._C.DispatchKeySet(_KEY.BackendSelect).add(_KEY.ADInplaceOrView).raw_repr()
_PLAIN_TENSORS = frozenset({Tensor, torch.nn.Parameter})
_NO_TENSORS = frozenset({type(None), bool, int, float})
_VIEW = torch._C._autograd.CreationMeta

Need = Literal["autograd", "dispatcher"] | None


def needs(arguments: Arguments, stream: int | None) -> Need:
    """What PyTorch would do besides running the kernel. Its dispatcher costs more than the smallest
    kernel, so a call avoids it. One that needs nothing writes `out` and `lse` where they lie."""
    if torch.compiler.is_compiling():
        return "dispatcher" if any(isinstance(x, Tensor) for x in arguments.values()) else None
    has_tensors = requires_grad = False
    for x in arguments.values():
        kind = type(x)
        if kind in _PLAIN_TENSORS:
            if x.is_meta or x.is_neg():
                return "dispatcher"
            has_tensors = True
            requires_grad = requires_grad or x.requires_grad
        elif kind not in _NO_TENSORS and issubclass(kind, Tensor):
            return "dispatcher"
    if not has_tensors:
        return None
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    if keys & _OTHER_KEYS or forward_ad._current_level >= 0:
        return "dispatcher"
    is_profiled = torch._C._autograd._profiler_enabled()
    if is_profiled and stream is None and isinstance(arguments["q"], Tensor):
        return "dispatcher"
    return "autograd" if requires_grad and torch.is_grad_enabled() else None


def call(
    library: Library, arguments: Arguments, stream: int | None, backward: bool, need: Need
) -> Any:
    """The operators return new tensors, and copy_ writes those into any that the caller gave."""
    if not isinstance(arguments["q"], Tensor):
        raise library.error(
            "PyTorch requires a gradient of a tensor or is tracing one, expected q to be "
            "PyTorch's too; or use torch.no_grad()"
        )
    if stream is not None:
        raise library.error(
            "PyTorch requires a gradient of this call or is tracing it, expected no stream; use "
            "torch.cuda.stream"
        )
    result_names = library.gradients if backward else library.results
    cache_names = CACHES if arguments.get("new_k") is not None and not backward else ()
    is_saved = library.has_backward and not backward and torch.is_grad_enabled()

    destinations, caches, tensors, integers, reals = {}, {}, {}, {}, {}
    for name, x in arguments.items():
        if name not in library.parameters:
            raise library.unknown(name)
        if x is None:
            continue
        if name in result_names:
            destinations[name] = _as_tensor(library, name, x, written=True)
        elif name in cache_names:
            caches[name] = _as_tensor(library, name, x, written=True)
        elif isinstance(x, Tensor):
            tensors[name] = x
        elif isinstance(x, (int, torch.SymInt, torch.SymBool)):
            integers[name] = torch.sym_int(x)
        elif isinstance(x, (float, torch.SymFloat)):
            reals[name] = x
        else:
            shared = _as_tensor(library, name, x, written=False)
            tensors[name] = _snapshot(shared) if is_saved else shared

    if destinations:
        _check_destinations(library, {**tensors, **caches}, destinations)
    if "row_max" in destinations:
        integers["row_max"] = 1

    names = [*tensors, *integers, *reals, *caches]
    values = (list(tensors.values()), list(integers.values()), list(reals.values()))
    if backward:
        wanted = [name.removeprefix("d_") for name in destinations]
        gradients = ops.attend_backward(library.key, names, *values, wanted)
        results = dict(zip(destinations, gradients, strict=True))
    elif caches:
        out, lse, row_max = ops.append_and_attend(library.key, names, *values, [*caches.values()])
        results = {"out": out, "lse": lse, "row_max": row_max}
    else:
        attend = ops.attend if need == "dispatcher" else ops.attend_undispatched
        out, lse, row_max = attend(library.key, names, *values)
        results = {"out": out, "lse": lse, "row_max": row_max}

    for name, destination in destinations.items():
        if results[name].requires_grad and name == "out" and destination is not arguments[name]:
            raise library.error("the output requires a gradient, expected out to be PyTorch's")
        _overwrite(destination, results[name])
    if library.on_gpu and not torch.compiler.is_compiling():
        _wait_for_other_libraries(arguments)
    return results["out"] if arguments["out"] is None else arguments["out"]


def _as_tensor(library: Library, name: str, x: Any, written: bool) -> Tensor:
    """A tensor on the memory of x."""
    if isinstance(x, Tensor):
        return x
    if torch.compiler.is_dynamo_compiling():
        if _is_numpy(x):
            return torch.as_tensor(x)
        # Dynamo cannot trace other arrays, and as_tensor would allow writes to an immutable one.
        return torch.compiler.disable(_as_tensor)(library, name, x, written)
    if library.parameters[name].takes_number and getattr(x, "ndim", None) == 0:
        number = x.item()
        return torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None)
    producer = producer_of(x.__class__)
    if producer is None:
        raise library.wrong_type(name, x)
    try:
        _capsule, address = producer.borrow(x, written, None)
        header = c.Tensor.from_address(address)
        # PyTorch would abort on a negative stride.
        if header.strides and min(header.strides[: header.ndim], default=0) < 0:
            raise BufferError("it has a negative stride")
        # A tracer takes what from_numpy gives as a constant, and would write to a copy of it.
        is_constant = isinstance(producer, NumPy) and not written and x.flags.writeable
        return torch.from_numpy(x) if is_constant else torch.from_dlpack(x)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise library.unusable(name, error) from error


def _is_numpy(x: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(x, (numpy.ndarray, numpy.generic))


def _snapshot(x: Tensor) -> Tensor:
    """Autograd cannot see another library change its array, so the backward pass needs a copy."""
    stored = tuple([slice(0, 1) if stride == 0 else slice(None) for stride in x.stride()])
    return ops.snapshot(x[stored]).expand(x.shape)


def _check_destinations(library: Library, inputs: Arguments, destinations: Arguments) -> None:
    """copy_ would broadcast and convert in silence, or fail after a cache has been written."""
    shapes = ops.result_shapes(library, inputs)
    for name, x in destinations.items():
        like = inputs.get("q" if name in shapes else name.removeprefix("d_"))
        if like is None:
            raise library.error(f"{name} is given, expected its operand too")
        shape = shapes[name] if name in shapes else tuple(like.shape)
        if tuple(x.shape) != shape:
            raise library.error(f"{name} has shape {tuple(x.shape)}, expected {shape}")
        if x.dtype != like.dtype and not (name in ("lse", "row_max") and x.is_floating_point()):
            raise library.error(f"{name} has type {x.dtype}, expected {like.dtype}")
        if x.device != like.device:
            raise library.error(f"{name} is on {x.device}, expected {like.device}")


def _overwrite(destination: Tensor, result: Tensor) -> None:
    """copy_, for a buffer that may be used again in the next step of training.

    copy_ alone chains the buffer's new history to its old one. The next backward pass would then
    run into a graph that the last has freed, so history that can no longer matter is cut off.
    """
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        destination.copy_(result)
        return
    base = destination if destination._base is None else destination._base
    # Autograd refuses an in-place write to a view that came from unbind, split or iteration. It can
    # still derive the view's history from the buffer's, as for a view made by indexing, provided
    # that the view is its node's first output. So such a view is marked as an ordinary one.
    if destination is not base and result.requires_grad and destination.output_nr == 0:
        origin = torch._C._autograd._get_creation_meta(destination)
        if origin in (_VIEW.MULTI_OUTPUT_NODE, _VIEW.NO_GRAD_MODE):
            torch._C._autograd._set_creation_meta(destination, _VIEW.DEFAULT)
    region = (destination.shape, destination.stride(), destination.storage_offset())
    # The node that last wrote each region, or None if the buffer has a history of its own.
    writers = {} if base.grad_fn is None else base.grad_fn.metadata.get("heed writers")
    if base.grad_fn is not None and torch.is_grad_enabled():
        is_spent = writers is not None and all(
            other == region or getattr(node, "is_freed", False) for other, node in writers.items()
        )
        if is_spent or destination is base:
            base.detach_()
            writers = {}
        if destination is not base:  # the caller's view may know only an earlier history
            destination = base.as_strided(*region)
    destination.copy_(result)
    if writers is not None and result.grad_fn is not None:
        base.grad_fn.metadata["heed writers"] = writers | {region: result.grad_fn}


def _wait_for_other_libraries(arguments: Arguments) -> None:
    """Other libraries ignore PyTorch's stream, and would read or free their arrays too soon."""
    arrays = [x for x in arguments.values() if hasattr(x, "__dlpack__")]
    if not all(isinstance(x, Tensor) for x in arrays):
        torch.cuda.current_stream(arguments["q"].device).synchronize()
