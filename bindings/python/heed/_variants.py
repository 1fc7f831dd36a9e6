"""From the Code of a variant and the tensors of a call to a library, which is built once."""

import re
import sys
from typing import Any, NamedTuple

from heed._build import Recipe, cache_folder, expect_served, library_for
from heed._files import digest, write_whole
from heed._interface import CPU
from heed._kernel import register_operators
from heed._library import Arguments, Error, Library, library_of, open_library
from heed._source import (
    ELEMENT_TYPES,
    SCALAR,
    VECTORS,
    Code,
    TableKind,
    readable,
    type_name,
    write_source,
)
from heed._toolchain import BuildError

DRAW_OPTIONS = ("draw_tokens", "draw_batch", "draw_head", "draw_cells", "draw_svg")


class Built(NamedTuple):
    key: str  # of the library
    numbers: tuple[str, ...]
    tables: tuple[str, ...]
    roles: tuple[str, ...]


_built: dict[tuple[Any, ...], Built] = {}


def _one_sentence(error: BuildError, file: str) -> Exception:
    """A mistake that C++ has a sentence for is the user's. Of any other, the first line is kept."""
    if found := re.search(r"(?m)(?:static.assert|error).*?(heed: .*?)['\"]?$", str(error)):
        return Error(found[1].replace("Kokkos View", "tensor").replace("View", "tensor"))
    lines = str(error).splitlines()
    first = next((line for line in lines if "error" in line), lines[-1] if lines else "")
    return BuildError(f"{first[:300]} (heed.build({file!r}) shows the whole message)")


def _build(
    text: str,
    kinds: tuple[TableKind, ...],
    dtype: Any,
    device: str,
    head_dims: tuple[int, ...],
    backward: bool,
    task: str,
) -> Built:
    if (name := type_name(dtype)) not in ELEMENT_TYPES:
        raise Error(f"heed: q has type {name}, expected one of {', '.join(ELEMENT_TYPES)}")
    register_operators()
    source = write_source(text, kinds, DRAW_OPTIONS if task.startswith("Draw") else ())
    file = cache_folder() / f"{digest(source.text.encode())}.cpp"
    write_whole(file, source.text.encode())
    recipe = Recipe(str(file), (name,), head_dims, backward, expect_served(device), task)
    stages = re.sub(r"(?s)(?<=.{100}).{4,}", "...", readable(text))
    purpose = " with its backward pass" if backward else ""
    try:
        library = open_library(library_for(recipe, f"{stages}{purpose}, for {name} on {device}"))
    except BuildError as error:
        raise _one_sentence(error, str(file)) from None
    library.is_traced = True
    return Built(library.key, *source[1:])


def _built_for(*key: Any) -> tuple[Any, ...]:
    if (found := _built.get(key)) is None:
        found = _built[key] = _build(*key)
    return found


# What torch.compiler.assume_constant_result does, without importing PyTorch.
_built_for._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _for_pytorch(torch: Any, code: Code, arguments: Arguments) -> tuple[str, Any, Any, bool]:
    """Applies autocast. Returns the device, the tables, their kinds, and if autograd records."""
    q = arguments["q"]
    device = "cpu" if q.is_cpu else q.device.type
    if device != "meta" and torch.is_autocast_enabled(device) and q.dtype != torch.float64:
        # A cache that is appended to must not be copied.
        appends = arguments.get("new_k") is not None
        for name in ("q", "new_k", "new_v") if appends else ("q", "k", "v"):
            x = arguments.get(name)
            if isinstance(x, torch.Tensor) and x.is_floating_point():
                arguments[name] = x.to(torch.get_autocast_dtype(device))
    records = torch.is_grad_enabled()
    backward = records and (
        q.requires_grad
        or getattr(arguments["k"], "requires_grad", False)
        or getattr(arguments["v"], "requires_grad", False)
    )
    tables, kinds = [], []
    for x in code._tables:
        if not isinstance(x, torch.Tensor) and (device != "cpu" or torch.compiler.is_compiling()):
            x = torch.as_tensor(x)
        if isinstance(x, torch.Tensor) and not (x.is_cpu and device == "cpu"):
            x = x.to(q.device)
        learned = records and getattr(x, "requires_grad", False)
        backward = backward or learned
        tables.append(x)
        kinds.append((x.dtype, x.ndim, learned))
    return device, tables, tuple(kinds), backward


def _converted(x: Any, dtype: Any) -> Any:
    if hasattr(x, "to"):
        return x.to(getattr(sys.modules["torch"], type_name(dtype)))
    if "torch" in str(dtype):
        return sys.modules["torch"].as_tensor(x).to(dtype)
    return x.astype(dtype, copy=False)


def bind(code: Code, arguments: Arguments, task: str = "Run") -> Library:
    """The library for a call. It adds the variant's numbers and tables to `arguments`."""
    q, torch = arguments["q"], sys.modules.get("torch")
    if torch is not None and isinstance(q, torch.Tensor):
        device, tables, kinds, backward = _for_pytorch(torch, code, arguments)
        q = arguments["q"]
    elif hasattr(q, "__dlpack_device__"):
        device = "cpu" if q.__dlpack_device__()[0] == CPU else "cuda"
        tables, backward = code._tables, False
        kinds = tuple([(x.dtype, x.ndim, False) for x in tables])
    else:
        raise Error(f"heed: q has type {type(q).__name__}, expected a tensor or an array")

    # On a CPU one kernel serves every head dim. On a GPU each takes long to compile.
    head_dims: tuple[int, ...] = ()
    ends_in_values = not code._text.startswith("Scores(") or "\nValues(" in code._text
    if arguments.get("new_k") is not None:
        if task != "Run" or not ends_in_values:
            raise Error("heed: new_k is given, expected it only in a call that attends to values")
        task = "Attend"
    if device == "cuda" and ends_in_values:
        head_dims = tuple(sorted({int(q.shape[-1]), int(arguments["v"].shape[-1])}))
    key, numbers, names, roles = _built_for(
        code._text, kinds, q.dtype, device, head_dims, backward, task
    )
    for name, number in zip(numbers, code._numbers, strict=True):
        arguments[name] = number
    for name, role, x in zip(names, roles, tables, strict=True):
        if role == SCALAR:
            x = x.reshape(1)
        arguments[name] = _converted(x, q.dtype) if role == VECTORS else x
    return library_of(key)
