"""Builds an OpenVINO model on PyTorch's tensors, and runs it in place."""

import os
from collections.abc import Callable

import numpy as np
import openvino
import torch
from openvino import Node, Type
from openvino import opset13 as ops
from openvino.op.util import Variable, VariableInfo
from torch import Tensor

VERSION = f"OpenVINO {openvino.__version__.partition('-')[0]}"

_CORE = openvino.Core()
_TYPES = {torch.float32: Type.f32, torch.bfloat16: Type.bf16, torch.int32: Type.i32}


def precisions(dtype: torch.dtype) -> list[str]:
    """Return the types in which this processor can multiply operands of `dtype`."""
    has_bfloat16 = "BF16" in _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ["f32", "bf16"] if dtype == torch.bfloat16 and has_bfloat16 else ["f32"]


class Graph:
    """A model whose output is like `q`. If it is `dynamic`, only heads have a fixed number."""

    def __init__(self, q: Tensor, dynamic: bool = False) -> None:
        self._out = torch.empty_like(q)
        self._dynamic = dynamic
        self._inputs: list[tuple[Node, Tensor]] = []
        self._pasts: dict[str, Tensor] = {}
        self._assignments: list[Node] = []
        self._beams: Node | None = None

    def input(self, tensor: Tensor) -> Node:
        """Return a node, in float, that reads `tensor` in each call."""
        shape = self._shape(tensor) if self._dynamic else list(tensor.shape)
        return ops.convert(self._parameter(tensor.contiguous(), shape), Type.f32)

    def cache(self, past: Tensor, new: Tensor) -> Node:
        """Return a node for a state that holds `past`, and to which each call appends `new`."""
        if self._beams is None:
            self._beams = self._parameter(torch.arange(len(new), dtype=torch.int32), [-1])
        info = VariableInfo()
        info.variable_id = str(len(self._pasts))
        info.data_shape, info.data_type = openvino.PartialShape(self._shape(new)), Type.f32
        self._pasts[info.variable_id] = past.float().contiguous()
        variable = Variable(info)
        empty = ops.constant(new[:, :, :0].float().numpy())
        stored = ops.gather(ops.read_value(empty, variable), self._beams, np.int32(0))
        whole = ops.concat([stored, self.input(new)], axis=2)
        self._assignments.append(ops.assign(whole, variable))
        return whole

    def compile(self, out: Node, precision: str) -> Callable[[], Tensor]:
        """Return a function that computes `out`."""
        element = _TYPES[self._out.dtype]
        # Beside products in float, the only 16-bit cache that the plugin has is float16.
        stored = "f16" if element == Type.bf16 and precision == "f32" else precision
        results = [ops.result(ops.convert(out, element))]
        model = openvino.Model(results, self._assignments, [node for node, _ in self._inputs])
        settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "KV_CACHE_PRECISION": stored,
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": len(os.sched_getaffinity(0)),
            "ENABLE_HYPER_THREADING": True,
            "CPU_DENORMALS_OPTIMIZATION": True,
        }
        self._request = _CORE.compile_model(model, "CPU", settings).create_infer_request()
        for index, (_, tensor) in enumerate(self._inputs):
            self._request.set_input_tensor(index, _shared(tensor))
        self._request.set_output_tensor(0, _shared(self._out))
        return self._infer

    def rewind(self) -> None:
        """Make each cache hold just its past."""
        for state in self._request.query_state():
            if (past := self._pasts[state.name]).numel():
                state.state = _shared(past)
            else:
                state.reset()

    def _infer(self) -> Tensor:
        self._request.infer(share_outputs=True)
        return self._out

    def _parameter(self, tensor: Tensor, shape: list[int]) -> Node:
        self._inputs.append((ops.parameter(shape, _TYPES[tensor.dtype]), tensor))
        return self._inputs[-1][0]

    @staticmethod
    def _shape(tensor: Tensor) -> list[int]:
        return [-1, tensor.shape[1], -1, tensor.shape[3]]


def _shared(tensor: Tensor) -> openvino.Tensor:
    bits = tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
    return openvino.Tensor(bits.numpy(), openvino.Shape(tensor.shape), _TYPES[tensor.dtype])
