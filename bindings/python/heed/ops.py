"""Heed's PyTorch operators, `torch.ops.heed`. Importing this module registers them.

The same operators serve every kernel. Each takes the path of a library, the names of its arguments,
and then their values by kind, in the order of the names.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from heed import _autograd
from heed._library import CACHES, Arguments, Library, library_of

_CALL = "str kernel, str[] names, Tensor[] tensors, SymInt[] integers, float[] reals"

Results = tuple[Tensor, Tensor, Tensor]  # the output, the log-sum-exp and the row max
_registry = torch.library.Library("heed", "DEF")


def _named(names: Sequence[str], *kinds: Sequence[Any]) -> Arguments:
    return dict(zip(names, [x for values in kinds for x in values], strict=True))


def result_shapes(library: Library, arguments: Arguments) -> dict[str, tuple[int, ...]]:
    """The shapes of `out`, `lse` and `row_max`."""
    for name in ("q", "k", "v"):
        if not isinstance(x := arguments.get(name), Tensor):
            raise library.error(f"{name} is missing, or is not a tensor")
        if x.ndim != 4:
            raise library.error(f"{name} has rank {x.ndim}, expected 4")
    rows = tuple(arguments["q"].shape[:3])
    return {"out": (*rows, arguments["v"].shape[3]), "lse": rows, "row_max": rows}


def _new_results(library: Library, arguments: Arguments) -> Results:
    """Room for the results. Statistics are empty if there is no softmax, and so is the row max
    unless it is asked for, by any integer under its name."""
    shapes, q = result_shapes(library, arguments), arguments["q"]
    precise = torch.float64 if q.dtype == torch.float64 else torch.float32
    lse = q.new_empty(shapes["lse"] if "lse" in library.results else 0, dtype=precise)
    has_max = "row_max" in arguments and "row_max" in library.results
    return q.new_empty(shapes["out"]), lse, lse.new_empty(shapes["row_max"] if has_max else 0)


def _new_gradients(arguments: Arguments, wanted: Sequence[str]) -> list[Tensor]:
    return [arguments[name].new_empty(arguments[name].shape) for name in wanted]


def _attend(kernel: str, names: list[str], *kinds: list[Any]) -> Results:
    library, arguments = library_of(kernel), _named(names, *kinds)
    if "new_k" in arguments and len(kinds) == 3:
        raise library.error("new_k is given, expected it only in append_and_attend")
    out, lse, row_max = _new_results(library, arguments)
    arguments["out"] = out
    if "lse" in library.results:
        arguments["lse"] = lse
    if "row_max" in arguments and "row_max" in library.results:
        arguments["row_max"] = row_max
    library.call(arguments)
    return out, lse, row_max


def _attend_backward(kernel: str, names: list[str], *rest: list[Any]) -> list[Tensor]:
    *kinds, wanted = rest
    library, arguments = library_of(kernel), _named(names, *kinds)
    if "row_max" in library.results:
        arguments.pop("row_max", None)
    gradients = _new_gradients(arguments, wanted)
    arguments |= _named([f"d_{name}" for name in wanted], gradients)
    library.call(arguments, backward=True)
    return gradients


def _check_fake(library: Library, arguments: Arguments) -> None:
    """Refuses mixed devices: one meta tensor would send real ones to the fake kernel too."""
    device = arguments["q"].device
    for name, x in arguments.items():
        if not isinstance(x, Tensor) or x.device == device:
            continue
        if x.is_meta or name in CACHES or (x.ndim > 0 and device.type != "meta"):
            raise library.error(f"{name} is on {x.device}, expected {device}, that of q")


def _attend_fake(kernel: str, names: list[str], *kinds: list[Any]) -> Results:
    library, arguments = library_of(kernel), _named(names, *kinds)
    results = _new_results(library, arguments)
    _check_fake(library, arguments)
    return results


def _attend_backward_fake(kernel: str, names: list[str], *rest: list[Any]) -> list[Tensor]:
    *kinds, wanted = rest
    arguments = _named(names, *kinds)
    _check_fake(library_of(kernel), arguments)
    return _new_gradients(arguments, wanted)


def _vmap(op: Any, fake: Callable[..., Any], info: Any, dims: Any, *call: Any) -> tuple[Any, Any]:
    """A call for each sample, since joining samples in one batch would change `batch`."""
    values, structure = _pytree.tree_flatten(call)
    axes = structure.flatten_up_to(dims)
    if op is append_and_attend and None in dims[-1]:
        raise library_of(call[0]).error("vmap appends many samples, expected a cache for each")

    def call_with(function: Callable[..., Any], sample: Callable[[Tensor, int], Tensor]) -> Any:
        pairs = zip(values, axes, strict=True)
        sampled = [x if axis is None else sample(x, axis) for x, axis in pairs]
        return function(*_pytree.tree_unflatten(sampled, structure))

    if info.batch_size == 0:
        blanks = call_with(fake, lambda x, axis: x.new_empty(x.movedim(axis, 0).shape[1:]))
        stacked = [x.new_empty(0, *x.shape) for x in blanks]
    else:
        picks = [functools.partial(Tensor.select, index=i) for i in range(info.batch_size)]
        results = [call_with(op, pick) for pick in picks]
        stacked = [torch.stack(samples) for samples in zip(*results, strict=True)]
    return (stacked if op is attend_backward else tuple(stacked)), 0


def _define(name: str, schema: str, real: Any, fake: Any, autograd: Any) -> Any:
    _registry.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.heed, name).default
    _registry.impl(name, real, "CompositeExplicitAutograd")
    _registry.impl(name, autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(op, fake, lib=_registry)
    torch.library.register_vmap(op, functools.partial(_vmap, op, fake), lib=_registry)
    return op


# These return Results.
attend = _define(
    "attend", f"({_CALL}) -> (Tensor, Tensor, Tensor)", _attend, _attend_fake, _autograd.attend
)
append_and_attend = _define(
    "append_and_attend",
    f"({_CALL}, Tensor(a!)[] caches) -> (Tensor, Tensor, Tensor)",
    _attend,
    _attend_fake,
    _autograd.append_and_attend,
)

# `attend`, for a call that nothing but autograd has to see.
attend_undispatched = functools.partial(_autograd.attend_with, _attend)

# It returns the gradient of each tensor that `wanted` names.
attend_backward = _define(
    "attend_backward",
    f"({_CALL}, str[] wanted) -> Tensor[]",
    _attend_backward,
    _attend_backward_fake,
    _autograd.attend_backward,
)

# A copy that the compiler cannot remove, for memory whose changes PyTorch does not see.
_registry.define("snapshot(Tensor x) -> Tensor", tags=(torch.Tag.pt2_compliant_tag,))
_registry.impl("snapshot", Tensor.clone, "CompositeExplicitAutograd")
snapshot = torch.ops.heed.snapshot.default
torch.library.register_fake(snapshot, torch.empty_like, lib=_registry)
