"""What Heed's operators do under autograd. A derivative that Heed lacks raises, and is never 0.

torch.library.register_autograd fails under torch.func, and drops forward-mode tangents. So these
kernels work as PyTorch's own do: each records one level of derivatives, and passes the call down.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from heed._library import Error, library_of


class _Call(NamedTuple):
    """An operator's call, less the tensors that it only reads."""

    op: Any
    keyset: Any
    kernel: str
    names: list[str]
    rest: tuple[Any, ...]  # the integers, the reals and what follows them

    def below_autograd(self, tensors: Sequence[Tensor]) -> Any:
        keyset = self.keyset & torch._C._after_autograd_keyset
        with torch._C._AutoDispatchBelowAutograd():
            return self.op.redispatch(keyset, self.kernel, self.names, list(tensors), *self.rest)

    def within_function(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Turns both autograd modes on again, as an outer transform has yet to see the call."""
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return tuple(self.below_autograd(tensors))

    def error(self, text: str) -> Error:
        return library_of(self.kernel).error(text)


class _DirectCall(_Call):
    """A call outside the dispatcher, whose `op` is a plain function."""

    def below_autograd(self, tensors: Sequence[Tensor]) -> Any:
        return self.op(self.kernel, self.names, tensors, *self.rest)

    within_function = below_autograd


class Attention(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        out, lse, row_max = call.within_function(tensors)
        ctx.call = call
        ctx.has_lse = "lse" in library_of(call.kernel).results
        ctx.mark_non_differentiable(*([row_max] if ctx.has_lse else [lse, row_max]))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, out, lse)
        return out, lse, row_max

    @staticmethod
    def backward(
        ctx: Any, d_out: Tensor | None, d_lse: Tensor | None, _: None
    ) -> tuple[Tensor | None, ...]:
        *tensors, out, lse = ctx.saved_tensors
        ctx.is_freed = not torch._C._autograd._get_current_graph_task_keep_graph()
        names = ctx.call.names[: len(tensors)]
        wanted = [n for n, needed in zip(names, ctx.needs_input_grad[1:], strict=True) if needed]
        more = {"out": out, "d_out": torch.zeros_like(out) if d_out is None else d_out}
        if ctx.has_lse:
            more |= {"lse": lse} if d_lse is None else {"lse": lse, "d_lse": d_lse}
        gradients = torch.ops.heed.attend_backward.default(
            ctx.call.kernel,
            [*more, *ctx.call.names],
            [*more.values(), *tensors],
            *ctx.call.rest,
            wanted,
        )
        by_name = dict(zip(wanted, gradients, strict=True))
        return None, *map(by_name.get, names)


class AttentionGradients(_SingleLevelFunction):
    """Gradients may be made with create_graph, as torch.func.grad does. Only using that raises."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.call = call
        return call.within_function(tensors)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> NoReturn:
        raise ctx.call.error("it has no second derivative")


def _with_gradients(call: _Call, names: Sequence[str], tensors: Sequence[Tensor]) -> list[str]:
    """The names of the tensors that autograd follows. It refuses a forward-mode tangent."""
    if forward_ad._current_level >= 0:
        for name, x in zip(names, tensors, strict=False):
            if forward_ad.unpack_dual(x).tangent is not None:
                raise call.error(f"{name} has a tangent, but there is no forward-mode derivative")
    if not torch.is_grad_enabled():
        return []
    return [name for name, x in zip(names, tensors, strict=False) if x.requires_grad]


def attend(keyset: Any, kernel: str, names: list[str], tensors: list[Tensor], *rest: Any) -> Any:
    return _record(_Call(torch.ops.heed.attend.default, keyset, kernel, names, rest), tensors)


def attend_with(run: Any, kernel: str, names: list[str], tensors: list[Tensor], *rest: Any) -> Any:
    return _record(_DirectCall(run, None, kernel, names, rest), tensors)


def _record(call: _Call, tensors: list[Tensor]) -> Any:
    library = library_of(call.kernel)
    followed = _with_gradients(call, call.names, tensors)
    lacking = [name for name in followed if f"d_{name}" not in library.gradients]
    if followed and not lacking:
        with enable_single_level_autograd_function():
            return Attention.apply(call, *tensors)
    # An exported program comes here again when it runs, and only then is a gradient asked for.
    if lacking and not torch.compiler.is_exporting():
        cure = "use torch.no_grad(), or a kernel with a backward pass"
        if library.has_backward:
            cure = "only q, k, v and a Parameter that is Learned have one"
        raise call.error(f"{lacking[0]} is a tensor that requires a gradient; {cure}")
    return call.below_autograd(tensors)


def append_and_attend(
    keyset: Any, kernel: str, names: list[str], tensors: list[Tensor], *rest: Any
) -> Any:
    call = _Call(torch.ops.heed.append_and_attend.default, keyset, kernel, names, rest)
    caches = rest[-1]
    tensor_names = names[: len(tensors)] + names[len(names) - len(caches) :]
    followed = _with_gradients(call, tensor_names, tensors + caches)
    if followed and not torch.compiler.is_exporting():
        raise call.error(f"{followed[0]} requires a gradient, expected no new_k")
    results = call.below_autograd(tensors)
    torch.autograd.graph.increment_version(caches)  # this level's tensors, possibly wrappers
    return results


def attend_backward(
    keyset: Any, kernel: str, names: list[str], tensors: list[Tensor], *rest: Any
) -> Any:
    call = _Call(torch.ops.heed.attend_backward.default, keyset, kernel, names, rest)
    if not _with_gradients(call, names, tensors):
        return call.below_autograd(tensors)
    with enable_single_level_autograd_function():
        return list(AttentionGradients.apply(call, *tensors))
