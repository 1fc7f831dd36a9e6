"""OpenVINO's attention. A model is written in float, and a hint picks the type of its products."""

import math
from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np
import torch
from openvino import Node
from openvino import opset13 as ops
from torch import Tensor

from .problem import Call, Problem, Ways
from .restate import with_restatements
from .vino_graph import VERSION, Graph, precisions
from .workloads import Workload

__all__ = ["VERSION", "ways"]

STEPS_A_CACHE = 32
"""A decode step appends to its cache, which is filled anew after this many."""


def ways(problem: Problem) -> Ways:
    """Return OpenVINO's ways to solve `problem`: none if it trains."""
    return {} if problem.workload.trains else with_restatements(_direct_ways, problem)


def _direct_ways(problem: Problem) -> Ways:
    workload = problem.workload
    models: dict[str, Callable[[Problem, str], Call]] = {"MatMul and Softmax": _products}
    if not workload.soft_cap:
        models["SDPA"] = _sdpa
        if workload.queries in (1, workload.keys):
            models["SDPA on a cache"] = _sdpa_on_a_cache
    return {
        f"{name}, products in {precision}": partial(model, problem, precision)
        for name, model in models.items()
        for precision in precisions(problem.q.dtype)
    }


def _products(problem: Problem, precision: str) -> Call:
    """The plugin fuses these operators, and they can take a soft cap."""
    workload, graph = problem.workload, Graph(problem.q)
    q, k, v = map(graph.input, (problem.q, problem.k, problem.v))
    scores = ops.matmul(q, _for_each_head(k, workload), transpose_a=False, transpose_b=True)
    scale = 1 / math.sqrt(workload.head_dim) / (workload.soft_cap or 1)
    scores = ops.multiply(scores, np.float32(scale))
    if workload.soft_cap:
        scores = ops.multiply(ops.tanh(scores), np.float32(workload.soft_cap))
    if workload.causal or _needs_bias(workload):
        scores = ops.add(scores, graph.input(_bias(problem)))
    weights = ops.softmax(scores, axis=3)
    out = ops.matmul(weights, _for_each_head(v, workload), transpose_a=False, transpose_b=False)
    return Call(graph.compile(out, precision))


def _sdpa(problem: Problem, precision: str) -> Call:
    graph = Graph(problem.q)
    q, k, v = map(graph.input, (problem.q, problem.k, problem.v))
    return Call(graph.compile(_attend(graph, problem, q, k, v), precision))


def _sdpa_on_a_cache(problem: Problem, precision: str) -> Call:
    """Only this pattern, that of a language model, gets the plugin's own attention kernel."""
    graph, past = Graph(problem.q, dynamic=True), problem.workload.keys - problem.workload.queries
    q = graph.input(problem.q)
    k, v = (graph.cache(x[:, :, :past], x[:, :, past:]) for x in (problem.k, problem.v))
    infer = graph.compile(_attend(graph, problem, q, k, v), precision)
    # The fastest call counts, and so not a decode step that has filled its cache.
    steps = cycle(range(STEPS_A_CACHE if past else 1))

    def run() -> Tensor:
        if next(steps) == 0:
            graph.rewind()
        return infer()

    return Call(run)


def _attend(graph: Graph, problem: Problem, q: Node, k: Node, v: Node) -> Node:
    workload = problem.workload
    bias = graph.input(_bias(problem)) if _needs_bias(workload) else None
    k, v = _for_each_head(k, workload), _for_each_head(v, workload)
    return ops.scaled_dot_product_attention(q, k, v, bias, causal=workload.causal and bias is None)


def _needs_bias(workload: Workload) -> bool:
    return workload.has_bias or workload.has_custom_mask


def _bias(problem: Problem) -> Tensor:
    return problem.additive_mask().clamp(min=torch.finfo(torch.bfloat16).min)


def _for_each_head(operand: Node, workload: Workload) -> Node:
    """Repeat the heads of K or V, in a form that the plugin's attention kernel absorbs."""
    group = workload.heads // workload.kv_heads
    if group == 1:
        return operand
    ones = np.ones((1, 1, group, 1, 1), np.float32)
    repeated = ops.multiply(ops.unsqueeze(operand, np.int32(2)), ones)
    return ops.reshape(repeated, [0, workload.heads, -1, workload.head_dim], special_zero=True)
