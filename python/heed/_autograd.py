"""A kernel under PyTorch's autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from heed._kernel import Error, Kernel


class Attention(torch.autograd.Function):
    """Its arguments are the kernel, the names of the rest, and then those.

    It returns the output, and any lse that it was given, so that a gradient on that flows back too.
    """

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, names: tuple[str, ...], *values: Any) -> Any:
        arguments = dict(zip(names, values, strict=True))
        q = arguments["q"]
        written = [arguments["lse"]] if isinstance(arguments.get("lse"), Tensor) else []
        ctx.mark_dirty(*written)
        if "d_lse" in kernel.parameters and arguments.get("lse") is None:
            precise = torch.promote_types(q.dtype, torch.float32)
            arguments["lse"] = q.new_empty(q.shape[:3], dtype=precise)
        arguments["out"] = kernel(**arguments)
        tensors = {name: x for name, x in arguments.items() if isinstance(x, Tensor)}
        ctx.save_for_backward(*tensors.values())
        ctx.kernel, ctx.names, ctx.saved_names = kernel, names, tuple(tensors)
        ctx.others = {name: x for name, x in arguments.items() if name not in tensors}
        return arguments["out"], *written

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor, d_lse: Tensor | None = None) -> tuple[Tensor | None, ...]:
        tensors = dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        gradients = {
            f"d_{name}": tensors[name].new_empty(tensors[name].shape)
            for name, wanted in zip(ctx.names, ctx.needs_input_grad[2:], strict=True)
            if wanted
        }
        incoming = {"d_out": d_out} if d_lse is None else {"d_out": d_out, "d_lse": d_lse}
        ctx.kernel.backward(**tensors, **ctx.others, **gradients, **incoming)
        return None, None, *(gradients.get(f"d_{name}") for name in ctx.names)


def attend(kernel: Kernel, arguments: dict[str, Any]) -> Any:
    """Calls a kernel that has a backward pass. No gradient is dropped: it is refused instead."""
    for name, x in arguments.items():
        has_none = f"d_{name}" not in kernel.parameters or name == "lse"
        if has_none and getattr(x, "requires_grad", False):
            raise Error(
                f"heed: {kernel.name}: {name} requires a gradient, expected that only of q, k, v "
                "and a Parameter that is Learned"
            )
    if arguments.get("new_k") is not None:
        raise Error(f"heed: {kernel.name}: a tensor requires a gradient, expected no new_k")
    return Attention.apply(kernel, tuple(arguments), *arguments.values())[0]
