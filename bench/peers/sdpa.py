"""PyTorch's scaled_dot_product_attention."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from .convert import with_conversions
from .problem import Call, Problem, Ways
from .restate import with_restatements

VERSION = f"PyTorch {torch.__version__}"
BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


def ways(problem: Problem) -> Ways:
    """Return SDPA's ways to solve `problem`: none under a soft cap, which it cannot express."""
    if not problem.q.is_cuda:
        return with_restatements(partial(with_conversions, partial(_direct_ways, None)), problem)
    return {
        f"{backend}, {name}": prepare
        for backend in BACKENDS
        for name, prepare in ways_on(backend, problem).items()
    }


def ways_on(backend: str, problem: Problem) -> Ways:
    """Return the ways of one back end. A call that it does not take raises RuntimeError."""
    direct = with_restatements(partial(_direct_ways, backend), problem)
    return {name: partial(_pinned, backend, prepare) for name, prepare in direct.items()}


def _pinned(backend: str, prepare: Callable[[], Call]) -> Call:
    call = prepare()

    def run() -> object:
        with sdpa_kernel(BACKENDS[backend]):
            return call.run()

    return Call(run, call.output)


def _direct_ways(backend: str | None, problem: Problem) -> Ways:
    workload = problem.workload
    if workload.soft_cap:
        return {}
    if workload.is_plain or (workload.is_standard and workload.queries == workload.keys):
        return {"no bias": lambda: _public(problem, None)}
    # The flag is_causal would put the queries first, and the flash back end takes no tensor.
    if backend == "flash":
        return {"lower right": lambda: _lower_right(problem)} if workload.is_standard else {}
    if workload.dense_bias:
        # cuDNN has no gradient for a bias, but may still have the fastest forward pass.
        table = problem.table.detach() if backend == "cudnn" else problem.table
        return {"the table as bias": lambda: _public(problem, table[None])}
    if workload.trains and workload.max_dist is not None:
        return {"bias from the table": lambda: _with_learned_table(problem)}

    def prebuilt() -> Tensor:
        return problem.additive_mask().to(problem.q.dtype)

    ways: Ways = {"prebuilt bias": lambda: _public(problem, prebuilt())}
    if backend is None and workload.causal:
        ways["prebuilt bias, causal kernel"] = lambda: _causal_kernel(problem, prebuilt())
    if backend is None and workload.causal and workload.alibi:
        ways["bias by key, causal kernel"] = lambda: _causal_kernel(problem, problem.key_bias())
    return ways


def _public(problem: Problem, bias: Tensor | None) -> Call:
    return Call(
        partial(
            scaled_dot_product_attention,
            *(problem.q, problem.k, problem.v),
            attn_mask=bias,
            is_causal=problem.workload.causal and bias is None,
            enable_gqa=problem.workload.heads > problem.workload.kv_heads,
        )
    )


def _lower_right(problem: Problem) -> Call:
    from torch.nn.attention.bias import causal_lower_right  # which imports the compiler, slowly

    return _public(problem, causal_lower_right(problem.workload.queries, problem.workload.keys))


def _with_learned_table(problem: Problem) -> Call:
    """Spread the table along the diagonals in each call, so that its gradient is their sums."""
    return Call(
        lambda: _public(problem, problem.diagonals().flip(1).to(problem.q.dtype)[None]).run()
    )


def _causal_kernel(problem: Problem, bias: Tensor) -> Call:
    """Call SDPA's CPU kernel directly: only so can it both add a bias and skip later keys."""
    run = partial(
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu,
        *(problem.q, problem.k, problem.v),
        attn_mask=bias,
        is_causal=True,
    )
    return Call(run, lambda results: results[0])
