"""ONNX Runtime's three attention operators. On a CPU none of them takes bfloat16."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from .convert import SUFFIX, converting
from .ort_session import VERSION, bind
from .problem import Call, Problem, Ways
from .restate import with_restatements

__all__ = ["VERSION", "ways"]

Floats = NDArray[np.float32]


def ways(problem: Problem) -> Ways:
    """Return ONNX Runtime's ways to solve `problem`: none if it trains."""
    return {} if problem.workload.trains else with_restatements(_direct_ways, problem)


def _direct_ways(problem: Problem) -> Ways:
    workload = problem.workload
    needs_bias = workload.has_bias or workload.has_custom_mask
    operators: dict[str, Callable[[Problem, Floats | None], Call]] = {"Attention": _attention}
    if workload.heads == workload.kv_heads and not workload.soft_cap:
        operators["MultiHeadAttention"] = _multi_head_attention
    if workload.queries in (1, workload.keys):
        operators["GroupQueryAttention"] = _group_query_attention

    def prepare(name: str) -> Call:
        return operators[name](problem, problem.additive_mask().numpy() if needs_bias else None)

    suffix = ", prebuilt bias" if needs_bias else ""
    ways: Ways = {name + suffix: partial(prepare, name) for name in operators}
    if workload.window is not None:
        ways["GroupQueryAttention, local window"] = partial(_group_query_attention, problem, None)
    if workload.dtype == "bfloat16":
        return {name + SUFFIX: way for name, way in ways.items()}
    return ways


def _attention(problem: Problem, bias: Floats | None) -> Call:
    q, k, v = _operands(problem)
    out = np.empty_like(q)
    run = bind(
        "Attention",
        inputs={"q": q, "k": k, "v": v, "bias": bias},
        outputs={"out": out},
        is_causal=int(problem.workload.causal),
        softcap=problem.workload.soft_cap or 0.0,
    )
    return _call(problem, run, (q, k, v), out)


def _multi_head_attention(problem: Problem, bias: Floats | None) -> Call:
    q, k, v = _operands(problem)
    q = _by_token(q)
    out = np.empty_like(q)
    run = bind(
        "com.microsoft.MultiHeadAttention",
        inputs={
            "q": q,
            "k": k,
            "v": v,
            "projection_bias": None,
            "key_padding_mask": None,
            "bias": bias,
        },
        outputs={"out": out},
        num_heads=problem.workload.heads,
        unidirectional=int(problem.workload.causal),
    )
    return _call(problem, run, (q, k, v), _by_head(out, problem.workload.heads))


def _group_query_attention(problem: Problem, bias: Floats | None) -> Call:
    workload = problem.workload
    q, k, v = _operands(problem)
    q = _by_token(q)
    out = np.empty_like(q)
    # The past and the present cache are one buffer, so that a step copies only its new tokens.
    k_cache, v_cache = k.copy(), v.copy()
    new_k, new_v = (_by_token(operand[:, :, -workload.queries :]) for operand in (k, v))
    run = bind(
        "com.microsoft.GroupQueryAttention",
        inputs={
            "q": q,
            "new_k": new_k,
            "new_v": new_v,
            "past_k": k_cache,
            "past_v": v_cache,
            "last_key": np.full(workload.batch, workload.keys - 1, dtype=np.int32),
            "keys": np.array([workload.keys], dtype=np.int32),
            "cos": None,
            "sin": None,
            "positions": None,
            "bias": bias,
        },
        outputs={"out": out, "present_k": k_cache, "present_v": v_cache},
        num_heads=workload.heads,
        kv_num_heads=workload.kv_heads,
        causal=int(workload.causal or workload.queries == 1),
        local_window_size=workload.window or -1,
        softcap=workload.soft_cap or 0.0,
    )
    past = (k_cache, v_cache) if workload.keys > workload.queries else ()
    return _call(problem, run, (q, new_k, new_v, *past), _by_head(out, workload.heads))


def _operands(problem: Problem) -> tuple[Floats, Floats, Floats]:
    return problem.q.float().numpy(), problem.k.float().numpy(), problem.v.float().numpy()


def _by_token(operand: Floats) -> Floats:
    """Copy (batch, head, position, feature) to (batch, position, head * feature)."""
    batch, _, positions, _ = operand.shape
    return np.ascontiguousarray(operand.swapaxes(1, 2)).reshape(batch, positions, -1)


def _by_head(operand: Floats, heads: int) -> Floats:
    """View (batch, position, head * feature) as (batch, head, position, feature)."""
    batch, positions, _ = operand.shape
    return operand.reshape(batch, positions, heads, -1).swapaxes(1, 2)


def _call(problem: Problem, run: Callable[[], None], reads: Sequence[Floats], out: Floats) -> Call:
    """In bfloat16, what `run` reads is stored in that type, in the operator's own layout."""
    call = Call(run, lambda _: torch.from_numpy(out))
    if problem.workload.dtype == "float32":
        return call
    return converting(lambda: call, [(x, x.bfloat16()) for x in map(torch.from_numpy, reads)])
